//! A run as one web page, with no script and nothing to fetch.

use std::env;
use std::fmt::{self, Write};

use anyhow::Result;
use html_escape::encode_text;

use super::Section;
use crate::bench::pair::Pair;
use crate::bench::report::{DEBUG_WARNING, Paragraph, placement};

const VERSION: &str = env!("CARGO_PKG_VERSION");

const CREDIT: &str = "Figures numbered 5.1 to 5.4 repeat, with this run's data, the experiments of those figures in \
    Jérôme Clet-Ortega, <cite lang=\"fr\">Ordonnancement et qualité de service pour réseaux rapides</cite> \
    (LaBRI, 2007).";

pub fn render(pair: &Pair, sections: &[Section]) -> Result<String> {
    let mut page = String::new();
    write_head(&mut page, pair)?;
    // A plot may be shown with no page around it.
    let build = if DEBUG_WARNING.is_some() { ", debug build" } else { "" };
    let source = format!("Stratos {VERSION}{build}; driver {}; {}", pair.driver, placement(pair));
    for Section { report, plots } in sections {
        writeln!(page, "<h2>{}</h2>", encode_text(&report.title))?;
        for plot in plots(report).iter().filter(|plot| !plot.series.is_empty()) {
            let (svg, caption) = (plot.svg(&source)?, encode_text(&plot.caption));
            writeln!(page, "<figure>\n{svg}<figcaption>{caption}</figcaption>\n</figure>")?;
        }
        report.paragraphs.iter().try_for_each(|paragraph| write_paragraph(&mut page, paragraph))?;
    }
    let credit = if page.contains("<title>Figure 5.") { CREDIT } else { "" };
    writeln!(page, "<footer>A MB is 1,000,000 bytes. {credit}</footer>\n</body>\n</html>")?;
    Ok(page)
}

fn write_head(page: &mut String, pair: &Pair) -> Result<()> {
    let words: Vec<_> = env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let command = format!("stratos {}", shlex::try_join(words.iter().map(String::as_str))?);
    let title = format!("stratos {}", words[..2].join(" "));
    let (title, style) = (encode_text(&title), include_str!("page.css"));
    writeln!(page, "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">")?;
    writeln!(page, "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">")?;
    writeln!(page, "<title>{title}</title>\n<style>\n{style}</style>\n</head>\n<body>\n<h1>{title}</h1>\n<dl>")?;
    writeln!(page, "<dt>Command</dt><dd><code>{}</code></dd>", encode_text(&command))?;
    for (name, fact) in [("Driver", pair.driver), ("Ranks", &placement(pair)), ("Version", VERSION)] {
        writeln!(page, "<dt>{name}</dt><dd>{}</dd>", encode_text(fact))?;
    }
    writeln!(page, "</dl>")?;
    if let Some(warning) = DEBUG_WARNING {
        writeln!(page, "<p class=\"warning\">This is {warning}.</p>")?;
    }
    Ok(())
}

fn write_paragraph(page: &mut String, paragraph: &Paragraph) -> fmt::Result {
    match paragraph {
        // Several lines are a legend, set out in columns.
        Paragraph::Text(text) if text.contains('\n') => writeln!(page, "<pre>{}</pre>", encode_text(text)),
        Paragraph::Text(text) => writeln!(page, "<p>{}</p>", encode_text(text)),
        Paragraph::Table { header, rows } => {
            let row = |tag: &str, cells: &[String]| {
                let cell = |index| encode_text(cells.get(index).map_or("", String::as_str));
                let cells: String = (0..header.len()).map(|index| format!("<{tag}>{}</{tag}>", cell(index))).collect();
                format!("<tr>{cells}</tr>\n")
            };
            writeln!(page, "<table>\n<thead>{}</thead>", row("th", header))?;
            for group in rows.split(Vec::is_empty) {
                writeln!(page, "<tbody>{}</tbody>", group.iter().map(|cells| row("td", cells)).collect::<String>())?;
            }
            writeln!(page, "</table>")
        }
    }
}
