//! The end of a link, clean or not, and of the session.

use rustc_hash::FxHashMap;
use stratos_drivers::Lane;

use super::ceiling::Ceiling;
use super::inbound::Wait;
use super::link::{Control, Via};
use super::peer::PeerState;
use super::receive::Body;
use super::requests::Stage;
use super::small::Shortcut;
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
        self.peers.iter_mut().for_each(|peer| peer.shortcut = Shortcut::None);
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
        for place in self.posted.select(|key| names(key.peer())) {
            let (request, _) = self.posted.remove(place);
            self.fail(request, error.clone());
        }
    }

    /// Whether any message to or from `peer` is unfinished.
    pub fn has_transfers(&self, peer: PeerId) -> bool {
        let state = &self.peers[peer as usize];
        state.sends > 0 || !state.inbound.is_empty()
    }

    /// Ends every lane to `peer`, once its transfers are over. Gives whether the drivers have the last packets.
    ///
    /// A link that opens later carries nothing, and the goodbyes do not count it.
    pub fn say_goodbye(&mut self, peer: PeerId) -> bool {
        if !self.peers[peer as usize].said_goodbye && !self.has_transfers(peer) {
            let links: Vec<_> = self.peers[peer as usize].links.open().map(|(link, _)| Via { peer, link }).collect();
            let goodbye = Record::Goodbye(Goodbye { links: links.len() as u8 });
            for via in links {
                Lane::BOTH.into_iter().for_each(|lane| self.push_control(via, lane, Control::Record(goodbye)));
            }
            self.peers[peer as usize].said_goodbye = true;
        }
        self.peers[peer as usize].said_goodbye && self.is_flushed(peer)
    }

    /// Whether the drivers have every packet and record that has been made for `peer`.
    pub fn is_flushed(&self, peer: PeerId) -> bool {
        let mut links = self.peers[peer as usize].links.open();
        links.all(|(_, link)| link.busy == [false; 2] && link.control.iter().all(|queue| queue.is_empty()))
    }

    pub(super) fn handle_goodbye(&mut self, via: Via, lane: Lane, goodbye: Goodbye) {
        self.peers[via].heard_goodbye[lane as usize] = true;
        self.peers[via.peer as usize].goodbyes = Some(goodbye.links.max(1).into());
    }

    /// Whether `peer` has said goodbye on both lanes of every link that it has used. One may not be open here yet.
    #[inline]
    pub fn has_left(&self, peer: PeerId) -> bool {
        let PeerState { links, goodbyes, .. } = &self.peers[peer as usize];
        goodbyes.is_some_and(|due| links.open().filter(|(_, link)| link.heard_goodbye == [true; 2]).count() >= due)
    }

    /// Nothing more can be sent to `peer`.
    pub fn mute(&mut self, peer: PeerId) {
        let state = &mut self.peers[peer as usize];
        (state.mute, state.shortcut) = (true, Shortcut::None);
        self.refresh_links(peer);
    }

    /// Fails all that involves `peer`. Neither the driver nor the peer may touch any buffer by now.
    ///
    /// `unsent` are the packets that the engine still held for it.
    pub fn handle_peer_gone(&mut self, peer: PeerId, error: Error, unsent: impl Iterator<Item = Packet>) {
        self.mute(peer);
        self.arrivals += 1;
        let state = &mut self.peers[peer as usize];
        state.said_goodbye = true;
        let mut flushing: Vec<RequestId> = unsent.flat_map(|packet| packet.completes).collect();
        for link in state.links.numbers() {
            for control in state.links[link].control.iter_mut().flat_map(|queue| queue.drain(..)) {
                if let Control::Complete(request) = control {
                    flushing.push(request);
                }
            }
        }
        let mut lost: Vec<RequestId> = Vec::new();
        for request in flushing {
            match self.requests.stage(request) {
                Stage::Matched => self.complete(request),
                _ => lost.push(request),
            }
        }
        let sends: Vec<_> = self.outbound.iter().filter(|(_, each)| each.via.peer == peer).map(|(id, _)| id).collect();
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
        self.linked_peers -= usize::from(old.links.is_open(0));
        self.attention.retain(|(via, _)| via.peer != peer);
        for (link, state) in old.links.open() {
            self.open_links -= 1;
            self.busy_lanes -= state.busy.into_iter().filter(|&busy| busy).count();
            self.rails[state.rail()].windows.iter_mut().for_each(|window| window.remove(peer));
            self.drop_region_ops(Via { peer, link }, state.rail());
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
        let mut doomed = self.unexpected.select(|key| key.peer() == Some(peer) && first_lost.contains_key(&key.flow()));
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
