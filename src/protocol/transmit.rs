//! Building packets: asks the schedulers what goes next, and puts it through caps, pauses, windows and credits.

use stratos_drivers::Lane;
use stratos_strategies::Job;

use super::flows::Paced;
use super::link::{Control, Via, Work};
use super::rail::Way;
use super::requests::Stage;
use super::send::AFTER_REQUESTS;
use super::wire::{Announce, Eager, Record, flag};
use super::{Channel, Core, OutboundId, RequestId, Time};
use crate::data::Layout;
use crate::observe::Turn;

/// A step of fewer bytes takes too little time to count as a slice.
pub(crate) const SLICE_SIZED: usize = 4096;

/// While this many records wait for a peer's express lane, it gets no more credit, and its grants are served in frames.
/// Otherwise one that reads nothing could be owed records without end.
pub(super) const CONTROL_BACKLOG: usize = 1024;

/// What the core has put together for one frame.
#[derive(Default)]
pub(crate) struct Packet {
    pub head: Vec<u8>,
    pub slice: Option<PacketSlice>,
    /// It holds a request or a mark, whose answer the sender will wait for.
    pub needs_answer: bool,
    /// The requests that are done once the driver has the frame.
    pub(super) completes: Vec<RequestId>,
}

/// A packet's payload. Its buffer stays lent until the packet has been handed back to the core.
pub(crate) struct PacketSlice {
    pub layout: Layout,
    pub offset: usize,
    pub len: usize,
    /// `None` for a long eager message.
    pub(super) of: Option<OutboundId>,
}

/// What [`Core::poll_main`] found.
pub(crate) enum MainStep {
    Nothing,
    /// A packet for this link's main lane.
    Packet(Via),
    /// A copy between regions, which is now among the region operations.
    Copy,
}

/// A packet in the making.
pub(super) struct Filling<'a> {
    pub packet: &'a mut Packet,
    pub via: Via,
    pub lane: Lane,
    /// Read from the clock at first need.
    now: Option<Time>,
    /// The bytes to charge to the link.
    pub bytes: usize,
    /// How many of those are tight, and go in the packet.
    pub tight: usize,
    /// How many are loose, go in the packet, and are to be followed.
    pub loose: usize,
    pub copied: bool,
}

/// What came of serving a job.
pub(super) enum Served {
    /// It is in the packet, or it was set aside. Try the next.
    Next,
    /// The packet is as full as it will get.
    Stop,
}

impl Core {
    /// Lets go what rate caps held, and makes the grants that are due. Call it before polling for packets.
    ///
    /// Gives whether it let anything go.
    #[inline]
    pub fn advance(&mut self) -> bool {
        let mut released = false;
        if !self.flows.pacing.is_empty() {
            let mut freed = Vec::new();
            self.flows.release_due(self.now(), &mut freed);
            released = !freed.is_empty();
            freed.into_iter().for_each(|job| self.resume(job));
        }
        for rail in 0..self.rails.len() {
            if !self.rails[rail].receivers.is_empty() {
                self.grant_on(rail);
            }
        }
        released
    }

    /// The number of lanes that [`Core::poll_express`] has yet to look at.
    #[inline]
    pub fn express_backlog(&self) -> usize {
        self.attention.len()
    }

    /// Fills `packet` with control and urgent small messages for one lane, which is busy until `handle_sent`.
    pub fn poll_express(&mut self, packet: &mut Packet) -> Option<(Via, Lane)> {
        while let Some((via, lane)) = self.attention.pop_front() {
            let state = &mut self.peers[via.peer as usize];
            let link = &mut state.links[via.link];
            link.listed[lane as usize] = false;
            if link.rail.is_none() || state.mute || link.busy[lane as usize] {
                continue;
            }
            self.add_control(packet, via, lane);
            if lane == Lane::Express {
                self.fill_express(&mut Filling::new(packet, via, lane));
            }
            // A stream's next job may be on another lane.
            self.refresh_links(via.peer);
            if !packet.head.is_empty() {
                self.take_lane(via, lane);
                return Some((via, lane));
            }
            self.complete_flushed(packet);
        }
        None
    }

    /// A stream of urgent messages meets the main lanes' traffic in no scheduler, so it takes its turns by a pause.
    fn fill_express(&mut self, filling: &mut Filling<'_>) {
        self.fill(filling, true);
        let link = &self.peers[filling.via];
        if let Some(job) = link.queues[Lane::Express as usize].foremost() {
            let (rail, now) = (link.rail(), self.now());
            self.rails[rail].pause_for_backlog(filling.via.peer, job.class, filling.bytes, now);
        }
    }

