//! The links that have dialled in, and have yet to show the key.
//!
//! Anyone can dial, so these are limited in number and in time. A member that is turned out for being slow dials again.

use std::collections::VecDeque;

use super::Engine;
use super::link::LinkKey;
use crate::protocol::Time;

/// Further diallers wait in the kernel's queue. Trades descriptors that strangers can take against a crowd's start-up.
const PLACES: usize = 128;

/// How long a link may take over one step of its handshake; and how long while all the places are taken.
pub(super) const PATIENCE: Time = 10_000_000_000;
const PATIENCE_WHEN_FULL: Time = 100_000_000;

/// Each link, and when it last took a step; the oldest first.
#[derive(Default)]
pub(super) struct Lobby(VecDeque<(LinkKey, Time)>);

impl Lobby {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// When the oldest is to be turned out.
    pub fn deadline(&self) -> Option<Time> {
        Some(self.0.front()?.1 + if self.0.len() < PLACES { PATIENCE } else { PATIENCE_WHEN_FULL })
    }

    fn remove(&mut self, key: LinkKey) -> bool {
        self.0.iter().position(|&(other, _)| other == key).and_then(|place| self.0.remove(place)).is_some()
    }
}

impl Engine {
    /// Notes that a link has come in, or has taken a step.
    pub(super) fn keep_in_lobby(&mut self, key: LinkKey) {
        self.lobby.remove(key);
        self.lobby.0.push_back((key, self.core.now()));
        self.offer_room();
    }

    pub(super) fn leave_lobby(&mut self, key: LinkKey) {
        if self.lobby.remove(key) {
            self.offer_room();
        }
    }

    pub(super) fn turn_out_the_slow(&mut self, now: Time) {
        while self.lobby.deadline().is_some_and(|deadline| deadline <= now) {
            let (key, _) = self.lobby.0[0];
            self.abandon(key, "it took too long over its handshake".into());
        }
    }

    pub(super) fn offer_room(&mut self) {
        let room = PLACES.saturating_sub(self.lobby.0.len());
        self.drivers.iter_mut().for_each(|slot| slot.driver.set_room(room));
    }
}
