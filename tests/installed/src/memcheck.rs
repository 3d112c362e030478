//! Runs the C programs under valgrind's memcheck, if `STRATOS_MEMCHECK` is set.

use std::ffi::{OsStr, OsString};

/// The exit status of a process in which memcheck has found a fault or a leak. No test expects it of a program.
const FAULT: u8 = 99;

/// Whether the programs run under memcheck.
pub fn under_memcheck() -> bool {
    std::env::var_os("STRATOS_MEMCHECK").is_some_and(|value| !value.is_empty())
}

/// The words that start `program`, under memcheck if that is asked for.
pub fn checked(program: impl AsRef<OsStr>) -> Vec<OsString> {
    let options = [
        "valgrind",
        "--quiet",
        &format!("--error-exitcode={FAULT}"),
        "--leak-check=full",
        "--show-leak-kinds=definite,indirect,possible",
        "--errors-for-leak-kinds=definite,indirect,possible",
        "--num-callers=30",
        concat!("--suppressions=", env!("CARGO_MANIFEST_DIR"), "/memcheck.supp"),
        // Valgrind runs one thread at a time, and without this one that spins keeps the others out.
        "--fair-sched=yes",
    ];
    let options = options.into_iter().filter(|_| under_memcheck()).map(OsString::from);
    options.chain([program.as_ref().into()]).collect()
}
