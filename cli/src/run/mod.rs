//! `stratos run`: starts the ranks of a job on this host and serves them PMI-1.
//!
//! The calling thread supervises the job and never blocks on a rank or on output. A second thread forwards output, so
//! that a stalled reader holds up neither signals nor PMI.

mod args;
mod bind;
mod descriptors;
mod family;
mod output;
mod pmi;
mod signals;
mod spawn;
mod supervisor;
mod wait;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Result, ensure};

pub use args::{Args, EXAMPLE, parse_ranks};
pub use bind::Bind;

/// More than any one host has cores for, and few enough that a typing slip does not exhaust its memory.
const MAX_RANKS: usize = 4096;

/// A program to run as several ranks.
#[derive(Debug)]
pub struct Job {
    /// How many copies to start.
    pub ranks: usize,
    /// Looked up in `PATH` unless it holds a slash.
    pub program: OsString,
    /// The arguments of every rank.
    pub args: Vec<OsString>,
    /// Added to the environment that the ranks inherit.
    pub env: Vec<(OsString, OsString)>,
    /// Which CPUs each rank may run on.
    pub bind: Bind,
    /// Lets the other ranks go on when one fails.
    pub keep_going: bool,
    /// Gives rank 0 the launcher's own stderr in place of a pipe, so that it can draw on the terminal.
    pub inherit_stderr: bool,
}

impl Job {
    /// Runs the job until none of its processes is left, and returns the status of its first failure.
    ///
    /// A failure of the job is reported on stderr. An `Err` is a failure of the launcher, for the caller to report.
    ///
    /// While it runs, this takes the process's signals and reaps all its children. So the caller must have no other
    /// thread, and no child whose status it needs.
    pub fn run(&self) -> Result<ExitCode> {
        ensure!((1..=MAX_RANKS).contains(&self.ranks), "a job has 1 to {MAX_RANKS} ranks, not {}", self.ranks);
        let places = self.bind.places()?;
        let limit = descriptors::Limit::raise_for(self.ranks)?;
        supervisor::run(self, &limit, &places).map(ExitCode::from)
    }
}