    fn add_control(&mut self, packet: &mut Packet, via: Via, lane: Lane) {
        let state = &mut self.peers[via.peer as usize];
        let link = &mut state.links[via.link];
        let had_backlog = link.control[lane as usize].len() >= CONTROL_BACKLOG;
        while packet.head.len() + Record::MAX_LEN <= lane.max_head() {
            match link.control[lane as usize].pop_front() {
                Some(Control::Record(record)) => record.write(&mut packet.head),
                Some(Control::Announce) => {
                    state.announce_due = false;
                    let mut announce = Announce::from(self.flows.ceiling());
                    announce.flags |= flag(Announce::OUTRANKED, state.outranked[Way::In as usize]);
                    Record::from(announce).write(&mut packet.head);
                }
                Some(Control::Ping) => link.gauge.write_ping((self.clock)(), &mut packet.head),
                Some(Control::Pong) => {
                    Record::from(link.run.pong.take().expect("a ping waits for it")).write(&mut packet.head);
                }
                Some(Control::Complete(request)) => packet.completes.push(request),
                None => break,
            }
        }
        if had_backlog {
            Lane::BOTH.into_iter().for_each(|lane| self.check_credit(via.peer, lane));
        }
    }

    /// Takes one step on a main lane, the rails in rotation. Unless `slices`, it stops short of any granted payload.
    pub fn poll_main(&mut self, packet: &mut Packet, slices: bool) -> MainStep {
        for _ in 0..self.rails.len() {
            let rail = self.next_rail;
            self.next_rail = if rail + 1 < self.rails.len() { rail + 1 } else { 0 };
            match self.poll_rail(rail, packet, slices) {
                MainStep::Nothing => {}
                found => return found,
            }
        }
        MainStep::Nothing
    }

    fn poll_rail(&mut self, rail: usize, packet: &mut Packet, slices: bool) -> MainStep {
        while let Some((via, job)) = self.rails[rail].senders.pick() {
            self.rails[rail].retry_at[Way::Out as usize] = None;
            let mut filling = Filling::new(packet, via, Lane::Main);
            let link = &mut self.peers[via];
            // A link stays in the rail's scheduler while its packet is written, which keeps its account. It is set
            // aside only if the lane is still busy at its next turn.
            link.parked = link.busy[Lane::Main as usize];
            if !link.parked {
                self.fill(&mut filling, slices);
            }
            self.mark(&mut filling);
            let Filling { bytes, copied, .. } = filling;
            let found = copied || !packet.head.is_empty();
            if found {
                self.rails[rail].senders.charge(&job, bytes);
                self.take_lane(via, Lane::Main);
            }
            let before = self.peers[via].placed;
            self.refresh_links(via.peer);
            if found {
                return if copied { MainStep::Copy } else { MainStep::Packet(via) };
            } else if self.peers[via].placed == before {
                break;
            }
        }
        MainStep::Nothing
    }

    /// Adds jobs from one lane's queue while they fit, and delay nothing more urgent.
    fn fill(&mut self, filling: &mut Filling<'_>, slices: bool) {
        let mut first = None;
        while let Some((work, job)) = self.peers[filling.via].queues[filling.lane as usize].pick() {
            if first.is_some_and(|first| job.class.urgency < first) {
                break;
            }
            let served = match work {
                Work::Envelopes(stream) => self.serve_envelope(filling, stream, &job),
                Work::Payload(id) if slices && filling.packet.head.is_empty() => self.serve_payload(filling, id, &job),
                Work::Payload(_) => Served::Stop,
            };
            if let Served::Stop = served {
                break;
            } else if filling.bytes > 0 {
                first.get_or_insert(job.class.urgency);
            }
        }
    }

    pub(super) fn time_of(&self, filling: &mut Filling<'_>) -> Time {
        *filling.now.get_or_insert_with(|| self.now())
    }

