//! An account of what a session would use, and why: the host in [`sections`], and the settings in [`listing`].

mod listing;
mod sections;

use std::fmt;

use stratos_strategies::Policy;

use super::Settings;
use super::drivers::Start;
use super::sources::warn_of_unknown_variables;
use crate::Error;

/// What a session would use on this host, and why it would not use the rest. [`Builder::survey`] makes one.
///
/// It prints as the text of `stratos info`, which is for people and may change. It holds no key.
///
/// ```
/// let survey = stratos::Session::builder().drivers("shm").max_rails(9).survey();
/// println!("{survey}");
/// assert_eq!(survey.errors()[0].to_string(), r#"max_rails is "9", not from 1 to 4"#);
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
    pub(crate) fn new(mut settings: Settings, policies: Vec<Box<dyn Policy>>) -> Survey {
        warn_of_unknown_variables();
        let start = Start::new(&settings);
        let strategy = settings.make_strategy(policies);
        settings.check_overrides(&strategy, start.outcomes.iter().flatten().flatten().map(Box::as_ref));
        let overrides = settings.overrides.list().map(|(heading, keys)| vec![heading.into(), keys]);
        let sections = vec![
            ("Drivers, in order of preference", sections::drivers(&start)),
            ("Rails, each driver's best first", sections::rails(&start)),
            ("libfabric", sections::libfabric()),
            ("Topology", sections::topology()),
            ("Settings", listing::settings(&settings)),
            ("Policies", vec![vec![Vec::from_iter(strategy.policy_names()).join(", ")]]),
            ("QoS from the file", overrides.collect()),
        ];
        let failures = start.outcomes.into_iter().filter_map(Result::err);
        let errors = settings.mistakes.into_iter().chain(start.mistake).chain(failures).collect();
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
