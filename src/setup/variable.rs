//! A setting, and where it comes from.

use std::ffi::OsString;
use std::{env, fmt};

use crate::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Default,
    Builder,
    Variable(&'static str),
    /// The default stands in for a value that was refused.
    Mistake,
}

pub(crate) struct Setting<T> {
    pub value: T,
    pub source: Source,
}

/// The value of an environment variable. One that is blank counts as unset.
pub(super) fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.as_encoded_bytes().trim_ascii().is_empty())
}

/// What the builder was given, or else what `parse` makes of the variable `name` with the space around it cut off.
pub(super) fn choose<T>(
    given: Option<Result<T>>,
    name: &'static str,
    parse: impl FnOnce(&str) -> Result<T>,
) -> Option<(Result<T>, Source)> {
    let from_variable = || Some((parse(variable(name)?.to_string_lossy().trim()), Source::Variable(name)));
    given.map(|value| (value, Source::Builder)).or_else(from_variable)
}

/// The items of a list such as `"a, b,"`.
pub(super) fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Source::Default => "the default",
            Source::Builder => "the builder",
            Source::Variable(name) => name,
            Source::Mistake => "the default, in place of a mistake",
        })
    }
}
