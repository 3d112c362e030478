//! Frames in a lane's stream: two little-endian `u32`s give the lengths of the head and the payload, which follow.

use std::io;

use super::hub::Handle;
use super::state::{State, Track};
use crate::system::{hung_up, invalid};
use crate::{Frame, Lane, Receiver, Sender, Writer};

const PREFIX: usize = 8;

/// A new link has to take its handshake at once, so this much of a stream may wait for a later poll to leave.
const HANDSHAKE: u64 = 512;

/// The most payload copied in one call, for which other threads wait.
const MAX_COPY: usize = 64 * 1024;

pub(super) struct OfiSender {
    link: Handle,
    lane: Lane,
    /// The prefix and head of the frame being sent.
    head: Vec<u8>,
    /// Bytes of that frame which are in the outbox.
    written: usize,
}

impl OfiSender {
    pub fn new(link: Handle, lane: Lane) -> OfiSender {
        OfiSender { link, lane, head: Vec::new(), written: 0 }
    }
}

impl State {
    /// Why the link carries nothing more, if that is so.
    pub(super) fn cause(&self) -> Option<io::Error> {
        let cause = &self.ending.as_ref()?.cause;
        let anew = || io::Error::new(cause.kind(), cause.to_string());
        Some(cause.raw_os_error().map_or_else(anew, io::Error::from_raw_os_error))
    }

    fn is_over(&self) -> bool {
        self.ending.as_ref().is_some_and(|ending| ending.is_over)
    }

    /// What a read that finds too little gives.
    fn nothing<T>(&self, nothing: T) -> io::Result<T> {
        self.is_over().then(|| self.cause()).flatten().map_or(Ok(nothing), Err)
    }
}

impl Sender for OfiSender {
    fn reserve(&mut self, head: usize, payload: usize) -> Option<Writer<'_>> {
        self.head.resize(PREFIX + head, 0);
        self.written = 0;
        let mut writer = Writer::from(&mut self.head[..]);
        writer.put([head as u32, payload as u32].map(u32::to_le));
        Some(writer)
    }

    fn commit(&mut self, payload: &[u8]) -> io::Result<bool> {
        let OfiSender { link, lane, head, written } = self;
        let done = link.act(|state, shared| {
            let outbox = &mut state.tracks[*lane as usize].outbox;
            *written += outbox.put(head.get(*written..).unwrap_or_default());
            if let Some(sent) = written.checked_sub(head.len()) {
                *written += outbox.put(&payload[sent..]);
            }
            state.flush(*lane, &mut shared.ports[state.card][*lane as usize]);
            state.cause().map_or(Ok(()), Err)?;
            // A frame that is done needs no further call in order to arrive.
            let track = &mut state.tracks[*lane as usize];
            let may_wait = *lane == Lane::Express && track.outbox.end() <= HANDSHAKE;
            track.is_full = *written < head.len() + payload.len() || (track.is_stalled && !may_wait);
            Ok(!track.is_full)
        });
        done.unwrap_or_else(|| Err(hung_up()))
    }

    /// What the provider has taken may be lost with this process, and a peer that stands still acknowledges nothing.
    /// Its kernel does, so what it has not read goes again on the side channel.
    fn is_settled(&self) -> bool {
        let is_settled = |state: &mut State| {
            state.tracks.each_mut().map(Track::repeat)[self.lane as usize]
                && state.tracks[self.lane as usize].side.is_settled()
        };
        self.link.look(is_settled).unwrap_or(true)
    }
}

pub(super) struct OfiReceiver {
    link: Handle,
    lane: Lane,
    /// The prefix and head of the last frame.
    head: Vec<u8>,
}

impl OfiReceiver {
    pub fn new(link: Handle, lane: Lane) -> OfiReceiver {
        OfiReceiver { link, lane, head: Vec::new() }
    }
}

impl Receiver for OfiReceiver {
    fn head(&mut self) -> io::Result<Option<Frame<'_>>> {
        let (lane, bytes) = (self.lane, &mut self.head);
        let payload = self.link.read(lane, |state| {
            let (inbox, mut prefix) = (&mut state.tracks[lane as usize].inbox, [0_u32; 2]);
            if inbox.len() < PREFIX {
                return state.nothing(None);
            }
            inbox.peek(bytemuck::bytes_of_mut(&mut prefix));
            let [head, payload] = prefix.map(|len| u32::from_le(len) as usize);
            if head == 0 || head > lane.max_head() {
                return Err(invalid("a frame's head is empty or too long"));
            } else if inbox.len() < PREFIX + head {
                return state.nothing(None);
            }
            bytes.resize(PREFIX + head, 0);
            inbox.take(bytes);
            Ok(Some(payload))
        })?;
        Ok(payload.map(|payload| Frame { head: self.head[PREFIX..].into(), payload }))
    }

    fn payload(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.link.read(self.lane, |state| {
            let inbox = &mut state.tracks[self.lane as usize].inbox;
            let count = into.len().min(inbox.len()).min(MAX_COPY);
            inbox.take(&mut into[..count]);
            if count == 0 { state.nothing(0) } else { Ok(count) }
        })
    }

    fn holds_more(&self) -> bool {
        self.link.look(|state| state.tracks[self.lane as usize].inbox.len() > 0 || state.is_over()).unwrap_or(true)
    }

    fn has_unreported(&self) -> bool {
        let may_bring_more = |state: &mut State| match &state.ending {
            Some(ending) => !ending.is_over,
            None => state.awaits_datagram() || state.tracks.iter().any(|track| track.side.has_unread()),
        };
        self.link.look(may_bring_more).unwrap_or(false)
    }
}
