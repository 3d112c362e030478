//! What a case's body is given: its session, its peers, and ways to keep in step with them.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use stratos::{Address, Builder, Flow, Key, Peer, Qos, Request, Session};

use super::supervisor::Seat;
use super::{Job, blank, expect_payload, fabric, payload, send_payload};

/// One process of a job.
pub struct Rank {
    pub index: usize,
    pub session: Session,
    /// Flow 0, which has no QoS.
    pub flow: Flow,
    /// Those of all the ranks' sessions.
    pub addresses: Vec<Address>,
    peers: Vec<Peer>,
    job: Job,
    seat: Seat,
}

impl Rank {
    pub(super) fn join(job: Job, seat: Seat) -> Rank {
        let keys = seat.gather(&hex::encode(Key::random().unwrap().to_bytes()), || false);
        let key = Key::from_bytes(hex::FromHex::from_hex(&keys[0]).unwrap());
        let session = job.builder().key(key).build().unwrap();
        let flow = session.flow(0, Qos::fifo()).unwrap();
        let mut me = Rank { index: seat.index, session, flow, addresses: Vec::new(), peers: Vec::new(), job, seat };
        me.addresses = me.addresses_of(&me.session);
        if me.job.linked {
            me.link();
        }
        me
    }

    fn link(&mut self) {
        let connect = |address| self.session.connect(address).unwrap();
        for lower in &self.addresses[..self.index] {
            assert_eq!(self.session.driver(connect(lower)), Some(self.driver()));
        }
        self.meet();
        self.peers = self.addresses.iter().map(connect).collect();
        self.meet_idle();
    }

    /// The peer of a rank, which may be this one.
    pub fn peer(&self, index: usize) -> Peer {
        self.peers[index]
    }

    /// Whether this is rank 0, which sends in the cases that go one way.
    pub fn leads(&self) -> bool {
        self.index == 0
    }

    /// The name of the driver under test.
    pub fn driver(&self) -> &'static str {
        self.job.transport.driver
    }

    /// libfabric's provider, if the driver is `ofi`.
    pub fn provider(&self) -> Option<String> {
        self.job.transport.provider.map(fabric::provider)
    }

    /// For another session with the same driver, settings and key.
    pub fn builder(&self) -> Builder {
        self.job.builder().key(self.session.key().clone())
    }

    /// Every rank gives a session, and gets the addresses of all. None calls the library meanwhile.
    pub fn addresses_of(&self, session: &Session) -> Vec<Address> {
        self.gather(session.address().clone())
    }

    /// As [`meet_idle`](Self::meet_idle), and gives every rank's value, which must print as one word. None has ended.
    pub fn gather<T: Display + FromStr<Err: Debug>>(&self, value: T) -> Vec<T> {
        self.seat.gather(&value.to_string(), || false).iter().map(|word| word.parse().unwrap()).collect()
    }

    /// Waits for each other rank to meet too, or to have ended. Transfers advance meanwhile.
    pub fn meet(&self) {
        self.meet_serving(&self.session);
    }

    /// As [`meet`](Self::meet), but it is `session` that makes progress.
    pub fn meet_serving(&self, session: &Session) {
        self.seat.gather("", || session.progress());
    }

    /// As [`meet`](Self::meet), but with no call to the library: only a background thread can make progress.
    pub fn meet_idle(&self) {
        self.seat.gather("", || false);
    }

    /// As [`meet_idle`](Self::meet_idle), and gives whether any rank's `fact` is true.
    pub fn any_says(&self, fact: bool) -> bool {
        self.seat.gather(&fact.to_string(), || false).iter().any(|word| word == "true")
    }

    /// Passes small messages to and fro in quick succession, so that the calls of both ends have been doing the
    /// polling.
    pub fn chat(&self, peer: Peer, rounds: usize) {
        for _ in 0..rounds {
            self.exchange(&self.flow, peer, u64::MAX, 8);
        }
    }

    /// One round trip of a payload. It is rank 0 that sends first.
    pub fn exchange(&self, flow: &Flow, peer: Peer, tag: u64, len: usize) {
        let turns = if self.leads() { [send_payload, expect_payload] } else { [expect_payload, send_payload] };
        turns.iter().for_each(|turn| turn(flow, peer, tag, len));
    }

    /// Starts a payload from rank 0 to its peer: this is the send at one end, and the receive at the other.
    pub fn start(&self, flow: &Flow, peer: Peer, tag: u64, len: usize) -> Request<Vec<u8>> {
        if self.leads() { flow.isend(peer, tag, payload(tag, len)) } else { flow.irecv(peer, tag, blank(len)) }.unwrap()
    }

    /// Has every rank call `progress` `steps` times, in step. With no background thread, this stops a
    /// transfer at a chosen stage.
    pub fn step_together(&self, steps: usize) {
        self.meet_idle();
        for _ in 0..steps {
            self.session.progress();
            self.meet_idle();
        }
    }

    /// Closes the session and ends the process, without waiting for the other ranks.
    pub fn exit(&self) -> ! {
        self.session.close().unwrap();
        self.seat.exit()
    }

    /// Ends the process without closing the session. It is for the first of a PID namespace, which cannot kill itself.
    pub fn quit(&self) -> ! {
        self.seat.exit()
    }

    /// Ends the process by SIGKILL, which is no failure of the test.
    pub fn die(&self) -> ! {
        self.seat.die()
    }
}
