//! The files of `--report` and `--csv`.

mod destination;
mod page;
mod sheet;

use std::path::PathBuf;

use anyhow::{Result, ensure};

use self::destination::Destination;
use super::args::Options;
use super::pair::Pair;
use super::plot::Plot;
use super::report::Report;

/// Chooses the plots that suit a benchmark.
pub type Plotter = fn(&Report) -> Vec<Plot>;

/// One benchmark's part of the page.
pub struct Section {
    pub report: Report,
    pub plots: Plotter,
}

#[derive(Default)]
pub struct Files {
    page: Option<Destination>,
    sheet: Option<Destination>,
}

impl Files {
    /// Finds out, before any time is spent on measuring, whether the files can be written. It changes none.
    pub fn check(options: &Options) -> Result<Files> {
        let check = |option, path: &Option<PathBuf>| path.as_ref().map(|path| Destination::check(option, path));
        let page = check("--report", &options.report).transpose()?;
        let sheet = check("--csv", &options.csv).transpose()?;
        if let (Some(page), Some(sheet)) = (&page, &sheet) {
            let path = page.path.display();
            ensure!(page.path != sheet.path, "--report and --csv are the same file, {path}: give each its own");
        }
        Ok(Files { page, sheet })
    }

    /// The sheet has `asked`, and the page all the `sections`. Each file is tried even if the other fails.
    pub fn save(&self, pair: &Pair, asked: &Report, sections: &[Section]) -> Result<()> {
        let records = asked.records_with_driver(pair);
        let sheet = self.sheet.iter().try_for_each(|file| file.write(&sheet::render(&records)?));
        let page = self.page.iter().try_for_each(|file| file.write(page::render(pair, sections)?.as_bytes()));
        sheet.and(page)
    }
}
