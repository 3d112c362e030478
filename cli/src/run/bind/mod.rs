//! `--bind`: which CPUs each rank may run on.

#[cfg(feature = "hwloc")]
mod cores;

use anyhow::Result;
use rustix::thread::CpuSet;

/// What a rank is bound to.
#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum Bind {
    /// One core each, in turn, of those that the launcher may use
    Core,
    /// All that the launcher may use
    #[default]
    None,
}

/// The CPU sets that the ranks take in turn. With none, they inherit the launcher's.
pub struct Places(Vec<CpuSet>);

impl Bind {
    /// Starts no thread and keeps no descriptor, so that the launcher forks as it would without binding.
    pub(super) fn places(self) -> Result<Places> {
        match self {
            Self::None => Ok(Places(Vec::new())),
            #[cfg(feature = "hwloc")]
            Self::Core => cores::allowed().map(Places).map_err(|error| error.context("cannot bind ranks to cores")),
            #[cfg(not(feature = "hwloc"))]
            Self::Core => anyhow::bail!(
                "--bind core needs hwloc, and this command was built without it: run `make install`, \
                 or install libhwloc-dev, libudev-dev and pkg-config and build with `--features hwloc`"
            ),
        }
    }
}

impl Places {
    pub fn of(&self, rank: usize) -> Option<CpuSet> {
        rank.checked_rem(self.0.len()).map(|turn| self.0[turn])
    }
}
