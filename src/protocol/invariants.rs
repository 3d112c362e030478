//! What holds of the core between any two calls.

use stratos_drivers::Lane;

use super::inbound::Wait;
use super::link::Via;
use super::peer::PeerState;
use super::receive::Body;
use super::requests::Stage;
use super::{Arrival, Core, PeerId};

/// What the core's tables hold for one peer.
#[derive(Clone, Default)]
struct Tally {
    /// The bytes and the envelopes of its arrivals that have no receive.
    held: (usize, usize),
    outbound: usize,
    inbound: usize,
}

impl Tally {
    fn hold(&mut self, arrival: &Arrival) {
        self.held.0 += if let Body::Eager(bytes) = &arrival.body { bytes.len() } else { 0 };
        self.held.1 += 1;
    }
}

impl Core {
    /// Panics if the core is inconsistent. It looks at everything, so it is for tests.
    ///
    /// A frame that is a violation may be left half handled, until its peer has gone.
    #[cold]
    pub fn check_invariants(&self) {
        let mut tallies = vec![Tally::default(); self.peers.len()];
        self.check_matching(&mut tallies);
        self.check_rendezvous(&mut tallies);
        for ((peer, state), tally) in (0..).zip(&self.peers).zip(tallies) {
            self.check_counts(peer, state, tally);
            self.check_lists(peer, state);
            if !state.is_linked() {
                self.check_unlinked(peer, state);
            }
        }
        self.check_rails();
        self.check_requests();
        for (lane, pool) in self.pools.iter().enumerate() {
            pool.check(self.peers.iter().map(|state| (&state.accounts[lane], state.gone.is_some())));
        }
    }

    /// Each request that is not done has its flow, and is in a table by which it will end.
    fn check_requests(&self) {
        let (mut sends, mut posted) = (0, 0);
        for request in self.requests.check() {
            assert!(self.flows[request.flow].users > 0, "a request has outlived its flow");
            sends += usize::from(matches!(request.stage, Stage::Queued { .. } | Stage::Sending(_)));
            posted += usize::from(matches!(request.stage, Stage::Posted(_)));
        }
        let listed = self.peers.iter().map(|state| state.sends).sum();
        assert_eq!((sends, posted), (listed, self.posted.len()), "a request will never end");
    }

    fn check_matching(&self, tallies: &mut [Tally]) {
        self.posted.check();
        self.unexpected.check();
        assert!(!self.posted.accepts_any(&self.unexpected), "a receive and its message both wait");
        assert!(!self.closing || self.posted.len() + self.unexpected.len() == 0, "a closing session still matches");
        for (place, key, &(request, _)) in self.posted.iter() {
            assert!(matches!(self.requests.stage(request), Stage::Posted(at) if at == place), "a receive is misplaced");
            assert!(key.peer().is_none_or(|peer| !self.has_gone(peer)), "a receive waits for a peer that has gone");
        }
        for (place, _, arrival) in self.unexpected.iter() {
            tallies[arrival.status.peer.index as usize].hold(arrival);
            if let Body::Rendezvous(id) = arrival.body {
                let wait = self.inbound.get(id).map(|inbound| &inbound.wait);
                assert!(matches!(wait, Some(&Wait::Unexpected(at)) if at == place), "a message's bytes cannot come");
            }
        }
    }

    fn check_rendezvous(&self, tallies: &mut [Tally]) {
        for (id, outbound) in &self.outbound {
            tallies[outbound.via.peer as usize].outbound += 1;
            let stage = self.requests.stage(outbound.request);
            assert!(matches!(stage, Stage::Sending(of) if of == id), "a rendezvous has outlived its send");
            assert!(outbound.started <= outbound.layout.len(), "a send has gone past its buffer");
            assert!(self.peers[outbound.via].rail.is_some(), "a rendezvous has no link");
        }
        for (id, inbound) in &self.inbound {
            let state = &self.peers[inbound.via.peer as usize];
            tallies[inbound.via.peer as usize].inbound += 1;
            assert_eq!(state.inbound.get(&inbound.wire_id), Some(&id), "a rendezvous is not known by its name");
            let waiting = match &inbound.wait {
                Wait::Early => state.early.get(&(inbound.label, inbound.seq)),
                Wait::Unexpected(place) => Some(self.unexpected.get(*place)),
                Wait::Claimed => continue,
                Wait::Matched(transfer) => {
                    let stage = self.requests.stage(transfer.request);
                    assert!(matches!(stage, Stage::Matched), "a rendezvous has outlived its receive");
                    let bounds = [transfer.granted, transfer.end, transfer.size, transfer.layout.len()];
                    assert!(bounds.is_sorted(), "a grant goes past its buffer: {bounds:?}");
                    continue;
                }
            };
            let body = waiting.map(|arrival| &arrival.body);
            assert!(matches!(body, Some(&Body::Rendezvous(of)) if of == id), "a rendezvous has no envelope");
        }
    }

    fn check_counts(&self, peer: PeerId, state: &PeerState, mut tally: Tally) {
        for (&(label, seq), arrival) in &state.early {
            tally.hold(arrival);
            let expected = state.find_stream(label).map(|stream| state.streams[stream as usize].expected_seq);
            assert!(expected.is_some_and(|expected| expected != seq), "peer {peer}: an envelope waits in its turn");
        }
        let [express, main] = state.accounts.each_ref().map(|account| account.held());
        assert_eq!((express.0 + main.0, express.1 + main.1), tally.held, "peer {peer}: what is charged and held");
        assert_eq!(state.inbound.len(), tally.inbound, "peer {peer}: the count of its rendezvous");
        let mut sends = tally.outbound;
        for (request, place) in state.streams.iter().flat_map(|stream| stream.sends()) {
            let is_queued = matches!(self.requests.stage(request), Stage::Queued { order, .. } if order == place);
            assert!(is_queued, "peer {peer}: a queue has outlived its send");
            sends += 1;
        }
        assert_eq!(state.sends, sends, "peer {peer}: the count of its sends");

        if state.gone.is_some() {
            let is_bare =
                !state.is_linked() && state.sends == 0 && state.links.first.control.iter().all(|of| of.is_empty());
            assert!(is_bare, "peer {peer} has gone, and something is still to be sent to it");
        }
    }

