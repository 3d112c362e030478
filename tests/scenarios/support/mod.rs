//! What the scenarios need beyond the harness.

mod child;
mod expect;
mod hosts;
mod stranger;
mod usage;

use std::env;
use std::ffi::OsStr;

pub use self::child::*;
pub use self::expect::*;
pub use self::hosts::*;
pub use self::stranger::*;
pub use self::usage::*;
pub use crate::harness::*;

/// Sets a variable of this rank, for the sessions that it makes from now on.
pub fn set_variable(name: &str, value: impl AsRef<OsStr>) {
    // SAFETY: a rank's other threads are the test runner's, which wait, and sessions', which do not read variables.
    unsafe { env::set_var(name, value) };
}
