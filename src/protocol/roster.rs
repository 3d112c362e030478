//! Handles to peers, and the reuse of the places of those that have gone.
//!
//! A rank keeps its place for ever. A peer from outside the job has a serial number in its handle, by which a handle
//! that has outlived its place is told from that of the place's new owner.

use std::collections::VecDeque;

use super::peer::PeerState;
use super::{Core, PeerId};
use crate::{Error, Peer, Result};

/// A place is not used again until this many more peers have gone. Trades memory against errors that give their cause.
const RESTING: usize = 256;

/// How many places a new peer tries. One whose messages are still to be received goes to the back.
const TRIES: usize = 4;

#[derive(Default)]
pub(super) struct Roster {
    /// The serial numbers given so far.
    serials: u32,
    /// A bit by serial number: the peer has left, rather than failed.
    left: Vec<u64>,
    /// The places of the outsiders that have gone, oldest first.
    vacated: VecDeque<PeerId>,
}

impl Core {
    /// Adds a rank of the job, or else an outsider, which may take the place of one that has gone.
    pub fn add_peer(&mut self, rank: Option<u32>) -> Peer {
        let vacant = if rank.is_none() { self.take_vacant() } else { None };
        let rank = rank.unwrap_or_else(|| {
            self.roster.serials = (self.roster.serials + 1) & !Peer::OUTSIDER;
            self.roster.serials | Peer::OUTSIDER
        });
        let handle = Peer { session: self.stamp, index: vacant.unwrap_or(self.peers.len() as PeerId), rank };
        let state = PeerState::new(handle, &self.strategy);
        match vacant {
            Some(place) => self.peers[place as usize] = state,
            None => self.peers.push(state),
        }
        handle
    }

    fn take_vacant(&mut self) -> Option<PeerId> {
        for _ in 0..TRIES.min(self.roster.vacated.len().saturating_sub(RESTING)) {
            let place = self.roster.vacated.pop_front()?;
            if !self.peers[place as usize].holds_messages() {
                self.needed.retain(|&peer| peer != place);
                self.starved.iter_mut().for_each(|peers| peers.retain(|&peer| peer != place));
                return Some(place);
            }
            self.roster.vacated.push_back(place);
        }
        None
    }

    /// Notes that a peer has gone.
    pub(super) fn vacate(&mut self, peer: Peer, has_left: bool) {
        let Some(serial) = peer.serial() else { return };
        let (Roster { left, vacated, .. }, word) = (&mut self.roster, serial as usize / 64);
        left.resize(left.len().max(word + 1), 0);
        left[word] = left[word] & !(1 << (serial % 64)) | u64::from(has_left) << (serial % 64);
        vacated.push_back(peer.index);
    }

    pub fn peer_handle(&self, peer: PeerId) -> Peer {
        self.peers[peer as usize].handle
    }

    /// The place of a peer. It may become another's once the lock has been released.
    #[inline]
    pub fn peer_id(&self, peer: Peer) -> Result<PeerId> {
        if self.knows(peer) { Ok(peer.index) } else { Err(self.explain_unknown(peer)) }
    }

    #[inline(always)]
    pub fn knows(&self, peer: Peer) -> bool {
        self.peers.get(peer.index as usize).is_some_and(|state| state.handle == peer)
    }

    #[cold]
    fn explain_unknown(&self, peer: Peer) -> Error {
        let ours = peer.session == self.stamp && (peer.index as usize) < self.peers.len();
        let serial = peer.serial().filter(|_| ours);
        match serial.and_then(|serial| Some(self.roster.left.get(serial as usize / 64)? >> (serial % 64) & 1)) {
            Some(0) => Error::PeerFailed { peer, cause: "that was so long ago that the cause is forgotten".into() },
            Some(_) => Error::PeerLeft { peer },
            None => Error::invalid(format!("{peer} belongs to another session")),
        }
    }
}
