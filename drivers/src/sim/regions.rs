//! Regions as an RDMA card offers them, at its most awkward.

use std::collections::{HashMap, VecDeque};
use std::io;

use super::Network;
use super::world::{Cargo, EndId, World};
use crate::{Attempt, Direction, Lane, Ready, RegionCopy, RegionKey, Regions};

/// One call in this many answers "try again".
const AGAIN_EVERY: u64 = 3;

/// One end's card.
#[derive(Default)]
pub(super) struct Card {
    /// The address and length of each exposed buffer.
    exposed: HashMap<u64, (usize, usize)>,
    finished: VecDeque<u64>,
    calls: u64,
    copies: u64,
}

impl Card {
    fn is_busy(&mut self) -> bool {
        self.calls += 1;
        self.calls.is_multiple_of(AGAIN_EVERY)
    }

    /// Holds back every other copy for long enough that the next one passes it.
    pub fn lateness(&mut self, duration: u64) -> u64 {
        self.copies += 1;
        (self.copies % 2) * (duration + duration / 4)
    }
}

impl World {
    /// Moves the bytes only now, so that a buffer which was given back too early shows as a panic or as wrong data.
    pub(super) fn finish_copy(&mut self, end: EndId, copy: RegionCopy) {
        if self.ends[end].closed || self.ends[end ^ 1].closed {
            return;
        }
        let &(start, len) = self.ends[end ^ 1].card.exposed.get(&copy.key[0]).expect("a copy needs an exposed region");
        assert!(copy.offset + copy.len <= len, "a copy stays inside its region");
        let remote = std::ptr::with_exposed_provenance_mut(start + copy.offset);
        let (from, to) = if copy.direction == Direction::Push { (copy.local, remote) } else { (remote, copy.local) };
        // SAFETY: the link is open and the region exposed, so the callers of `start` and `expose` vouch for both.
        unsafe { std::ptr::copy(from, to, copy.len) };
        self.ends[end].card.finished.push_back(copy.token);
        self.signal(end, Ready::default().with_write(Lane::Main, true));
    }
}

pub(super) struct SimRegions {
    pub network: Network,
    pub end: EndId,
}

impl Regions for SimRegions {
    unsafe fn expose(&mut self, buffer: *mut u8, len: usize) -> Attempt<RegionKey> {
        let card = &mut self.network.0.lock().ends[self.end].card;
        if card.is_busy() {
            return Attempt::Again;
        }
        card.exposed.insert(card.calls, (buffer.expose_provenance(), len));
        Attempt::Accepted([card.calls, 0])
    }

    fn revoke(&mut self, key: RegionKey) -> bool {
        let card = &mut self.network.0.lock().ends[self.end].card;
        let revoked = !card.is_busy();
        if revoked {
            card.exposed.remove(&key[0]).expect("a region is revoked once");
        }
        revoked
    }

    unsafe fn start(&mut self, copy: RegionCopy) -> io::Result<Attempt<()>> {
        let mut world = self.network.0.lock();
        if world.ends[self.end].card.is_busy() {
            return Ok(Attempt::Again);
        }
        world.launch(self.end, Cargo::Copy(copy));
        Ok(Attempt::Accepted(()))
    }

    fn finished(&mut self) -> Option<u64> {
        self.network.0.lock().ends[self.end].card.finished.pop_front()
    }
}