    /// Work that is in no list is never done.
    fn check_lists(&self, peer: PeerId, state: &PeerState) {
        assert!(!state.needed || self.needed.contains(&peer), "peer {peer} is needed, and not listed");
        for index in 0..2 {
            let entries = self.starved[index].iter().filter(|&&other| other == peer).count();
            assert_eq!(entries, usize::from(state.starved[index]), "peer {peer}: its entries among the starved");
            assert!(state.starved[index] || !state.accounts[index].is_low(), "peer {peer} will get no more credit");
        }
        state.links.numbers().for_each(|link| self.check_link(Via { peer, link }, state.mute));
        self.check_spreading(peer, state);
        assert!(state.quickest == 0 || state.links.is_open(state.quickest), "peer {peer}: its quickest link");
        for (index, stream) in (0..).zip(&state.streams) {
            let is_listed = |lane: Lane| state.lacking[lane as usize].contains(&index);
            assert!(stream.lacks_credit.is_none_or(is_listed), "peer {peer}: a stream will not hear of credit");
        }
    }

    fn check_link(&self, via: Via, mute: bool) {
        let link = &self.peers[via];
        let is_live = link.rail.is_some() && !mute;
        for (lane, index) in Lane::BOTH.into_iter().zip(0..) {
            assert!(!link.listed[index] || self.attention.contains(&(via, lane)), "{via:?} is not listed");
            let due = !link.control[index].is_empty() || (lane == Lane::Express && !link.queues[index].is_empty());
            assert!(!due || !is_live || link.busy[index] || link.listed[index], "{via:?}: {lane:?} has unlisted work");
        }
        let has_work = !link.queues[Lane::Main as usize].is_empty();
        assert_eq!(link.placed.is_some(), is_live && !link.parked && has_work, "{via:?}: its job on its rail");
    }

    fn check_spreading(&self, peer: PeerId, state: &PeerState) {
        let mut unassigned = 0;
        for (id, outbound) in self.outbound.iter().filter(|(_, outbound)| outbound.via.peer == peer) {
            unassigned += outbound.unassigned;
            assert_eq!(outbound.declined.contains(&true), state.declined.contains(&id), "peer {peer}: its declined");
            let has_taker = state.links.numbers().any(|link| outbound.is_offered(&state.links, link));
            assert!(has_taker, "peer {peer}: every link has left a payload to the others");
        }
        assert_eq!(state.unassigned, unassigned, "peer {peer}: the count of its unassigned bytes");
    }

    /// Of a peer that has gone, only eager messages that can still be received are left.
    fn check_unlinked(&self, peer: PeerId, state: &PeerState) {
        assert!(state.early.is_empty() && state.inbound.is_empty(), "peer {peer} has no link, but unfinished messages");
        let mut copies = self.copies.iter().map(|(_, copy)| copy.via).chain(self.region_ops.iter().map(|op| op.0));
        assert!(copies.all(|via| via.peer != peer), "peer {peer} has no link to copy on");
        let is_bare = state.links.first.busy == [false; 2] && !state.links.are_several() && !state.ceiling.is_open();
        assert!(is_bare, "peer {peer} keeps a part of its links");
    }

    fn check_rails(&self) {
        let links = || self.peers.iter().flat_map(|state| state.links.open()).map(|(_, link)| link);
        assert_eq!(self.open_links, links().count(), "the count of open links");
        assert_eq!(self.linked_peers, self.peers.iter().filter(|state| state.is_linked()).count(), "and of peers");
        let busy = links().flat_map(|link| link.busy).filter(|&busy| busy).count();
        assert_eq!(self.busy_lanes, busy, "the count of busy lanes");

        for (index, rail) in self.rails.iter().enumerate() {
            let is_on_rail = |state: &PeerState| state.links.open().any(|(_, link)| link.rail() == index);
            let senders = links().filter(|link| link.rail() == index && link.placed.is_some()).count();
            assert_eq!(rail.senders.len(), senders, "rail {index}: the count of its senders");
            let inbound = self.inbound.values().filter(|of| self.peers[of.via].rail() == index);
            let receivers = inbound.filter_map(|of| of.transfer()).filter(|transfer| transfer.placed.is_some()).count();
            assert_eq!(rail.receivers.len(), receivers, "rail {index}: the count of its receivers");
            rail.windows.iter().for_each(|window| window.check(|peer| is_on_rail(&self.peers[peer as usize])));
            assert!(!rail.pulling || !self.copies.is_empty(), "rail {index} waits for a pull that is no more");
            let ceilings = self.peers.iter().filter(|state| is_on_rail(state)).map(|state| state.ceiling.standing());
            assert_eq!(rail.highest, ceilings.max().flatten(), "rail {index}: its highest ceiling");
        }
        for state in &self.peers {
            let highest = state.links.open().filter_map(|(_, link)| self.rails[link.rail()].highest).max();
            assert_eq!(state.highest, highest, "{}: the highest ceiling on its rails", state.handle);
        }
    }
}
