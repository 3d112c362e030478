//! The endpoint that carries one lane of all the links on a card. It only ever lends the provider memory of its own.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use stratos_libfabric_sys::{FI_RECV, FI_SEND, FI_TC_LOW_LATENCY, FI_TC_UNSPEC, fi_addr_t};

use super::domain::Domain;
use super::endpoint::Endpoint;
use super::objects::failure;
use super::operations::{Buffer, Completion};
use super::wire::{Bounds, Header};
use crate::Lane;

/// Buffers are allocated this many at a time. The first lot is for receives.
const LOT: usize = 64;

/// The most buffers, which bounds the completions too.
const MAX_BUFFERS: usize = 16 * LOT;

/// The most unfinished sends to one peer. Trades its rate against what a peer that stands still takes from the others.
const SENDS_PER_PEER: usize = 24;

/// A provider that injects this much needs the sender's help with anything longer, so no datagram is.
const LARGE_INJECT: usize = 4096;

/// A peer's endpoint. The port, each link to it and each unfinished send hold one reference.
pub(super) struct Destination {
    name: Vec<u8>,
    address: fi_addr_t,
    unfinished: AtomicUsize,
}

impl Destination {
    /// Whether the provider has yet to finish a send to it.
    pub fn is_being_sent_to(&self) -> bool {
        self.unfinished.load(Relaxed) > 0
    }
}

