//! The labels of communicators' flows.
//!
//! Each process owns a share of the labels, and a new communicator gets one from its rank 0. So there is nothing to
//! negotiate, and threads may make communicators at the same time. A label is used again, since a session remembers every
//! one, but only when all the ranks are known to have finished with it.

use std::collections::VecDeque;

use parking_lot::Mutex;

use crate::lifetime;
use crate::prelude::*;

pub const WORLD: u32 = 0;
pub const SELF: u32 = 1;
/// For the library's own messages.
pub const LIBRARY: u32 = 2;
const FIRST_FREE: usize = 3;

/// What a rank proposes when it has no label, or is not the one to give it.
pub const NONE: u32 = 0;

/// The most communicators of which one process can be rank 0 at a time.
const MOST: usize = 1 << 16;

/// A label that has come back is not lent again until this many have. A message that a program sent and never received
/// would otherwise turn up on its very next communicator. Trades that against memory for each label and peer.
const RESTING: usize = 256;

struct Labels {
    /// How many of this process's have ever been lent.
    lent: usize,
    /// The longest rested first.
    returned: VecDeque<u32>,
}

static LABELS: Mutex<Labels> = Mutex::new(Labels { lent: 0, returned: VecDeque::new() });

/// A label on loan. One that is dropped is lost, which is right when nobody knows whether other ranks use it.
pub struct Lease(u32);

impl Lease {
    pub fn take() -> Option<Lease> {
        let session = lifetime::session().ok()?;
        // Labels come back in callbacks, which nothing else may be running.
        session.progress();
        let mut labels = LABELS.lock();
        match u32::try_from(FIRST_FREE + labels.lent * session.size() + session.rank()) {
            Ok(new) if labels.lent < MOST && labels.returned.len() < RESTING => {
                labels.lent += 1;
                Some(Lease(new))
            }
            _ => labels.returned.pop_front().map(Lease),
        }
    }

    pub fn give_back(self) {
        LABELS.lock().returned.push_back(self.0);
    }
}

pub fn proposal(lease: &Option<Lease>) -> u32 {
    lease.as_ref().map_or(NONE, |lease| lease.0)
}

pub fn check(label: u32) -> Result<u32> {
    ensure!(
        label != NONE,
        MPI_ERR_OTHER,
        "the new communicator's rank 0 is rank 0 of too many (up to {MOST}): free some"
    );
    Ok(label)
}

/// Says that this rank has finished with a communicator. It does not wait for the others.
pub fn retire(peers: &stratos::Group, lease: Option<Lease>) {
    // After `MPI_Finalize` it cannot start, and no label is needed.
    if let (Ok(barrier), Some(lease)) = (peers.barrier().start(), lease) {
        barrier.then(|all_have_finished| all_have_finished.map_or((), |_| lease.give_back()));
    }
}
