//! Where a setting comes from: the builder, or else its variable, or else the file.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::sync::{Arc, Once};
use std::{env, fmt};

use super::values::Parsed;
use crate::{Error, Key};

/// The settings' names in the file. A variable's is the same in capitals, after [`PREFIX`].
pub(super) const NAMES: [&str; 19] = [
    "drivers",
    "interfaces",
    "listen",
    "max_rails",
    "peer_timeout",
    "close_timeout",
    "progress",
    "key_file",
    "strategy",
    "policy_weight",
    "strict_order",
    "floor",
    "unexpected_limit",
    "envelope_limit",
    "allocation_limit",
    "stats",
    "trace",
    "trace_limit",
    "log",
];

const PREFIX: &str = "STRATOS_";

/// The variables that are no settings: the one that names the file, and those of the compiler wrappers.
const OTHER_VARIABLES: [&str; 3] = ["config", "cc", "cxx"];

/// What the builder has been told. Settings are kept as text, so that one reader checks those of every source.
#[derive(Default)]
pub(crate) struct Given {
    pub entries: Vec<Entry>,
    pub key: Option<Key>,
    pub counters: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Default,
    Builder,
    Variable(String),
    /// With the file and the line.
    File(Arc<str>),
    /// The default stands in for a value that was refused.
    Mistake,
}

#[derive(Clone, Debug)]
pub(crate) struct Setting<T> {
    pub name: &'static str,
    pub value: T,
    pub source: Source,
}

/// A setting that has yet to be checked.
pub(crate) type Entry = Setting<OsString>;

impl Given {
    pub fn set(&mut self, name: &'static str, value: impl Into<OsString>) {
        self.entries.push(Setting { name, value: value.into(), source: Source::Builder });
    }
}

impl<T> Setting<T> {
    /// What an error calls it.
    pub fn subject(&self) -> String {
        match &self.source {
            Source::Variable(name) => name.clone(),
            Source::File(place) => format!("{} ({place})", self.name),
            _ => self.name.into(),
        }
    }

    pub(super) fn with<U>(&self, value: U) -> Setting<U> {
        Setting { name: self.name, value, source: self.source.clone() }
    }
}

impl Entry {
    /// What `parse` makes of its text, with the space around that cut off.
    pub(super) fn parse<T>(&self, parse: impl FnOnce(&str) -> Parsed<T>) -> Result<T, Error> {
        let text = self.value.to_string_lossy();
        parse(text.trim()).map_err(|wanted| Error::invalid(format!("{} is {text:?}, not {wanted}", self.subject())))
    }
}

/// The variable of this full name. One that is blank counts as unset.
pub(super) fn variable(name: &'static str, full: String) -> Option<Entry> {
    let value = env::var_os(&full).filter(|value| !value.as_encoded_bytes().trim_ascii().is_empty())?;
    Some(Setting { name, value, source: Source::Variable(full) })
}

pub(super) fn variable_of(name: &'static str) -> Option<Entry> {
    variable(name, full_name(name))
}

fn full_name(name: &str) -> String {
    format!("{PREFIX}{}", name.to_uppercase())
}

/// Warns, once in a process, of the variables that are meant for Stratos and mean nothing to it.
pub(crate) fn warn_of_unknown_variables() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let warnings: String = env::vars_os().filter_map(|(name, _)| warning_for(&name)).collect();
        // Not through `tracing`, since whoever has made the slip may have no log. A closed stderr is no error.
        let _ = io::stderr().write_all(warnings.as_bytes());
    });
}

fn warning_for(name: &OsStr) -> Option<String> {
    let (name, known) = (name.to_string_lossy(), || NAMES.into_iter().chain(OTHER_VARIABLES).map(full_name));
    let capitals = name.to_uppercase();
    if !capitals.starts_with(PREFIX) || known().any(|known| known == name) {
        return None;
    }
    let nearest = known().min_by_key(|known| strsim::damerau_levenshtein(known, &capitals))?;
    Some(format!("stratos: warning: the variable {name:?} is unknown, and ignored; the nearest is {nearest}\n"))
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Source::Default => "the default",
            Source::Builder => "the builder",
            Source::Variable(name) => name,
            Source::File(place) => place,
            Source::Mistake => "the default, in place of a mistake",
        })
    }
}