    fn serve_envelope(&mut self, filling: &mut Filling<'_>, index: u32, job: &Job) -> Served {
        let (Via { peer, link }, lane) = (filling.via, filling.lane);
        let state = &self.peers[peer as usize];
        let (&send, class) = state.streams[index as usize].head().expect("a stream with a job has a head");
        let route = state.route_of(&self.flows, index, &send, &class);
        // A job that was placed as a request has gone ahead of older bytes, so it must stay one.
        let long = self.long_route(peer, &send, &class, route).filter(|_| job.order & AFTER_REQUESTS != 0);
        let (route, long) = (long.unwrap_or(route), long.is_some());
        let (allowance, label) = (&state.allowances[lane as usize], self.flows[send.flow].label);
        let eager = long || (route.eager && allowance.covers(send.len));
        let tight = lane == Lane::Main && state.is_tight(self.flows.ceiling(), label, class.standing());
        let bytes = if eager { Eager::OVERHEAD + send.len } else { Record::MAX_LEN };
        let (request, rail) = (send.request.expect("a stream's head is not cancelled"), state.links[link].rail());
        let room = if tight { self.rails[rail].slice(Way::Out, true, false) } else { usize::MAX };

        if (route.link, route.lane) != (link, lane) {
            // A ceiling, the credit or the quickest link has changed since the job was placed.
        } else if allowance.envelopes == 0 || (route.eager && !eager && !allowance.dry) {
            let state = &mut self.peers[peer as usize];
            state.streams[index as usize].lacks_credit = Some(lane);
            state.lacking[lane as usize].push(index);
            self.note_needed(peer);
            self.observe(request, |_| Turn::Stalled);
        } else if !filling.fits(bytes, if long { 0 } else { room }) {
            return Served::Stop;
        } else if eager && self.is_paced(filling, send.flow, job, Paced::Envelopes(peer, index)) {
            self.peers[peer as usize].streams[index as usize].paced = true;
        } else if tight && !self.admits(filling, job, bytes) {
            return Served::Stop;
        } else {
            let state = &mut self.peers[peer as usize];
            let stream = &mut state.streams[index as usize];
            let seq = stream.take_seq();
            stream.pop();
            if lane == Lane::Main {
                stream.note_packet(&state.links[link], link);
            }
            state.allowances[lane as usize].spend(if eager { send.len } else { 0 });
            state.links[link].queues[lane as usize].charge(job, bytes);
            filling.bytes += bytes;
            filling.tight += if tight { bytes } else { 0 };
            if eager {
                state.sends -= 1;
                let add = if long { Core::add_long_eager } else { Core::add_eager };
                add(self, filling.packet, request, send.channel, label, seq);
                if let Some(now) = filling.now {
                    self.flows[send.flow].pace(Way::Out, send.len, now);
                }
            } else {
                self.add_request(filling, request, &send, seq);
            }
            self.observe(request, |_| if eager { Turn::Packed { rail } } else { Turn::Requested });
        }
        self.refresh_stream(peer, index);
        if filling.packet.slice.is_some() { Served::Stop } else { Served::Next }
    }

    /// Whether a flow's cap holds back a job. If so it will be resumed.
    pub(super) fn is_paced(&mut self, filling: &mut Filling<'_>, flow: super::FlowId, job: &Job, what: Paced) -> bool {
        if self.flows[flow].pacers[Way::Out as usize].is_none() {
            return false;
        }
        let now = self.time_of(filling);
        self.flows.hold_back(flow, Way::Out, job, what, now)
    }

    pub(super) fn add_eager(&mut self, packet: &mut Packet, id: RequestId, channel: Channel, label: u32, seq: u32) {
        let (request, head) = (self.requests.get(id), &mut packet.head);
        let len = request.layout.len();
        head.push(channel as u8);
        head.extend_from_slice(bytemuck::bytes_of(&Eager {
            flow: label,
            seq,
            tag: request.status.tag,
            len: len as u16,
        }));
        for (start, len) in request.layout.pieces(0, len) {
            // SAFETY: the request is not done, so its buffer is still lent.
            head.extend_from_slice(unsafe { std::slice::from_raw_parts(start, len) });
        }
        request.stage = Stage::Flushing;
        packet.completes.push(id);
    }

    /// The driver has the whole of a packet. Leaves the packet empty.
    pub fn handle_sent(&mut self, via: Via, lane: Lane, packet: &mut Packet) {
        packet.head.clear();
        packet.needs_answer = false;
        self.complete_flushed(packet);
        if let Some(PacketSlice { of: Some(id), len, .. }) = packet.slice.take() {
            self.handle_moved(id, len);
        }
        self.free_lane(via, lane);
    }

    fn complete_flushed(&mut self, packet: &mut Packet) {
        for request in packet.completes.drain(..) {
            self.complete(request);
        }
    }

    pub(super) fn take_lane(&mut self, via: Via, lane: Lane) {
        self.peers[via].busy[lane as usize] = true;
        self.busy_lanes += 1;
    }

    pub(super) fn free_lane(&mut self, via: Via, lane: Lane) {
        self.busy_lanes -= 1;
        let link = &mut self.peers[via];
        link.busy[lane as usize] = false;
        if lane == Lane::Main {
            link.parked = false;
            link.main_packets += 1;
        }
        self.refresh_links(via.peer);
    }
}

impl<'a> Filling<'a> {
    fn new(packet: &'a mut Packet, via: Via, lane: Lane) -> Filling<'a> {
        Filling { packet, via, lane, now: None, bytes: 0, tight: 0, loose: 0, copied: false }
    }

    /// Whether a record of `bytes` fits, with a mark after it. The first always does; others must stay within `room`.
    fn fits(&self, bytes: usize, room: usize) -> bool {
        let len = self.packet.head.len();
        len == 0 || len + bytes <= room.min(self.lane.max_head() - Record::MAX_LEN)
    }
}
