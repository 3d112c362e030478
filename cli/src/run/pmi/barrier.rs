//! The PMI barrier, which fails once it cannot complete.

use std::collections::BTreeSet;
use std::mem;

pub struct Barrier {
    ranks: usize,
    waiting: BTreeSet<usize>,
    /// The first rank to leave the job. No later barrier can complete.
    left: Option<usize>,
    /// A rank that left without entering the current barrier.
    missing: Option<usize>,
}

/// The end of a barrier.
pub struct Release {
    pub waiting: BTreeSet<usize>,
    /// The rank for want of which it failed, if it did.
    pub missing: Option<usize>,
}

impl Barrier {
    pub fn new(ranks: usize) -> Self {
        Self { ranks, waiting: BTreeSet::new(), left: None, missing: None }
    }

    /// Returns false if `rank` is already waiting.
    pub fn enter(&mut self, rank: usize) -> bool {
        self.waiting.insert(rank)
    }

    /// Notes that `rank` will enter no more barriers. It still counts for one that it has entered.
    pub fn leave(&mut self, rank: usize) {
        self.left.get_or_insert(rank);
        if !self.waiting.contains(&rank) {
            self.missing.get_or_insert(rank);
        }
    }

    /// Ends the current barrier, if its outcome is known.
    pub fn poll(&mut self) -> Option<Release> {
        (self.missing.is_some() || self.waiting.len() == self.ranks).then(|| {
            let missing = self.missing;
            self.missing = missing.or(self.left);
            Release { waiting: mem::take(&mut self.waiting), missing }
        })
    }
}
