//! A link's own endpoint for regions, which is opened for its first large message.
//!
//! Closing a registration does not stop a copy that has begun, and a copy to a peer that has gone may never complete.
//! Closing the endpoint ends both at once, and so the program's buffers are never lent to one that links share.

use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;

use slab::Slab;
use stratos_libfabric_sys::*;

use super::domain::Domain;
use super::endpoint::Endpoint;
use super::objects::failure;
use super::operations::Completion;
use crate::{Direction, RegionCopy, RegionKey};

/// The most copies that the provider has at once: enough to cover a round trip.
const MAX_POSTED: usize = 8;

/// A copy, and the number of its local slice's registration.
type Registered = (RegionCopy, Option<usize>);

pub(super) struct Bulk {
    pub endpoint: Endpoint,
    /// Where a write's last byte is read back to. It is dropped after the endpoint.
    scratch: Arc<AtomicU8>,
    scratch_registration: Option<usize>,
    peer: Option<fi_addr_t>,
    /// Each with the number of its registration. A provider may give one key to two of them.
    exposed: BTreeSet<(RegionKey, usize)>,
    queued: VecDeque<Registered>,
    posted: Slab<Registered>,
    pub finished: VecDeque<u64>,
    completions: Vec<Completion>,
    /// Its descriptor is in the driver's set.
    pub is_watched: bool,
}

impl Bulk {
    pub fn open(domain: &Arc<Domain>) -> io::Result<Bulk> {
        let scratch = Arc::<AtomicU8>::default();
        let mut endpoint = Endpoint::open(domain, FI_TC_UNSPEC, 8 * MAX_POSTED)?;
        // SAFETY: the byte outlasts the endpoint, and nothing here looks at it.
        let scratch_registration = unsafe { endpoint.register_local(scratch.as_ptr(), 1, FI_READ) }?;
        Ok(Bulk {
            endpoint,
            scratch,
            scratch_registration,
            peer: None,
            exposed: BTreeSet::new(),
            queued: VecDeque::new(),
            posted: Slab::new(),
            finished: VecDeque::new(),
            completions: Vec::new(),
            is_watched: false,
        })
    }

    /// Whether it needs polling.
    pub fn is_active(&self) -> bool {
        !self.exposed.is_empty() || self.has_copies()
    }

    pub fn has_copies(&self) -> bool {
        !(self.queued.is_empty() && self.posted.is_empty())
    }

    /// Whether it has copies, and the provider takes none.
    pub fn is_refused(&self) -> bool {
        self.posted.is_empty() && !self.queued.is_empty()
    }

    /// # Safety
    /// The buffer stays valid until it has been revoked, or this has been dropped.
    pub unsafe fn expose(&mut self, buffer: *mut u8, len: usize) -> io::Result<RegionKey> {
        // SAFETY: the caller vouches for the buffer.
        let registration = unsafe { self.endpoint.register(buffer, len, FI_REMOTE_READ | FI_REMOTE_WRITE) }?;
        let base = if self.endpoint.domain.demands(FI_MR_VIRT_ADDR) { buffer.expose_provenance() } else { 0 };
        let key = [registration.key, base as u64];
        self.exposed.insert((key, registration.number));
        Ok(key)
    }

    pub fn revoke(&mut self, key: RegionKey) {
        if let Some(&entry) = self.exposed.range((key, 0)..=(key, usize::MAX)).next() {
            self.exposed.remove(&entry);
            self.endpoint.deregister(entry.1);
        }
    }

    /// # Safety
    /// The local slice stays valid, and is left alone, until the copy has finished or this has been dropped.
    pub unsafe fn queue(&mut self, copy: RegionCopy) -> io::Result<()> {
        let access = if copy.direction == Direction::Push { FI_WRITE } else { FI_READ };
        // SAFETY: the caller vouches for the slice.
        let registration = unsafe { self.endpoint.register_local(copy.local, copy.len, access) }?;
        self.queued.push_back((copy, registration));
        Ok(())
    }

    /// Gives the provider what it takes, once the name of the peer's endpoint has come. Gives whether it took any.
    pub fn post(&mut self, name: Option<&[u8]>) -> io::Result<bool> {
        let peer = match (self.peer, name) {
            (Some(peer), _) => peer,
            (None, Some(name)) => *self.peer.insert(self.endpoint.insert(name)?),
            (None, None) => return Ok(false),
        };
        let before = self.posted.len();
        while let Some(&(copy, registration)) = self.queued.front().filter(|_| self.posted.len() < MAX_POSTED)
            // SAFETY: the caller of `queue` vouches for the slice.
            && unsafe { self.endpoint.copy(self.posted.vacant_key(), &copy, registration, peer) }?
        {
            self.posted.insert((copy, registration));
            self.queued.pop_front();
        }
        Ok(self.posted.len() > before)
    }

    /// Lets the copies of both ends advance. Gives whether any of this end's has.
    pub fn poll(&mut self) -> io::Result<bool> {
        self.completions.clear();
        self.endpoint.complete(&mut self.completions)?;
        for index in 0..self.completions.len() {
            let Completion { number, outcome } = self.completions[index];
            // An error that is of no copy concerns none, unless the provider has some.
            if let Some(code) = outcome.err().filter(|_| !self.posted.is_empty()) {
                return Err(failure("copy", code));
            }
            if let Some((copy, registration)) = number.and_then(|number| self.posted.try_remove(number)) {
                let own = registration.filter(|_| registration != self.scratch_registration);
                own.into_iter().for_each(|number| self.endpoint.deregister(number));
                match copy.direction {
                    Direction::Push if !self.endpoint.domain.device.traits.delivers => self.read_back(copy),
                    _ => self.finished.push_back(copy.token),
                }
            }
        }
        Ok(!self.completions.is_empty())
    }

    /// A card answers a read only once earlier writes are in memory, so one follows a write that has completed.
    fn read_back(&mut self, write: RegionCopy) {
        let (local, offset) = (self.scratch.as_ptr(), write.offset + write.len - 1);
        let read = RegionCopy { direction: Direction::Pull, local, offset, len: 1, ..write };
        self.queued.push_front((read, self.scratch_registration));
    }
}
