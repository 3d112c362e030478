//! An account of what a session would use, and why.

mod sections;

use std::fmt;

use super::drivers::Start;
use super::{Settings, Source};
use crate::Error;

/// What a session would use on this host, and why it would not use the rest. [`Builder::survey`] makes one.
///
/// It prints as the text of `stratos info`, which is for people and may change. It holds no key.
///
/// ```
/// let survey = stratos::Session::builder().drivers("shm").max_rails(9).survey();
/// println!("{survey}");
/// assert_eq!(survey.errors()[0].to_string(), "the number of rails is 9, not from 1 to 4");
/// ```
///
/// [`Builder::survey`]: crate::Builder::survey
#[derive(Clone, Debug)]
pub struct Survey {
    sections: Vec<(&'static str, Vec<Row>)>,
    errors: Vec<Error>,
}

/// The cells of one line.
type Row = Vec<String>;

impl Survey {
    /// `others` are the settings that only the builder has: each one's name, its value, and whether it was given.
    pub(crate) fn new(settings: &Settings, others: Vec<(&str, String, bool)>, mistake: Option<Error>) -> Survey {
        let start = Start::new(settings);
        let others = others.into_iter().map(|(name, value, is_given)| {
            sections::setting(name, value, if is_given { Source::Builder } else { Source::Default })
        });
        let sections = vec![
            ("Drivers, in order of preference", sections::drivers(&start)),
            ("Rails, each driver's best first", sections::rails(&start)),
            ("libfabric", sections::libfabric()),
            ("Topology", sections::topology()),
            ("Settings", sections::settings(settings).into_iter().chain(others).collect()),
        ];
        let failures = start.outcomes.into_iter().filter_map(Result::err);
        let errors = settings.mistakes.iter().cloned().chain(mistake).chain(start.mistake).chain(failures).collect();
        Survey { sections, errors }
    }

    /// All that would keep the session from being made. The survey takes the default for a setting that is wrong.
    pub fn errors(&self) -> &[Error] {
        &self.errors
    }
}

impl fmt::Display for Survey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stratos {}", env!("CARGO_PKG_VERSION"))?;
        for (title, rows) in self.sections.iter().filter(|(_, rows)| !rows.is_empty()) {
            write!(f, "\n\n{title}")?;
            for (last, cells) in rows.iter().filter_map(|row| row.split_last()) {
                f.write_str("\n  ")?;
                for (column, cell) in cells.iter().enumerate() {
                    let others = rows.iter().filter(|row| column + 1 < row.len());
                    let width = others.map(|row| row[column].chars().count()).max().unwrap_or(0);
                    write!(f, "{cell:width$}  ")?;
                }
                f.write_str(last)?;
            }
        }
        Ok(())
    }
}
