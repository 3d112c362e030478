//! All that the driver shares with the ends of its links, behind one lock, since a provider takes one caller at a time.
//!
//! Only a poll reads a completion queue, so only a poll has anything to tell the engine.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::event::{EventfdFlags, eventfd};

use super::port::Port;
use super::sleep::Alarm;
use super::state::State;
use crate::system::hung_up;
use crate::{Lane, LinkId};

pub(super) struct Hub {
    /// By the side channel's numbers, which the links take over.
    pub links: Vec<Option<Box<State>>>,
    pub by_token: HashMap<u64, LinkId>,
    /// Where a round of bells begins.
    pub next_bell: LinkId,
    pub shared: Shared,
}

/// What belongs to no one link.
pub(super) struct Shared {
    /// By card, and then by lane.
    pub ports: Vec<[Port; 2]>,
    /// The links that have something in hand.
    pub attended: Vec<LinkId>,
    /// How many links have an endpoint for regions, and how many may.
    pub bulks: usize,
    pub max_bulks: usize,
    pub alarm: Alarm,
}

/// More than an endpoint and a connection take. A provider that runs out may wait for ever, or name another cause.
pub(super) const ENDPOINT_DESCRIPTORS: usize = 16;

/// Fails unless this process could open as many more descriptors.
pub(super) fn check_descriptors(count: usize) -> io::Result<()> {
    Ok((0..count).map(|_| eventfd(0, EventfdFlags::CLOEXEC)).collect::<Result<Vec<_>, _>>().map(drop)?)
}

impl State {
    /// Puts the link on the list of those that the next poll looks at.
    pub(super) fn attend(&mut self, id: LinkId, attended: &mut Vec<LinkId>) {
        if !std::mem::replace(&mut self.is_attended, true) {
            attended.push(id);
        }
    }
}

impl Hub {
    /// Forgets a link. Nothing touches its regions, or the local slices of its copies, afterwards.
    pub fn remove(&mut self, id: LinkId) {
        let Some(mut state) = self.links.get_mut(id).and_then(Option::take) else { return };
        self.by_token.remove(&state.token);
        self.shared.attended.retain(|&other| other != id);
        if let Some(mut bulk) = state.bulk.take() {
            self.shared.alarm.unwatch(&mut bulk);
            self.shared.bulks -= 1;
        }
        for lane in Lane::BOTH {
            // The engine does not wait for a verdict on a handshake to settle.
            state.tracks[lane as usize].repeat();
            if let Some(destination) = state.tracks[lane as usize].destination.take() {
                self.shared.ports[state.card][lane as usize].release(destination);
            }
        }
        self.shared.alarm.note_use();
    }
}

/// How an end of a link reaches its state. Each call gives `None`, or an error, once the link has been closed.
#[derive(Clone)]
pub(super) struct Handle {
    pub hub: Arc<Mutex<Hub>>,
    pub id: LinkId,
    pub token: u64,
}

impl Handle {
    fn with<R>(&self, work: impl FnOnce(&mut State, &mut Shared) -> R) -> Option<R> {
        let Hub { links, shared, .. } = &mut *self.hub.lock();
        Some(work(links[self.id].as_mut().filter(|state| state.token == self.token)?, shared))
    }

    /// For work that leaves nothing for a poll to do.
    pub fn look<R>(&self, work: impl FnOnce(&mut State) -> R) -> Option<R> {
        self.with(|state, _| work(state))
    }

    /// For work that may start an operation.
    pub fn act<R>(&self, work: impl FnOnce(&mut State, &mut Shared) -> R) -> Option<R> {
        self.with(|state, shared| {
            let result = work(state, shared);
            self.follow_up(state, shared);
            result
        })
    }

    /// For work that takes from a lane's inbox.
    pub fn read<R>(&self, lane: Lane, work: impl FnOnce(&mut State) -> io::Result<R>) -> io::Result<R> {
        let result = self.with(|state, shared| {
            let (result, track) = (work(state), &state.tracks[lane as usize]);
            if track.inbox.has_to_tell() && !track.is_stalled {
                state.flush(lane, &mut shared.ports[state.card][lane as usize]);
                self.follow_up(state, shared);
            }
            result
        });
        result.unwrap_or_else(|| Err(hung_up()))
    }

    fn follow_up(&self, state: &mut State, shared: &mut Shared) {
        if state.has_work() {
            state.attend(self.id, &mut shared.attended);
        }
        if state.needs_round() {
            shared.alarm.plan_round();
        }
        shared.alarm.note_use();
    }
}
