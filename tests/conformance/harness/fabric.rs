//! Choosing libfabric's provider for a job, and clearing up after it.

use std::process::Command;
use std::{env, fs};

/// Replaces the provider of the row `ofi_tcp`, as with `verbs;ofi_rxm`.
const PROVIDER_VARIABLE: &str = "CONFORMANCE_PROVIDER";

/// The provider of a row.
pub(super) fn provider(of_row: &str) -> String {
    env::var(PROVIDER_VARIABLE).ok().filter(|_| of_row == "tcp").unwrap_or(of_row.into())
}

/// Sets the variables of a rank. One with no provider must not inherit any, since that would start `ofi`.
pub(super) fn choose(command: &mut Command, of_row: Option<&str>) {
    match of_row {
        Some(of_row) => command.env("FI_PROVIDER", provider(of_row)),
        None => command.env_remove("FI_PROVIDER"),
    };
}

/// Removes what the `shm` provider has left of a child that has been waited for. Its names begin with the process id.
pub fn clear_files_of(pid: u32) {
    let prefix = format!("{pid}:");
    for entry in fs::read_dir("/dev/shm").into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()) {
            fs::remove_file(entry.path()).unwrap();
        }
    }
}
