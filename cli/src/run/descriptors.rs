//! The limit on open descriptors, which a large job outgrows.

use anyhow::{Context, Result, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Two output pipes and the PMI socket.
const PER_RANK: u64 = 3;

/// The launcher's own descriptors, and those that it holds while it starts a rank.
const RESERVED: u64 = 16;

/// Keeps the soft limit at the hard limit until dropped.
pub struct Limit {
    /// What the ranks get back: a program that uses `select` relies on a low limit.
    pub original: Rlimit,
}

impl Limit {
    /// Fails, before any rank has run, if the job cannot fit.
    pub fn raise_for(ranks: usize) -> Result<Self> {
        let original = getrlimit(Resource::Nofile);
        let needed = PER_RANK * ranks as u64 + RESERVED;
        ensure!(needed <= hard_limit(), "-n {ranks} needs {needed} descriptors; {}", advice());
        setrlimit(Resource::Nofile, Rlimit { current: original.maximum, ..original })
            .context("cannot raise the limit on open files")?;
        Ok(Self { original })
    }
}

impl Drop for Limit {
    fn drop(&mut self) {
        let _ = setrlimit(Resource::Nofile, self.original);
    }
}

/// What to tell a user who has run out of descriptors.
pub fn advice() -> String {
    format!("the limit on open files (ulimit -Hn) is {}: raise it or start fewer ranks", hard_limit())
}

fn hard_limit() -> u64 {
    getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX)
}
