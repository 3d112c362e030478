//! The end of a link, clean or not, and of the session.

use rustc_hash::FxHashMap;
use stratos_drivers::Lane;

use super::ceiling::Ceiling;
use super::inbound::Wait;
use super::peer::{Control, PeerState};
use super::receive::Body;
use super::requests::Stage;
use super::wire::{Goodbye, Record};
use super::{Core, Packet, PeerId, RequestId};
use crate::{Error, Event};

impl Core {
    /// Takes no new work from here on: receives are failed and unexpected messages given up. Sends go on.
    ///
    /// Those of collectives do not: their peers may first wait for messages that can no longer be posted.
    pub fn begin_close(&mut self) {
        self.closing = true;
        self.arrivals += 1;
        self.peers.iter_mut().for_each(|peer| peer.link.inline = false);
        self.requests.collectives.cancel_all();
        self.fail_posted(|_| true, &Error::Closed);
        self.end_all_watches(Err(Error::Closed));
        for place in self.unexpected.select(|_| true) {
            let arrival = self.unexpected.remove(place);
            self.discard(arrival);
        }
        let claimed = self.inbound.iter().filter(|(_, each)| matches!(each.wait, Wait::Claimed)).map(|(id, _)| id);
        claimed.collect::<Vec<_>>().into_iter().for_each(|id| self.refuse(id, true));
    }

    fn fail_posted(&mut self, names: impl Fn(Option<PeerId>) -> bool, error: &Error) {
        for place in self.posted.select(|key| names(key.peer)) {
            let (request, _) = self.posted.remove(place);
            self.fail(request, error.clone());
        }
    }

    /// Whether any message to or from `peer` is unfinished.
    pub fn has_transfers(&self, peer: PeerId) -> bool {
        let state = &self.peers[peer as usize];
        state.sends > 0 || !state.inbound.is_empty()
    }

    /// Ends both lanes to `peer`, once its transfers are over. Gives whether the driver has the last packets.
    pub fn say_goodbye(&mut self, peer: PeerId) -> bool {
        if !self.peers[peer as usize].link.said_goodbye && !self.has_transfers(peer) {
            for lane in Lane::BOTH {
                self.push_control(peer, lane, Control::Record(Record::Goodbye(Goodbye {})));
            }
            self.peers[peer as usize].link.said_goodbye = true;
        }
        self.peers[peer as usize].link.said_goodbye && self.is_flushed(peer)
    }

    /// Whether the driver has every packet and record that has been made for `peer`.
    pub fn is_flushed(&self, peer: PeerId) -> bool {
        let PeerState { link, control, .. } = &self.peers[peer as usize];
        link.busy == [false; 2] && control.iter().all(|queue| queue.is_empty())
    }

    /// Whether `peer` has said goodbye on `lane`.
    #[inline]
    pub fn heard_goodbye(&self, peer: PeerId, lane: Lane) -> bool {
        self.peers[peer as usize].link.heard_goodbye[lane as usize]
    }

    /// Nothing more can be sent to `peer`.
    pub fn mute(&mut self, peer: PeerId) {
        let link = &mut self.peers[peer as usize].link;
        (link.mute, link.inline) = (true, false);
        self.refresh_link(peer);
    }

