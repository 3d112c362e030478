//! What the driver holds for a link, and the datagrams that it sends and takes.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use super::bulk::Bulk;
use super::port::{Destination, Port};
use super::repair::Gap;
use super::side::Side;
use super::stall::Stall;
use super::stream::{Inbox, Outbox, widen};
use super::wire::{Bounds, Header, NARROW, Tally};
use crate::{Lane, Ready};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// The peer's hello has not come.
    Greeting,
    /// A datagram has yet to pass each way on each lane.
    Probing,
    Open,
}

/// One lane of a link.
pub(super) struct Track {
    pub outbox: Outbox,
    pub inbox: Inbox,
    pub side: Side,
    /// The peer's endpoint.
    pub name: Vec<u8>,
    pub destination: Option<Arc<Destination>>,
    pub owes_probe: bool,
    pub has_heard: bool,
    /// The port has refused a datagram, or has yet to finish a wide one.
    pub is_stalled: bool,
    has_sent_wide: bool,
    /// The engine waits to be told of room.
    pub is_full: bool,
    /// What the last repeat told of the inbox.
    pub told_aside: u64,
}

/// Why a link carries nothing more, and how far it has got with ending.
pub(super) struct Ending {
    pub cause: io::Error,
    /// When the last of its datagrams came, and how many polls have since found the card quiet.
    pub since: Instant,
    pub quiet_polls: u32,
    /// The lanes end with what they hold.
    pub is_over: bool,
}

pub(super) struct State {
    pub stage: Stage,
    pub has_dialled: bool,
    pub card: usize,
    /// The tokens of the datagrams that come, and of those that go.
    pub token: u64,
    pub their_token: u64,
    pub tracks: [Track; 2],
    pub bulk: Option<Box<Bulk>>,
    /// The name of the peer's endpoint for regions.
    pub their_bulk: Option<Vec<u8>>,
    /// Whether the provider cannot be slept on.
    pub has_bell: bool,
    /// The peer has yet to be told how far this end has sent.
    pub owes_bell: bool,
    pub gap: Gap,
    /// By lane: a datagram may have been lost, so the stream is to be repeated.
    pub repairs: [bool; 2],
    pub stalls: [Stall; 3],
    pub ending: Option<Ending>,
    /// What the engine has yet to be told.
    pub ready: Ready,
    /// It is on the list of those that every poll looks at.
    pub is_attended: bool,
}

impl Track {
    pub fn new(bounds: Bounds, side: Side) -> Track {
        Track {
            outbox: Outbox::new(bounds),
            inbox: Inbox::new(bounds),
            side,
            name: Vec::new(),
            destination: None,
            owes_probe: false,
            has_heard: false,
            is_stalled: false,
            has_sent_wide: false,
            is_full: false,
            told_aside: 0,
        }
    }

    fn fill(&self, token: u64, position: u64, datagram: &mut [u8]) {
        let (header, bytes) = datagram.split_at_mut(Header::LEN);
        header.copy_from_slice(&Header { token, offset: position as u32, read: self.inbox.read as u32 }.to_bytes());
        self.outbox.copy(position, bytes);
    }
}

impl State {
    /// A link that was dialled knows its card.
    pub fn new(token: u64, card: Option<usize>, has_bell: bool, tracks: [Track; 2]) -> State {
        State {
            stage: Stage::Greeting,
            has_dialled: card.is_some(),
            card: card.unwrap_or(0),
            token,
            their_token: 0,
            tracks,
            bulk: None,
            their_bulk: None,
            has_bell,
            owes_bell: false,
            gap: Gap::default(),
            repairs: [false; 2],
            stalls: Default::default(),
            ending: None,
            ready: Ready::default(),
            is_attended: false,
        }
    }

    /// Stops sending. The first cause is the one that is reported.
    #[cold]
    pub fn break_off(&mut self, cause: io::Error) {
        self.ending.get_or_insert_with(|| Ending { cause, since: Instant::now(), quiet_polls: 0, is_over: false });
    }

    /// Gives the port all that the lane has for it, or as much as it takes.
    pub fn flush(&mut self, lane: Lane, port: &mut Port) {
        let (track, mut has_sent) = (&mut self.tracks[lane as usize], false);
        track.is_stalled = false;
        while let (Some(to), None) = (&track.destination, &self.ending) {
            let position = track.outbox.sent;
            let count = ((track.outbox.end() - position) as usize).min(port.longest() - Header::LEN);
            if count == 0 && !track.owes_probe && !track.inbox.has_to_tell() {
                break;
            }
            match port.send(to, Header::LEN + count, |datagram| track.fill(self.their_token, position, datagram)) {
                Ok(true) => {}
                Err(error) if self.stage == Stage::Open => return self.break_off(error),
                // While the link opens, an earlier connection to the same peer may be ending.
                Ok(false) | Err(_) => {
                    track.is_stalled = true;
                    break;
                }
            }
            (track.outbox.sent, track.inbox.told) = (position + count as u64, track.inbox.read);
            has_sent |= !std::mem::take(&mut track.owes_probe);
            track.has_sent_wide |= Header::LEN + count > NARROW;
        }
        // A socket may well take only part of one, and the rest leaves only while this end polls.
        track.has_sent_wide &= track.destination.as_ref().is_some_and(|to| to.is_being_sent_to());
        track.is_stalled |= track.has_sent_wide;
        if has_sent {
            self.stalls[lane as usize].note_progress();
            self.owe_bell();
        }
    }

    /// Takes a datagram that has come over the fabric.
    pub fn handle_datagram(&mut self, lane: Lane, header: Header, bytes: &[u8]) {
        let track = &mut self.tracks[lane as usize];
        (track.has_heard, self.gap.drought[lane as usize]) = (true, None);
        let (offset, read) = (widen(header.offset, track.inbox.end()), widen(header.read, track.outbox.sent));
        if let Some(ending) = &mut self.ending {
            (ending.since, ending.quiet_polls) = (Instant::now(), 0);
        }
        self.handle_bytes(lane, Tally { offset, read }, bytes).unwrap_or_else(|error| self.break_off(error));
    }

    pub fn handle_bytes(&mut self, lane: Lane, tally: Tally, bytes: &[u8]) -> io::Result<()> {
        if self.ending.as_ref().is_some_and(|ending| ending.is_over) {
            return Ok(());
        }
        let track = &mut self.tracks[lane as usize];
        track.inbox.handle_bytes(tally.offset, bytes)?;
        self.ready = self.ready.with_read(lane, !bytes.is_empty());
        let has_room = track.outbox.handle_read(tally.read)?;
        self.ready = self.ready.with_write(lane, has_room && std::mem::take(&mut track.is_full));
        Ok(())
    }
}
