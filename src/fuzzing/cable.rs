//! A driver whose links are queues in memory, so that whoever holds the far end says what arrives, and when.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use slab::Slab;
use stratos_drivers::{
    Driver, Effort, Events, Frame, Lane, Link, LinkEvent, LinkId, Profile, Reader, Ready, Receiver, Sender, Writer,
};

use super::card::{Card, CardRegions};

/// What a payload is made of, if its sender gave only a length.
pub const FILLING: u8 = 0x11;

#[derive(Default)]
struct Packet {
    head: Vec<u8>,
    payload: Vec<u8>,
    len: usize,
}

/// One lane, in one direction.
#[derive(Default)]
pub struct Pipe {
    packets: VecDeque<Packet>,
    /// What is left of the payload that is being read.
    unread: usize,
    /// This many bytes at the end of a payload have not come.
    pub withheld: usize,
    pub is_full: bool,
    awaits_room: bool,
    /// Writes fail, and so does the read after the last packet.
    pub ended: Option<ErrorKind>,
    end_was_read: bool,
}

/// One end of a link.
#[derive(Clone)]
pub struct End {
    /// By the side that sends, then by lane.
    pipes: Arc<Mutex<[[Pipe; 2]; 2]>>,
    side: usize,
    /// The regions of the session at the near end, if it has any.
    pub card: Option<Arc<Mutex<Card>>>,
}

impl End {
    pub fn new(has_regions: bool) -> End {
        End { pipes: Arc::default(), side: 0, card: has_regions.then(Arc::default) }
    }

    pub fn other(&self) -> End {
        End { side: 1 - self.side, ..self.clone() }
    }

    pub fn outgoing(&self, lane: Lane) -> MappedMutexGuard<'_, Pipe> {
        MutexGuard::map(self.pipes.lock(), |pipes| &mut pipes[self.side][lane as usize])
    }

    pub fn incoming(&self, lane: Lane) -> MappedMutexGuard<'_, Pipe> {
        MutexGuard::map(self.pipes.lock(), |pipes| &mut pipes[1 - self.side][lane as usize])
    }

    pub fn send(&self, lane: Lane, head: &[u8], payload: usize) {
        let mut pipe = self.outgoing(lane);
        if pipe.ended.is_none() {
            pipe.packets.push_back(Packet { head: head.to_vec(), payload: Vec::new(), len: payload });
        }
    }

    /// The head of the next frame.
    pub fn take(&self, lane: Lane) -> Option<Vec<u8>> {
        self.incoming(lane).packets.pop_front().map(|packet| packet.head)
    }

    pub fn hang_up(&self) {
        for lane in Lane::BOTH {
            self.outgoing(lane).ended.get_or_insert(ErrorKind::UnexpectedEof);
        }
    }

    /// Whether the other end has closed the link.
    pub fn is_cut(&self) -> bool {
        self.incoming(Lane::Express).ended == Some(ErrorKind::UnexpectedEof)
    }

    fn report(&self) -> Ready {
        let copied = self.card.as_ref().is_some_and(|card| std::mem::take(&mut card.lock().has_news));
        let (mut pipes, mut ready) = (self.pipes.lock(), Ready::default().with_write(Lane::Main, copied));
        for lane in Lane::BOTH {
            let from = &pipes[1 - self.side][lane as usize];
            let has_bytes = if from.unread > 0 { from.unread > from.withheld } else { !from.packets.is_empty() };
            ready = ready.with_read(lane, (has_bytes || from.ended.is_some()) && !from.end_was_read);
            let to = &mut pipes[self.side][lane as usize];
            ready = ready.with_write(lane, !to.is_full && std::mem::take(&mut to.awaits_room));
        }
        ready
    }
}

/// A session's driver. Clones are handles to the same one.
#[derive(Clone)]
pub struct Port {
    profile: Profile,
    links: Arc<Mutex<Links>>,
}

#[derive(Default)]
struct Links {
    ends: Slab<End>,
    opened: Vec<LinkId>,
    next_dial: Option<End>,
}

impl Port {
    pub fn new(profile: Profile) -> Port {
        Port { profile, links: Arc::default() }
    }

    /// Gives the session a link, as if it had been dialled.
    pub fn plug(&self, end: End) -> LinkId {
        let mut links = self.links.lock();
        let id = links.ends.insert(end);
        links.opened.push(id);
        id
    }

    /// Sets the link that the session's next dial gets.
    pub fn answer_with(&self, end: End) {
        self.links.lock().next_dial = Some(end);
    }

    /// The number of links that have not been closed.
    pub fn links(&self) -> usize {
        self.links.lock().ends.len()
    }

    fn link(&self, end: &End) -> Box<Link> {
        let (inline, packet) = (self.profile.inline, Packet::default);
        let part = |lane| Box::new(LaneEnd { end: end.clone(), lane, inline, packet: packet() });
        Box::new(Link {
            profile: self.profile.clone(),
            senders: Lane::BOTH.map(|lane| part(lane) as _),
            receivers: Lane::BOTH.map(|lane| part(lane) as _),
            regions: end.card.clone().map(|card| Box::new(CardRegions(card)) as _),
        })
    }
}

