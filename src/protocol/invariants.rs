//! What holds of the core between any two calls.

use stratos_drivers::Lane;

use super::inbound::Wait;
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
            if state.link.rail.is_none() {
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
            assert!(key.peer.is_none_or(|peer| !self.has_gone(peer)), "a receive waits for a peer that has gone");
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
            tallies[outbound.peer as usize].outbound += 1;
            let stage = self.requests.stage(outbound.request);
            assert!(matches!(stage, Stage::Sending(of) if of == id), "a rendezvous has outlived its send");
            assert!(outbound.started <= outbound.layout.len(), "a send has gone past its buffer");
            assert!(self.peers[outbound.peer as usize].link.rail.is_some(), "a rendezvous has no link");
        }
        for (id, inbound) in &self.inbound {
            let state = &self.peers[inbound.peer as usize];
            tallies[inbound.peer as usize].inbound += 1;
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
            let is_bare = state.link.rail.is_none() && state.sends == 0 && state.control.iter().all(|of| of.is_empty());
            assert!(is_bare, "peer {peer} has gone, and something is still to be sent to it");
        }
    }

    /// Work that is in no list is never done.
    fn check_lists(&self, peer: PeerId, state: &PeerState) {
        assert!(!state.needed || self.needed.contains(&peer), "peer {peer} is needed, and not listed");
        let link = &state.link;
        for (lane, index) in Lane::BOTH.into_iter().zip(0..) {
            let entries = self.starved[index].iter().filter(|&&other| other == peer).count();
            assert_eq!(entries, usize::from(state.starved[index]), "peer {peer}: its entries among the starved");
            assert!(state.starved[index] || !state.accounts[index].is_low(), "peer {peer} will get no more credit");

            assert!(!link.listed[index] || self.attention.contains(&(peer, lane)), "peer {peer} is not listed");
            let due = !state.control[index].is_empty() || (lane == Lane::Express && !state.queues[index].is_empty());
            let can_send = link.rail.is_some() && !link.mute && !link.busy[index];
            assert!(!(due && can_send) || link.listed[index], "peer {peer}: its {lane:?} lane has unlisted work");
        }
        let has_turn = link.rail.is_some() && !link.mute && !link.parked;
        let has_work = !state.queues[Lane::Main as usize].is_empty();
        assert_eq!(link.placed.is_some(), has_turn && has_work, "peer {peer}: whether its rail knows of its work");
        for (index, stream) in (0..).zip(&state.streams) {
            let is_listed = |lane: Lane| state.lacking[lane as usize].contains(&index);
            assert!(stream.lacks_credit.is_none_or(is_listed), "peer {peer}: a stream will not hear of credit");
        }
    }

    /// Of a peer that has gone, only eager messages that can still be received are left.
    fn check_unlinked(&self, peer: PeerId, state: &PeerState) {
        assert!(state.early.is_empty() && state.inbound.is_empty(), "peer {peer} has no link, but unfinished messages");
        let has_copies = self.copies.iter().any(|(_, copy)| copy.peer == peer);
        assert!(!has_copies && self.region_ops.iter().all(|(of, _)| *of != peer), "peer {peer} has no link to copy on");
        assert!(state.link.busy == [false; 2] && !state.ceiling.is_open(), "peer {peer} keeps a part of its link");
    }

    fn check_rails(&self) {
        let links = || self.peers.iter().map(|state| &state.link);
        assert_eq!(self.open_links, links().filter(|link| link.rail.is_some()).count(), "the count of open links");
        let busy = links().flat_map(|link| link.busy).filter(|&busy| busy).count();
        assert_eq!(self.busy_lanes, busy, "the count of busy lanes");

        for (index, rail) in self.rails.iter().enumerate() {
            let is_on_rail = |peer: PeerId| self.peers[peer as usize].link.rail == Some(index);
            let peers = || self.peers.iter().filter(|state| state.link.rail == Some(index));
            let senders = peers().filter(|state| state.link.placed.is_some()).count();
            assert_eq!(rail.senders.len(), senders, "rail {index}: the count of its senders");
            let transfers = self.inbound.values().filter(|of| is_on_rail(of.peer)).filter_map(|of| of.transfer());
            let receivers = transfers.filter(|transfer| transfer.placed.is_some()).count();
            assert_eq!(rail.receivers.len(), receivers, "rail {index}: the count of its receivers");
            rail.windows.iter().for_each(|window| window.check(is_on_rail));
            assert!(!rail.pulling || !self.copies.is_empty(), "rail {index} waits for a pull that is no more");
            let highest = peers().filter_map(|state| state.ceiling.standing()).max();
            assert!(rail.highest == highest && peers().all(|state| state.highest == highest), "rail {index}: ceilings");
        }
    }
}
