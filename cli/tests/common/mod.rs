//! What the tests of several subcommands share.

use std::process::{Command, Output};

/// The stdout of a command that must succeed with nothing on stderr.
#[track_caller]
pub fn printed(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert_eq!((status.code(), String::from_utf8_lossy(&stderr).as_ref()), (Some(0), ""), "{command:?}");
    String::from_utf8(stdout).unwrap()
}
