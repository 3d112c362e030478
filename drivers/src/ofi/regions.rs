//! A link's regions, as the engine uses them.

use std::io;

use super::bulk::Bulk;
use super::hub::{ENDPOINT_DESCRIPTORS, Handle, Shared, check_descriptors};
use super::providers::Medium;
use super::state::State;
use super::wire::Record;
use crate::{Attempt, Direction, RegionCopy, RegionKey, Regions};

/// The most links that have an endpoint for regions. Trades memory, and the card's contexts, against copies.
pub(super) const MAX_BULKS: usize = 32;

pub(super) struct OfiRegions(pub Handle);

/// The link's endpoint for regions, if it has one or can be given one.
fn bulk_of<'a>(state: &'a mut State, shared: &mut Shared) -> Option<&'a mut Bulk> {
    if state.bulk.is_none() && state.ending.is_none() && shared.bulks < shared.max_bulks {
        check_descriptors(ENDPOINT_DESCRIPTORS).ok()?;
        // The card has no more, and each try would hold up all its traffic.
        let opened = Bulk::open(&shared.ports[state.card][0].endpoint.domain);
        let bulk = opened.inspect_err(|_| shared.max_bulks = shared.bulks).ok()?;
        state.tracks[0].side.say(Record::Regions(&bulk.endpoint.name));
        state.bulk = Some(Box::new(bulk));
        shared.bulks += 1;
    }
    state.bulk.as_deref_mut()
}

impl State {
    /// Gives the provider the copies that it takes.
    pub(super) fn post_copies(&mut self) {
        match self.bulk.as_mut().filter(|_| self.ending.is_none()).map(|bulk| bulk.post(self.their_bulk.as_deref())) {
            Some(Ok(true)) => self.owe_bell(),
            Some(Err(error)) => self.break_off(error),
            _ => {}
        }
    }
}

impl Regions for OfiRegions {
    unsafe fn expose(&mut self, buffer: *mut u8, len: usize) -> Attempt<RegionKey> {
        // SAFETY: the caller vouches for the buffer until it is revoked, or the link's close has dropped the endpoint.
        let key = self.0.act(|state, shared| unsafe { bulk_of(state, shared)?.expose(buffer, len) }.ok());
        key.flatten().map_or(Attempt::Refused, Attempt::Accepted)
    }

    fn revoke(&mut self, key: RegionKey) -> bool {
        // The peer says that it has finished only when its copies have completed, and so have been delivered.
        self.0.look(|state| state.bulk.iter_mut().for_each(|bulk| bulk.revoke(key)));
        true
    }

    unsafe fn start(&mut self, copy: RegionCopy) -> io::Result<Attempt<()>> {
        let started = self.0.act(|state, shared| {
            let domain = &shared.ports[state.card][0].endpoint.domain;
            // In shared memory it may be the peer that writes the bytes here, which no close could stop.
            let is_unsafe = copy.direction == Direction::Pull && domain.device.traits.medium == Medium::Memory;
            if is_unsafe || copy.len > domain.max_transfer() {
                return None;
            }
            // SAFETY: the caller vouches for the slice until it has finished, or the close has dropped the endpoint.
            unsafe { bulk_of(state, shared)?.queue(copy) }.ok()?;
            state.post_copies();
            Some(())
        });
        Ok(started.flatten().map_or(Attempt::Refused, Attempt::Accepted))
    }

    fn finished(&mut self) -> Option<u64> {
        self.0.look(|state| state.bulk.as_mut()?.finished.pop_front()).flatten()
    }
}
