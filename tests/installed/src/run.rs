//! Commands with a time limit.

use std::ffi::OsStr;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::time::Duration;

/// Enough for any test's program on a crowded host.
pub const LIMIT: Duration = Duration::from_secs(120);

/// The status by which `timeout` says that the time ran out.
const TIMED_OUT: i32 = 124;

/// A command that is stopped, with its children, after [`LIMIT`].
pub fn command(program: impl AsRef<OsStr>) -> Command {
    command_within(LIMIT, program)
}

/// As [`command`], with another limit.
pub fn command_within(limit: Duration, program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("timeout");
    command.args(["--verbose", "--kill-after=10", &limit.as_secs_f64().to_string()]).arg(program);
    // Cargo puts its own folders on the library path, where they would win over the installed libraries.
    command.env_remove("LD_LIBRARY_PATH").stdin(Stdio::null());
    command
}

/// How a command ended.
#[derive(Debug)]
pub struct Outcome {
    /// Its exit status, or 128 plus the signal that killed it.
    pub status: i32,
    /// What it wrote to stdout.
    pub stdout: String,
    /// What it wrote to stderr.
    pub stderr: String,
}

/// Runs a command to its end.
pub trait Run {
    /// Gives how it ended. Panics if its time ran out.
    fn outcome(&mut self) -> Outcome;

    /// Gives its stdout. Panics, with all its output, unless its status is 0.
    fn succeed(&mut self) -> String;
}

impl Run for Command {
    #[track_caller]
    fn outcome(&mut self) -> Outcome {
        let output = self.output().unwrap_or_else(|error| panic!("cannot start {self:?}: {error}"));
        let status = output.status.code().unwrap_or_else(|| 128 + output.status.signal().unwrap());
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        assert!(status != TIMED_OUT, "{self:?} ran out of time\n{stdout}{stderr}");
        Outcome { status, stdout, stderr }
    }

    #[track_caller]
    fn succeed(&mut self) -> String {
        let Outcome { status, stdout, stderr } = self.outcome();
        assert!(status == 0, "{self:?} ended with {status}\n{stdout}{stderr}");
        stdout
    }
}
