//! Runs the C programs under valgrind's memcheck, if `MEMCHECK` is set.

use std::ffi::{OsStr, OsString};

/// The exit status of a process in which memcheck has found a fault or a leak. No test expects it of a program.
const FAULT: u8 = 99;

/// Whether the programs run under memcheck.
pub fn under_memcheck() -> bool {
    std::env::var_os("MEMCHECK").is_some_and(|value| !value.is_empty())
}

/// The words that start `program`, under memcheck if that is asked for.
pub fn checked(program: impl AsRef<OsStr>) -> Vec<OsString> {
    let options = [
        "valgrind",
        "--quiet",
        &format!("--error-exitcode={FAULT}"),
        "--leak-check=full",
        // Not "possible": Rust's hash tables and thread handles point into their blocks, so that is what memcheck calls
        // any that are still in use at the exit, as in a rank that dies or in MPI's tables of handles.
        "--show-leak-kinds=definite,indirect",
        "--errors-for-leak-kinds=definite,indirect",
        "--num-callers=30",
        // Valgrind runs one thread at a time, and without this one that spins keeps the others out.
        "--fair-sched=yes",
    ];
    let options = options.into_iter().filter(|_| under_memcheck()).map(OsString::from);
    options.chain([program.as_ref().into()]).collect()
}
