//! Cutting a granted payload into slices, on whichever links it may take.

use std::ops::Range;

use stratos_drivers::{Lane, RegionKey};
use stratos_strategies::{Job, SMALL_MESSAGE};

use super::flows::Paced;
use super::link::{MAX_LINKS, Via, Work};
use super::outbound::{Outbound, wire_id};
use super::rail::Way;
use super::regions::Followed;
use super::send::AFTER_REQUESTS;
use super::transmit::{Filling, PacketSlice, Served};
use super::wire::{Record, Slice};
use super::{Core, OutboundId};
use crate::observe::Turn;

/// A segment this long is sent from where it lies. Shorter ones are packed together first.
pub(crate) const LONG_SEGMENT: usize = 4096;

/// The most that is packed for one slice, so that the copy is still in cache when it is sent.
pub(crate) const PACKED_SLICE: usize = 32 * 1024;

impl Outbound {
    /// The granted bytes from which the next slice is cut.
    fn next_bytes(&self) -> Range<usize> {
        self.refused.last().cloned().unwrap_or(self.started..self.granted)
    }

    fn take_bytes(&mut self, len: usize) {
        *self.refused.last_mut().map_or(&mut self.started, |refused| &mut refused.start) += len;
        self.refused.pop_if(|refused| refused.start == refused.end);
    }
}

impl Core {
    /// Brings a payload's jobs up to date: it has one on each link that it may take.
    pub(super) fn refresh_outbound(&mut self, id: OutboundId) {
        let outbound = &self.outbound[id];
        let (peer, class, ready) = (outbound.via.peer, outbound.class(), outbound.next_bytes().len());
        let express = class.is_urgent() && outbound.layout.len() <= SMALL_MESSAGE;
        let links = &self.peers[peer as usize].links;
        let mut steps = [0; MAX_LINKS];
        for link in links.numbers().filter(|_| ready > 0 && !outbound.paced) {
            if outbound.is_offered(links, link) {
                steps[usize::from(link)] = ready.min(self.slice_of(outbound, link).0) as u32;
            }
        }
        let (account, order) = (self.flows[outbound.flow].label.into(), outbound.order | AFTER_REQUESTS);
        let on = |link: u8| {
            let job = Job { class, account, order, step: steps[usize::from(link)] };
            (job.step > 0).then_some((if express { Lane::Express } else { Lane::Main }, job))
        };
        self.outbound[id].placement.update(&mut self.peers[peer as usize].links, Work::Payload(id), on);
        self.count_unassigned(id);
    }

    /// The size of a payload's slices on a link now, and whether they are tight.
    fn slice_of(&self, outbound: &Outbound, link: u8) -> (usize, bool) {
        let via = Via { link, ..outbound.via };
        if self.outbound_is_tight(outbound) {
            return (self.rails[self.peers[via].rail()].windows[Way::Out as usize].slice(), true);
        }
        (self.loose_slice(via, self.key_on(outbound, link).is_some()), false)
    }

    /// The receiver's region, if slices can be pushed to it on that link.
    fn key_on(&self, outbound: &Outbound, link: u8) -> Option<RegionKey> {
        outbound.keys[usize::from(link)].filter(|_| self.peers[Via { link, ..outbound.via }].has_regions)
    }

    /// Puts a slice in an empty packet, or starts to push one.
    pub(super) fn serve_payload(&mut self, filling: &mut Filling<'_>, id: OutboundId, job: &Job) -> Served {
        let (via, outbound) = (filling.via, &self.outbound[id]);
        let (flow, bytes, (slice, tight)) = (outbound.flow, outbound.next_bytes(), self.slice_of(outbound, via.link));
        let spread = filling.lane == Lane::Main && self.peers[via.peer as usize].links.are_several();
        let part = if spread { self.part_for(via, id, job, slice, self.time_of(filling)) } else { Some(slice) };
        let Some(most) = part.map(|part| part.min(bytes.len())) else {
            self.decline(via, id);
            return Served::Next;
        };
        let (offset, tight) = (bytes.start, tight && filling.lane == Lane::Main);
        let len = match outbound.layout.pieces(offset, most).next() {
            Some((_, piece)) if piece >= LONG_SEGMENT => piece,
            _ => most.min(PACKED_SLICE),
        };
        if self.is_paced(filling, flow, job, Paced::Outbound(id)) {
            self.outbound[id].paced = true;
            self.refresh_outbound(id);
            return Served::Next;
        }
        // A driver may take any number of copies, so nothing else would keep them in the schedulers.
        let key = self.key_on(&self.outbound[id], via.link);
        let loose = !tight && (spread || key.is_some());
        if tight && !self.admits(filling, job, len) {
            return Served::Stop;
        } else if loose && !self.has_room_for_loose(via, slice) {
            self.peers[via].parked = true;
            return Served::Stop;
        }
        if self.flows[flow].pacers[Way::Out as usize].is_some() {
            let now = self.time_of(filling);
            self.flows[flow].pace(Way::Out, len, now);
        }
        let followed = Followed { tight: if tight { len } else { 0 }, loose: if loose { len } else { 0 } };
        if spread && self.peers[via].loose == 0 && (loose || self.bytes_ahead(via) == 0) {
            self.peers[via].leaving_since = self.time_of(filling);
        }
        let link = &mut self.peers[via];
        link.queues[filling.lane as usize].charge(job, len);
        link.loose += followed.loose;
        filling.bytes += len;
        self.outbound[id].take_bytes(len);
        self.observe(self.outbound[id].request, |core| Turn::Sliced {
            rail: core.peers[via].rail(),
            len,
            is_last: core.outbound[id].left() == 0,
        });
        if let Some(key) = key {
            filling.copied = true;
            self.push_slice(via, id, key, offset..offset + len, followed);
        } else {
            (filling.tight, filling.loose) = (filling.tight + followed.tight, followed.loose);
            Record::from(Slice { id: wire_id(id), offset: offset as u64 }).write(&mut filling.packet.head);
            let layout = self.outbound[id].layout.clone();
            filling.packet.slice = Some(PacketSlice { layout, offset, len, of: Some(id) });
        }
        self.refresh_outbound(id);
        Served::Stop
    }
}
