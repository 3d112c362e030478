//! The thread that sends on one flow: burst after burst, each to a random peer and followed by its receipt.

use std::collections::BTreeMap;
use std::thread;

use fastrand::Rng;
use stratos::{Error, Event, Events, Flow, Peer, Request, Result};

use crate::dice::Dice;
use crate::member::Member;
use crate::message::{self, Receipt, may_be_cancelled};
use crate::report::Count;

pub struct Sender<'a> {
    member: &'a Member,
    flow: Flow,
    events: Events,
    rng: Rng,
    /// The number of the next message to each linked peer.
    next: BTreeMap<Peer, u64>,
    /// Whether the member asks for no QoS in this round.
    plain: bool,
}

/// A send under way.
struct Pending {
    number: u64,
    len: usize,
    request: Request<Vec<u8>>,
}

impl<'a> Sender<'a> {
    pub fn new(member: &'a Member, flow: Flow, rng: Rng) -> Sender<'a> {
        Sender { member, flow, events: member.session.events(), rng, next: BTreeMap::new(), plain: true }
    }

    pub fn run_round(&mut self, plain: bool) {
        self.plain = plain;
        self.change_qos();
        while !self.member.is_stopping() {
            let peers = self.peers();
            let peer = self.rng.pick(&peers);
            excuse_departure(peer, self.burst(peer, false));
            if self.rng.one_in(8) {
                thread::sleep(self.rng.moment());
            }
        }
        for peer in self.peers() {
            excuse_departure(peer, self.burst(peer, true));
        }
    }

    fn peers(&mut self) -> Vec<Peer> {
        while let Some(event) = self.events.test().unwrap() {
            match event {
                Event::Joined { peer, .. } => assert_eq!(self.next.insert(peer, 0), None, "{peer} joined twice"),
                departure => drop(self.next.remove(&departure.peer())),
            }
        }
        self.next.keys().copied().collect()
    }

    fn change_qos(&mut self) {
        self.flow.set_qos(self.rng.qos(self.plain)).unwrap();
        self.member.count(Count::QosChanges, 1);
    }

    fn take_number(&mut self, peer: Peer) -> u64 {
        let next = self.next.get_mut(&peer).unwrap();
        *next += 1;
        *next - 1
    }

    fn burst(&mut self, peer: Peer, last: bool) -> Result<()> {
        // A visitor leaves its last burst for `close` to deliver.
        let unwatched = last && !self.member.is_resident();
        // A flood runs past a link's own credit.
        let flood = self.rng.one_in(16);
        let (mut receipt, mut pending) = (Receipt::default(), Vec::new());
        for _ in 0..self.rng.usize(..if flood { 1500 } else { 16 }) {
            let (number, len) = (self.take_number(peer), if flood { self.rng.magnitude(9) } else { self.rng.len() });
            receipt.bytes += len as u64;
            if let Some(mut request) = self.send(peer, number, len, !flood && !unwatched)?.filter(|_| !unwatched) {
                if may_be_cancelled(number) && self.rng.one_in(4) {
                    request.cancel();
                }
                pending.push(Pending { number, len, request });
            }
        }
        if self.rng.one_in(4) {
            self.change_qos();
        }
        self.cancel_some(&mut pending);
        for Pending { number, len, request } in pending {
            match request.wait().map_err(Error::from) {
                Ok((_, mut buffer)) => spoil(&mut buffer),
                Err(Error::Cancelled) if may_be_cancelled(number) => {
                    receipt.cancelled.push(number);
                    receipt.bytes -= len as u64;
                    self.member.count(Count::SendsCancelled, 1);
                }
                Err(error) => return Err(error),
            }
        }
        let number = self.take_number(peer);
        let request = self.flow.isend(peer, number, message::receipt(self.flow.label(), number, &receipt, last))?;
        if !unwatched {
            request.wait()?;
        }
        Ok(())
    }

    /// Sends in one of the ways that there are. Gives the request, if one is kept.
    fn send(&mut self, peer: Peer, number: u64, len: usize, may_block: bool) -> Result<Option<Request<Vec<u8>>>> {
        let mut bytes = message::data(self.flow.label(), number, len, self.rng.noise());
        let mut sender = stratos::Sender::from(&self.flow);
        if !self.plain && self.rng.one_in(10) {
            sender = sender.with_priority(self.rng.level());
        }
        if self.rng.one_in(20) {
            sender = sender.synchronous();
        }
        match self.rng.u32(..10) {
            0 | 1 if may_block => sender.send(peer, number, &bytes)?,
            2 if may_block => sender.send(peer, number, &bytes.split_at(self.rng.usize(..=len)))?,
            3 => return Ok(sender.isend(peer, number, bytes).map(|_dropped| None)?),
            _ => return Ok(Some(sender.isend(peer, number, bytes)?)),
        }
        spoil(&mut bytes);
        Ok(None)
    }

    /// Cancels sends that have had a while to get to any stage.
    fn cancel_some(&mut self, pending: &mut [Pending]) {
        for each in pending.iter_mut().filter(|each| may_be_cancelled(each.number)).take(8) {
            if self.rng.bool() && !each.request.wait_timeout(self.rng.moment()) {
                each.request.cancel();
            }
        }
    }
}

/// Changes a buffer that has been given back, so that a late read of it breaks the checksum.
fn spoil(buffer: &mut [u8]) {
    buffer.iter_mut().rev().step_by(4096).for_each(|byte| *byte = !*byte);
    std::hint::black_box(buffer);
}

/// The supervisor checks that the peer did go.
fn excuse_departure(peer: Peer, result: Result<()>) {
    match result {
        Ok(()) => {}
        Err(Error::PeerLeft { peer: gone, .. } | Error::PeerFailed { peer: gone, .. }) if gone == peer => {}
        Err(error) => panic!("a send to {peer} failed: {error}"),
    }
}
