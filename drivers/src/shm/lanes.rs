//! The lanes of a shared-memory link, and the state that they share with the driver.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

use rustix::net::SendFlags;

use super::bell::Bell;
use super::ring::{Consumer, Producer, Ring};
use super::segment::Segment;
use super::sync::fence;
use crate::fork::Private;
use crate::system::hung_up;
use crate::{Frame, Lane, Link, Reader, Ready, Receiver, Regions, Sender, ShortHead, Writer};

const NOT_FULL: u64 = u64::MAX;

/// Lets the driver tell whether a link is ready while its lanes are in other hands.
pub(crate) struct Watch {
    incoming: [Ring; 2],
    outgoing: [Ring; 2],
    /// Each consumer's position.
    read_at: [AtomicU64; 2],
    /// For each producer that found its ring full, the consumer's index at the time.
    full_at: [AtomicU64; 2],
    pub hung_up: AtomicBool,
    /// `None` on a link to oneself.
    pub(super) peer: Option<Remote>,
}

/// The means to wake the process at the other end.
pub(super) struct Remote {
    pub segment: Segment,
    pub bell: Bell,
    pub socket: Private<OwnedFd>,
}

impl Watch {
    pub fn new(incoming: [Ring; 2], outgoing: [Ring; 2]) -> Watch {
        Watch {
            incoming,
            outgoing,
            read_at: [0, 0].map(AtomicU64::new),
            full_at: [NOT_FULL; 2].map(AtomicU64::new),
            hung_up: AtomicBool::new(false),
            peer: None,
        }
    }

    /// Makes the link. Call it once.
    pub fn link(self: &Arc<Self>, regions: Option<Box<dyn Regions>>) -> Link {
        let sender = |lane: usize| -> Box<dyn Sender> {
            Box::new(RingSender { producer: Producer::new(self.outgoing[lane].clone()), watch: self.clone(), lane })
        };
        let receiver = |lane: usize| -> Box<dyn Receiver> {
            Box::new(RingReceiver { consumer: Consumer::new(self.incoming[lane].clone()), watch: self.clone(), lane })
        };
        Link { profile: super::PROFILE, senders: [0, 1].map(sender), receivers: [0, 1].map(receiver), regions }
    }

    #[inline]
    pub fn ready(&self) -> Ready {
        Lane::BOTH.into_iter().fold(Ready::default(), |ready, lane| {
            let i = lane as usize;
            let full_at = self.full_at[i].load(Relaxed);
            ready
                .with_read(lane, self.incoming[i].has_record(self.read_at[i].load(Relaxed)))
                .with_write(lane, full_at != NOT_FULL && self.outgoing[i].consumed().load(Relaxed) != full_at)
        })
    }

    /// Like `ready`, but tells of new room only once.
    #[inline]
    pub fn report(&self) -> Ready {
        let ready = self.ready();
        for lane in Lane::BOTH.into_iter().filter(|&lane| ready.can_write(lane)) {
            self.full_at[lane as usize].store(NOT_FULL, Relaxed);
        }
        ready
    }

    /// Tells the peer, if it asked to be told, that there is a new record or new room.
    #[inline]
    fn notify(&self) {
        let Some(peer) = &self.peer else { return };
        // Pairs with the fence after arming: see `bell`.
        fence(SeqCst);
        if peer.segment.theirs().armed.0.load(Relaxed) != 0 {
            peer.ring();
        }
    }
}

impl Remote {
    #[cold]
    fn ring(&self) {
        let post = self.segment.theirs();
        post.armed.0.store(0, SeqCst);
        if self.bell.ring(post.bell_bit.load(Relaxed)) {
            self.wake();
        }
    }

    pub fn rouse(&self) {
        // Pairs with the fence after arming: see `bell`.
        fence(SeqCst);
        if self.bell.rouse() {
            self.wake();
        }
    }

    fn wake(&self) {
        // A full socket wakes the peer as well as one more byte would, and a dead peer is noticed by reading.
        let _ = rustix::net::send(&self.socket, &[0], SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
    }
}

struct RingSender {
    producer: Producer,
    watch: Arc<Watch>,
    lane: usize,
}

impl RingSender {
    /// Notes whether the ring was full, and tells the peer. Gives whether the frame went in.
    #[inline(always)]
    fn report(&self, room: Result<(), u64>) -> bool {
        self.watch.full_at[self.lane & 1].store(room.err().unwrap_or(NOT_FULL), Relaxed);
        self.watch.notify();
        room.is_ok()
    }
}

impl Sender for RingSender {
    fn reserve(&mut self, head: usize, payload: usize) -> Option<Writer<'_>> {
        let room = self.producer.reserve(head, payload);
        self.watch.full_at[self.lane & 1].store(*room.as_ref().err().unwrap_or(&NOT_FULL), Relaxed);
        room.ok()
    }

    fn commit(&mut self, payload: &[u8]) -> io::Result<bool> {
        let room = self.producer.commit(payload);
        Ok(self.report(room))
    }

    fn inject(&mut self, head: &ShortHead, len: usize) -> bool {
        let room = self.producer.inject(head, len);
        self.report(room)
    }

    fn inject_parts(&mut self, front: &[u8], rest: &[u8]) -> bool {
        let room = self.producer.inject_parts(front, rest);
        self.report(room)
    }
}

struct RingReceiver {
    consumer: Consumer,
    watch: Arc<Watch>,
    lane: usize,
}

impl RingReceiver {
    #[inline]
    fn release(&mut self) {
        if self.consumer.release() {
            self.watch.notify();
        }
    }
}

impl Receiver for RingReceiver {
    fn head(&mut self) -> io::Result<Option<Frame<'_>>> {
        self.release();
        // Read first: whatever the peer wrote before it went is then in view. Pairs with the driver's release.
        let gone = self.watch.hung_up.load(Acquire);
        let record = self.consumer.advance()?;
        self.watch.read_at[self.lane & 1].store(self.consumer.position(), Relaxed);
        match record {
            Some(record) => Ok(Some(self.consumer.frame(record))),
            None if gone => Err(hung_up()),
            None => Ok(None),
        }
    }

    fn payload(&mut self, into: &mut [u8]) -> io::Result<usize> {
        // Read first, as for a head.
        let gone = self.watch.hung_up.load(Acquire);
        let count = self.consumer.read_payload(into)?;
        self.watch.read_at[self.lane & 1].store(self.consumer.position(), Relaxed);
        self.release();
        if count == 0 && gone { Err(hung_up()) } else { Ok(count) }
    }

    fn holds_more(&self) -> bool {
        self.watch.incoming[self.lane & 1].has_record(self.consumer.position())
    }

    fn peek(&mut self) -> Option<Reader<'_>> {
        self.consumer.peek()
    }

    fn skip(&mut self) {
        self.consumer.skip();
        self.watch.read_at[self.lane & 1].store(self.consumer.position(), Relaxed);
        self.release();
    }
}
