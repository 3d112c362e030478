//! The session under attack and a good peer of its, on one rail, in virtual time.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use stratos_drivers::{Driver, Lane, Profile};
use stratos_pioman::{Look, Polled};

use super::cable::{End, Port};
use super::input::Input;
use crate::launch::Job;
use crate::protocol::Time;
use crate::protocol::handshake::{Handshake, Identity, Next, SessionId};
use crate::setup::Parts;
use crate::shared::run_callbacks;
use crate::{Address, Builder, Flow, Key, Peer, ProgressThread, Qos, Request, Session, Strategy, engine};

const KIB: usize = 1024;

/// As `shm`, and as `tcp` between hosts, but with short slices, so that short messages take many.
pub const MEMORY: Profile = Profile {
    rail: 0,
    cpu_bound: true,
    inline: true,
    eager_limit: 16 * KIB,
    long_eager: 8 * KIB + 1..18 * KIB,
    loose_slice: 32 * KIB,
    tight_slice: 8 * KIB..=8 * KIB,
    window: 16 * KIB..=16 * KIB,
    bandwidth: 2e9,
    round_trip: 10_000,
    gather: 0,
    copies_alone: true,
    regions_from: 16 * KIB,
    tight_regions: false,
    region_slice: 16 * KIB,
};
pub const NETWORK: Profile = Profile {
    cpu_bound: false,
    inline: false,
    eager_limit: 32 * KIB,
    tight_slice: 4 * KIB..=16 * KIB,
    window: 8 * KIB..=32 * KIB,
    bandwidth: 1e8,
    round_trip: 100_000,
    gather: 20_000,
    copies_alone: false,
    tight_regions: true,
    ..MEMORY
};

pub const KEY: [u8; 32] = [7; 32];
pub const JOB: [u8; 12] = [0; 12];
pub const VICTIM: SessionId = [100; 16];
pub const GOOD: SessionId = [101; 16];

/// The flow of the good peer's traffic.
pub const GOOD_LABEL: u32 = 3;

pub const SECOND: Time = 1_000_000_000;

/// The longest that a bad peer may hold anything up.
const PATIENCE: Time = 5 * SECOND;

/// Far more steps than any input has work for.
const MAX_STEPS: usize = 20_000;

pub struct Rig {
    pub victim: Session,
    pub port: Port,
    good: Session,
    clock: Arc<AtomicU64>,
    /// The victim's and then the good peer's flow between them, each with the handle of the other.
    ends: [(Flow, Peer); 2],
    /// The sends and receives under way between them, each with what its buffer has to hold in the end.
    transfers: Vec<(Request<Vec<u8>>, Vec<u8>)>,
}

fn session(builder: Builder, id: SessionId, port: &Port, clock: &Arc<AtomicU64>) -> Session {
    let (drivers, clock): (Vec<Box<dyn Driver>>, _) = (vec![Box::new(port.clone())], clock.clone());
    let parts = Parts {
        address: Address::new(id, &drivers),
        drivers,
        job: Job::new((id == GOOD).into(), 2, JOB),
        key: Key::from_bytes(KEY),
        clock: Box::new(move || clock.load(Relaxed)),
        world: None,
        thread: ProgressThread::Off,
    };
    builder.build_on(parts).expect("the settings are right")
}

/// One step. Gives whether there was, or is, anything to do.
pub fn step(session: &Session) -> bool {
    let engine = &mut session.shared.lock();
    engine::flush_gathered(engine);
    (engine::step(engine, Look::Quick) != Polled::Idle) | run_callbacks(engine) || engine.has_work()
}

fn settle(sessions: [&Session; 2]) {
    assert!((0..MAX_STEPS).any(|_| !(step(sessions[0]) | step(sessions[1]))), "a session spins");
}

/// Has `session` dial `id`, and get `end` for its link.
pub fn dial(session: &Session, port: &Port, id: SessionId, end: End) {
    port.answer_with(end);
    let address = Address::new(id, &[Box::new(port.clone())]);
    // It gives a peer, or an error, only for a session that it has met.
    let _ = session.connect_timeout(&address, Duration::ZERO);
}

impl Rig {
    /// A rig with one of a few settings, and whether its links are inline.
    pub fn chosen(input: &mut Input<'_>) -> (Rig, bool) {
        let profile = if input.one_in(2) { NETWORK } else { MEMORY };
        let builder = match input.below(8) {
            0 => Session::builder().strategy(Strategy::Aggregate),
            1 => Session::builder().strict_order(["rate", "priority"]).floor(0.0),
            2 => Session::builder().unexpected_limit(0).envelope_limit(0),
            3 => Session::builder().unexpected_limit(100 * KIB).envelope_limit(300),
            _ => Session::builder(),
        };
        (Rig::new(builder.allocation_limit(64 * KIB), profile.clone()), profile.inline)
    }