impl Driver for Port {
    fn name(&self) -> &'static str {
        "cable"
    }

    fn address(&self) -> String {
        String::new()
    }

    fn routes(&self, _address: &str) -> Vec<String> {
        vec![String::new()]
    }

    fn dial(&mut self, _route: &str) -> io::Result<LinkId> {
        let end = self.links.lock().next_dial.take().ok_or(ErrorKind::ConnectionRefused)?;
        Ok(self.plug(end))
    }

    fn poll(&mut self, _effort: Effort, events: &mut Events) {
        let Links { ends, opened, .. } = &mut *self.links.lock();
        events.links.extend(opened.drain(..).map(|id| LinkEvent::Opened(id, self.link(&ends[id]))));
        events.ready.extend(ends.iter().map(|(id, end)| (id, end.report())).filter(|(_, ready)| !ready.is_empty()));
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    fn close(&mut self, id: LinkId) -> bool {
        let mut links = self.links.lock();
        if links.ends[id].card.as_ref().is_some_and(|card| !card.lock().close()) {
            return false;
        }
        links.opened.retain(|&opened| opened != id);
        let end = links.ends.remove(id);
        Lane::BOTH.into_iter().for_each(|lane| end.outgoing(lane).ended = Some(ErrorKind::UnexpectedEof));
        true
    }
}

/// The sending or the receiving end of a lane, with its present packet.
struct LaneEnd {
    end: End,
    lane: Lane,
    inline: bool,
    packet: Packet,
}

impl LaneEnd {
    fn has_room(&self) -> bool {
        let mut pipe = self.end.outgoing(self.lane);
        pipe.awaits_room = pipe.is_full;
        !pipe.is_full
    }
}

/// A full lane shows at `reserve` if it is inline, as a ring's does, and otherwise at `commit`, as a socket's does.
impl Sender for LaneEnd {
    fn reserve(&mut self, head: usize, payload: usize) -> Option<Writer<'_>> {
        let total = if self.lane == Lane::Express { head + payload } else { head };
        assert!(head > 0 && total <= self.lane.max_head(), "a frame is too long for its lane");
        if self.inline && !self.has_room() {
            return None;
        }
        self.packet = Packet { head: vec![0; head], payload: Vec::new(), len: payload };
        Some(self.packet.head.as_mut_slice().into())
    }

    fn commit(&mut self, payload: &[u8]) -> io::Result<bool> {
        assert_eq!(payload.len(), self.packet.len);
        if !self.has_room() {
            return Ok(false);
        }
        let (mut pipe, packet) = (self.end.outgoing(self.lane), std::mem::take(&mut self.packet));
        match pipe.ended {
            Some(kind) if !self.inline => return Err(kind.into()),
            _ => pipe.packets.push_back(Packet { payload: payload.to_vec(), ..packet }),
        }
        Ok(true)
    }
}

impl Pipe {
    fn nothing<T: Default>(&mut self) -> io::Result<T> {
        self.end_was_read = self.ended.is_some();
        self.ended.map_or(Ok(T::default()), |kind| Err(kind.into()))
    }
}

impl Receiver for LaneEnd {
    fn head(&mut self) -> io::Result<Option<Frame<'_>>> {
        let mut pipe = self.end.incoming(self.lane);
        assert_eq!(pipe.unread, 0, "a payload was not read to its end");
        let Some(packet) = pipe.packets.pop_front() else { return pipe.nothing() };
        (pipe.unread, self.packet) = (packet.len, packet);
        Ok(Some(Frame { head: self.packet.head[..].into(), payload: self.packet.len }))
    }

    fn payload(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let mut pipe = self.end.incoming(self.lane);
        assert!(into.len() <= pipe.unread, "a read goes past its payload");
        let count = into.len().min(pipe.unread.saturating_sub(pipe.withheld));
        match &self.packet.payload[..] {
            _ if count == 0 => return pipe.nothing(),
            [] => into[..count].fill(FILLING),
            bytes => into[..count].copy_from_slice(&bytes[bytes.len() - pipe.unread..][..count]),
        }
        pipe.unread -= count;
        Ok(count)
    }

    fn peek(&mut self) -> Option<Reader<'_>> {
        let pipe = self.end.incoming(self.lane);
        let plain = pipe.packets.front().filter(|packet| packet.len == 0 && pipe.unread == 0);
        // If the last lane said so too, the caller would spin.
        if pipe.packets.is_empty() && self.lane == Lane::Express {
            return None;
        }
        self.packet.head = plain.map_or(Vec::new(), |packet| packet.head.clone());
        Some(self.packet.head[..].into())
    }

    fn skip(&mut self) {
        self.end.take(self.lane);
    }
}
