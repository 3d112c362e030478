//! What the scenarios need beyond the harness.

mod child;
mod expect;
mod hosts;
mod stranger;
mod usage;

use std::env;
use std::ffi::OsStr;
use std::fs::File;

pub use self::child::*;
pub use self::expect::*;
pub use self::hosts::*;
pub use self::stranger::*;
pub use self::usage::*;
pub use crate::harness::*;

/// Waits until no other case holds gigabytes, and keeps them waiting until the file is dropped.
pub fn turn_for_memory() -> File {
    let file = File::open(env::current_exe().unwrap()).unwrap();
    file.lock().unwrap();
    file
}

/// Sets a variable of this rank, for the sessions that it makes from now on.
pub fn set_variable(name: &str, value: impl AsRef<OsStr>) {
    // SAFETY: a rank's other threads are the test runner's, which wait, and sessions', which do not read variables.
    unsafe { env::set_var(name, value) };
}