/// What a poll of a port has found.
pub(super) enum Found<'a> {
    Datagram(&'a [u8]),
    Failure(&'a Arc<Destination>, io::Error),
    /// The provider has lost something, and does not say whose it was.
    Loss,
}

struct Lot(*mut [u8]);

// SAFETY: it is owned.
unsafe impl Send for Lot {}

impl Drop for Lot {
    fn drop(&mut self) {
        // SAFETY: it came from a box, and the endpoint has been closed.
        drop(unsafe { Box::from_raw(self.0) });
    }
}

pub(super) struct Port {
    /// It is dropped before the buffers.
    pub endpoint: Endpoint,
    pub bounds: Bounds,
    lots: Vec<Lot>,
    /// By the number of its operation: each buffer, and where it is being sent.
    buffers: Vec<(Buffer, Option<Arc<Destination>>)>,
    free: Vec<usize>,
    unposted: Vec<usize>,
    destinations: HashMap<Vec<u8>, Arc<Destination>>,
    completions: Vec<Completion>,
    inject_size: usize,
    longest: usize,
}

impl Port {
    pub fn open(domain: &Arc<Domain>, lane: Lane) -> io::Result<Port> {
        let open = |class| Endpoint::open(domain, class, MAX_BUFFERS);
        let endpoint = match lane == Lane::Express && domain.device.traits.has_classes {
            // A site may keep the class for some of its users.
            true => open(FI_TC_LOW_LATENCY).or_else(|_| open(FI_TC_UNSPEC)),
            false => open(FI_TC_UNSPEC),
        };
        let inject_size = domain.inject_size();
        let longest = if inject_size >= LARGE_INJECT { inject_size } else { domain.max_transfer() };
        let bounds = Bounds::of(lane, domain.device.traits.is_wide);
        let mut port = Port {
            endpoint: endpoint?,
            bounds,
            lots: Vec::new(),
            buffers: Vec::new(),
            free: Vec::new(),
            unposted: Vec::new(),
            destinations: HashMap::new(),
            completions: Vec::new(),
            inject_size,
            longest: longest.min(bounds.datagram),
        };
        port.grow()?;
        port.unposted = std::mem::take(&mut port.free);
        port.post_receives()?;
        port.grow()?;
        Ok(port)
    }

    fn grow(&mut self) -> io::Result<()> {
        let len = self.bounds.datagram;
        let lot = Lot(Box::into_raw(vec![0; LOT * len].into_boxed_slice()));
        let start = lot.0.cast::<u8>();
        // SAFETY: the lot outlasts the endpoint.
        let registration = unsafe { self.endpoint.register_local(start, lot.0.len(), FI_SEND | FI_RECV) }?;
        self.lots.push(lot);
        self.free.extend((0..LOT).rev().map(|index| self.buffers.len() + index));
        let buffer = |index| Buffer { start: start.wrapping_add(index * len), len, registration };
        self.buffers.extend((0..LOT).map(|index| (buffer(index), None)));
        Ok(())
    }

    fn post_receives(&mut self) -> io::Result<()> {
        while let Some(&number) = self.unposted.last()
            // SAFETY: the buffer outlasts the endpoint, and is not read until the receive has completed.
            && unsafe { self.endpoint.receive(number, self.buffers[number].0) }?
        {
            self.unposted.pop();
        }
        Ok(())
    }

    /// Whether the provider has yet to take a receive that it is owed.
    pub fn is_deaf(&self) -> bool {
        self.unposted.len() == LOT
    }

    pub fn is_sending(&self) -> bool {
        LOT + self.free.len() < self.buffers.len()
    }

    /// The longest datagram that it sends now. While peers that stand still hold all the buffers, others get injects.
    pub fn longest(&self) -> usize {
        let is_spent = self.free.len() == 1 && self.buffers.len() == MAX_BUFFERS;
        if is_spent && self.inject_size > Header::LEN { self.inject_size.min(self.longest) } else { self.longest }
    }

    /// The endpoint of that name, which is to be given to `release` in the end.
    pub fn destination(&mut self, name: &[u8]) -> io::Result<Arc<Destination>> {
        if !self.destinations.contains_key(name) {
            let destination =
                Destination { name: name.into(), address: self.endpoint.insert(name)?, unfinished: 0.into() };
            self.destinations.insert(name.into(), Arc::new(destination));
        }
        Ok(self.destinations[name].clone())
    }

    pub fn release(&mut self, destination: Arc<Destination>) {
        if Arc::strong_count(&destination) == 2 {
            self.destinations.remove(&destination.name);
            // Two spellings of a name may have one address.
            if self.destinations.values().all(|other| other.address != destination.address) {
                // SAFETY: no link and no send refers to it.
                unsafe { self.endpoint.remove(destination.address) };
            }
        }
    }

    /// Sends a datagram of `len` bytes, which `fill` writes. Gives false if that is to be tried again.
    pub fn send(&mut self, to: &Arc<Destination>, len: usize, fill: impl FnOnce(&mut [u8])) -> io::Result<bool> {
        assert!(len <= self.longest);
        let injects = len <= self.inject_size;
        if !injects && Arc::strong_count(to) > SENDS_PER_PEER {
            return Ok(false);
        }
        // The last buffer is kept for injects, which give it back at once.
        if !injects && self.free.len() == 1 && (self.buffers.len() == MAX_BUFFERS || self.grow().is_err()) {
            return Ok(false);
        }
        let number = self.free[self.free.len() - 1];
        let buffer = Buffer { len, ..self.buffers[number].0 };
        // SAFETY: the buffer is free, and at least this long.
        let bytes = unsafe { std::slice::from_raw_parts_mut(buffer.start, len) };
        fill(bytes);
        if injects {
            return self.endpoint.inject(bytes, to.address);
        }
        // SAFETY: the buffer outlasts the endpoint, and is not free again until the send has completed.
        let started = unsafe { self.endpoint.send(number, buffer, to.address) }?;
        if started {
            self.buffers[number].1 = Some(to.clone());
            to.unfinished.fetch_add(1, Relaxed);
            self.free.pop();
        }
        Ok(started)
    }

    /// Tells `each` of some of what has happened, and gives whether anything had.
    pub fn poll(&mut self, mut each: impl FnMut(Found<'_>)) -> io::Result<bool> {
        self.endpoint.complete(&mut self.completions)?;
        let found = !self.completions.is_empty();
        for index in 0..self.completions.len() {
            match self.completions[index] {
                Completion { number: None, outcome } => outcome.err().into_iter().for_each(|_| each(Found::Loss)),
                Completion { number: Some(number @ ..LOT), outcome } => {
                    self.unposted.push(number);
                    // A receive fails for a datagram that no link sends, or as its sender goes.
                    if let Some(len) = outcome.ok().filter(|&len| len <= self.bounds.datagram) {
                        // SAFETY: the provider has done with the buffer.
                        each(Found::Datagram(unsafe { std::slice::from_raw_parts(self.buffers[number].0.start, len) }));
                    }
                }
                Completion { number: Some(number), outcome } => {
                    let Some(destination) = self.buffers[number].1.take() else { continue };
                    destination.unfinished.fetch_sub(1, Relaxed);
                    self.free.push(number);
                    if let Err(code) = outcome {
                        each(Found::Failure(&destination, failure("send", code)));
                    }
                    self.release(destination);
                }
            }
        }
        self.completions.clear();
        self.post_receives().map(|()| found)
    }
}