    pub fn new(builder: Builder, profile: Profile) -> Rig {
        let (clock, port, far, end) = (Arc::default(), Port::new(profile.clone()), Port::new(profile), End::new(false));
        let (victim, good) = (session(builder, VICTIM, &port, &clock), session(Session::builder(), GOOD, &far, &clock));
        port.plug(end.other());
        dial(&good, &far, VICTIM, end);
        settle([&victim, &good]);
        let end = |session: &Session| (session.flow(GOOD_LABEL, Qos::fifo()).expect("it is open"), session.peers()[0]);
        Rig { ends: [end(&victim), end(&good)], victim, port, good, clock, transfers: Vec::new() }
    }

    /// The victim's handle of the good peer.
    pub fn good_peer(&self) -> Peer {
        self.ends[0].1
    }

    pub fn pass(&self, time: Time) {
        self.clock.fetch_add(time, Relaxed);
    }

    /// Runs both sessions until neither can do more at this time.
    pub fn settle(&self) {
        settle([&self.victim, &self.good]);
    }

    /// Runs both sessions, and lets time pass for their timers, until `done`.
    pub fn run_until(&mut self, what: &str, mut done: impl FnMut(&mut Rig) -> bool) {
        let mut waited = 0;
        self.settle();
        while !done(self) {
            let timers = [&self.victim, &self.good].map(|session| session.shared.lock().next_timer());
            let next = timers.into_iter().flatten().min().unwrap_or_else(|| panic!("{what} waits for ever"));
            // A timer that keeps coming back is served less and less often.
            let time = next.saturating_sub(self.clock.load(Relaxed)).max(waited / 4 + 1);
            waited += time;
            assert!(waited <= PATIENCE, "{what} waits too long");
            self.pass(time);
            self.settle();
        }
    }

    /// Has a member dial in at `end`, and gives the victim's handle of it.
    pub fn admit(&self, id: SessionId, end: &End) -> Peer {
        let before = self.victim.peers();
        let mut handshake = Handshake::new(Identity { id, job: [1; 12], rank: 0 }, Some(VICTIM), [0; 16]);
        self.port.plug(end.other());
        end.send(Lane::Express, handshake.hello(), 0);
        for _ in 0..2 {
            self.settle();
            let head = end.take(Lane::Express).expect("the victim answers");
            if let Next::Send(proof) = handshake.handle_frame(&Key::from_bytes(KEY), head[..].into()) {
                end.send(Lane::Express, &proof, 0);
            }
        }
        self.victim.peers().into_iter().find(|peer| !before.contains(peer)).expect("a member is let in")
    }

    /// Sets the QoS of the good traffic at the victim, which is side 0, or at the good peer.
    pub fn set_good_qos(&self, side: usize, qos: Qos) {
        self.ends[side].0.set_qos(qos).expect("the QoS is right");
    }

    /// Starts a message from one side to the other.
    pub fn start_good_transfer(&mut self, side: usize, len: usize) {
        let mut message = [self.transfers.len() as u8, 1, 2, 3, 4, 5, 6].repeat(len / 7 + 1);
        message.truncate(len);
        let ((sending, receiver), (receiving, sender)) = (&self.ends[side], &self.ends[1 - side]);
        let requests = [sending.isend(*receiver, 0, message.clone()), receiving.irecv(*sender, 0, vec![0; len])];
        self.transfers.extend(requests.map(|request| (request.expect("the good link is open"), message.clone())));
    }

    /// The good peer's messages arrive whole and in time, with a long one more each way.
    pub fn check_good_peer(&mut self) {
        (0..2).for_each(|side| self.start_good_transfer(side, 40_000));
        self.run_until("the good peer", |rig| rig.transfers.iter().all(|(request, _)| is_done(request)));
        for (request, message) in self.transfers.drain(..) {
            let (status, buffer) = request.wait().expect("the good link is open");
            assert!(status.len() == message.len() && buffer == message, "the good peer's message is damaged");
        }
    }

    /// Ends both sessions with no wait.
    pub fn end(self) {
        [&self.victim, &self.good].into_iter().for_each(|session| _ = session.shared.lock().abort());
        let closed = |session: &Session| session.shared.lock().finish_close();
        assert!((0..MAX_STEPS).any(|_| {
            self.settle();
            closed(&self.victim) & closed(&self.good)
        }));
    }
}

/// As [`Request::test`], but makes no progress.
pub fn is_done<B>(request: &Request<B>) -> bool {
    request.shared.lock().core.requests.is_done(request.id())
}