    /// Fails all that involves `peer`. Neither the driver nor the peer may touch any buffer by now.
    ///
    /// `unsent` are the packets that the engine still held for it.
    pub fn handle_peer_gone(&mut self, peer: PeerId, error: Error, unsent: impl Iterator<Item = Packet>) {
        self.mute(peer);
        self.arrivals += 1;
        let state = &mut self.peers[peer as usize];
        state.link.said_goodbye = true;
        let mut flushing: Vec<RequestId> = unsent.flat_map(|packet| packet.completes).collect();
        for control in state.control.iter_mut().flat_map(|queue| queue.drain(..)) {
            if let Control::Complete(request) = control {
                flushing.push(request);
            }
        }
        let mut lost: Vec<RequestId> = Vec::new();
        for request in flushing {
            match self.requests.stage(request) {
                Stage::Matched => self.complete(request),
                _ => lost.push(request),
            }
        }
        let sends: Vec<_> = self.outbound.iter().filter(|(_, each)| each.peer == peer).map(|(id, _)| id).collect();
        lost.extend(sends.into_iter().map(|id| self.remove_outbound(id).request));
        let queued = self.peers[peer as usize].streams.iter_mut().flat_map(|stream| stream.drain());
        lost.extend(queued.map(|(request, _)| request));
        for id in self.peers[peer as usize].inbound.values().copied().collect::<Vec<_>>() {
            if let Some(request) = self.inbound[id].filled() {
                self.remove_inbound(id);
                self.complete(request);
            }
        }
        self.drop_unreceived(peer, &mut lost);
        if self.peers[peer as usize].ceiling.is_open() {
            self.handle_ceiling(peer, Ceiling::default());
        }

        let state = &mut self.peers[peer as usize];
        let old = std::mem::replace(state, PeerState::new(state.handle, &self.strategy));
        (state.gone, state.accounts, state.starved) = (Some(error.clone()), old.accounts, old.starved);
        // Collectives that are yet to start find what the peer has left for them by its number.
        if state.holds_messages() {
            for stream in old.streams.iter().filter(|stream| stream.numbered != [[0; 2]; 2]) {
                let kept = state.stream_of(stream.label);
                state.streams[kept as usize].numbered = stream.numbered;
            }
        }
        for lane in Lane::BOTH {
            self.peers[peer as usize].accounts[lane as usize].close(&mut self.pools[lane as usize]);
            (0..self.starved[lane as usize].len()).for_each(|_| self.feed_starved(lane));
        }
        if let Some(rail) = old.link.rail {
            self.open_links -= 1;
            self.busy_lanes -= old.link.busy.into_iter().filter(|&busy| busy).count();
            self.rails[rail].windows.iter_mut().for_each(|window| window.remove(peer));
            self.drop_region_ops(peer, rail);
        }
        lost.into_iter().for_each(|request| self.fail(request, error.clone()));
        self.fail_posted(|named| named == Some(peer), &error);
        self.vacate(old.handle, matches!(error, Error::PeerLeft { .. }));
        match error {
            Error::PeerLeft { peer } => self.publish(Event::Left { peer }),
            Error::PeerFailed { peer, cause } => self.publish(Event::Failed { peer, cause }),
            _ => {}
        }
    }

    /// Drops the messages whose bytes will never come, and those behind them, so that each flow ends with no gap.
    fn drop_unreceived(&mut self, peer: PeerId, lost: &mut Vec<RequestId>) {
        let state = &self.peers[peer as usize];
        // Sequence numbers wrap, so each is measured back from the next that its flow expects.
        let age = |label: u32, seq: u32| {
            let expected = state.find_stream(label).map_or(0, |stream| state.streams[stream as usize].expected_seq);
            expected.wrapping_sub(seq)
        };
        let mut first_lost = FxHashMap::<u32, u32>::default();
        for inbound in
            state.inbound.values().map(|&id| &self.inbound[id]).filter(|each| !matches!(each.wait, Wait::Early))
        {
            let oldest = first_lost.entry(inbound.label).or_default();
            *oldest = age(inbound.label, inbound.seq).max(*oldest);
        }
        let mut doomed = self.unexpected.select(|key| key.peer == Some(peer) && first_lost.contains_key(&key.flow));
        doomed.retain(|&place| {
            let arrival = self.unexpected.get(place);
            matches!(arrival.body, Body::Rendezvous(_)) || age(arrival.label, arrival.seq) < first_lost[&arrival.label]
        });
        let mut arrivals: Vec<_> = doomed.into_iter().map(|place| self.unexpected.remove(place)).collect();
        arrivals.extend(self.peers[peer as usize].early.drain().map(|(_, arrival)| arrival));
        arrivals.iter().for_each(|arrival| self.return_credit(arrival));

        for id in self.peers[peer as usize].inbound.values().copied().collect::<Vec<_>>() {
            lost.extend(self.remove_inbound(id).transfer().map(|transfer| transfer.request));
        }
    }
}
