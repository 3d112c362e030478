//! One process of the soak, a resident or a visitor.

use std::collections::HashMap;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::{panic, process, thread};

use fastrand::Rng;
use stratos::{Error, Event, Peer, Qos, Session};

use crate::RESIDENTS;
use crate::census::Census;
use crate::dice::Dice;
use crate::process::{Orders, Seat};
use crate::receiver::Receiver;
use crate::report::{Count, Report};
use crate::sender::Sender;

/// The members tell each other their ids on this flow.
const GREETINGS: u32 = 0;
const FLOWS: [u32; 3] = [1, 2, u32::MAX];

/// What a member's threads share.
pub struct Member {
    id: usize,
    pub session: Session,
    /// Those other than itself.
    pub residents: Vec<Peer>,
    /// Without, a receive that waits for one peer may wait for ever: that peer's other flows can hold all its credit.
    pub has_envelopes_to_spare: bool,
    stopping: AtomicBool,
    counts: [AtomicU64; Count::ALL.len()],
}

impl Member {
    pub fn is_resident(&self) -> bool {
        self.id < RESIDENTS
    }

    /// Whether the round is to end.
    pub fn is_stopping(&self) -> bool {
        self.stopping.load(SeqCst)
    }

    pub fn count(&self, count: Count, more: u64) {
        self.counts[count as usize].fetch_add(more, Relaxed);
    }

    fn report_counts(&self) {
        Report::Counts(self.counts.each_ref().map(|count| count.swap(0, Relaxed))).send();
    }
}

pub fn run(Seat { id, seed }: Seat) -> ! {
    // The other threads would wait for the one that has panicked.
    panic::set_hook(Box::new(move |panic| {
        eprintln!("member {id} {panic}");
        process::exit(101);
    }));
    let (mut rng, orders) = (Rng::with_seed(seed), Orders::listen());
    let (key, addresses) = orders.introduction();
    // Two residents can use `shm`, and one cannot.
    let has_shm = if id < RESIDENTS { id > 0 } else { !rng.one_in(4) };
    let has_envelopes_to_spare = !rng.one_in(3);
    let mut settings = rng.settings().key(key).drivers(if has_shm { "shm,tcp" } else { "tcp" });
    if !has_envelopes_to_spare {
        settings = settings.envelope_limit(rng.pick(&[0, 100]));
    }
    let session = settings.build().unwrap();
    Report::Listening(session.address().clone()).send();

    let greeter = thread::spawn({
        let session = session.clone();
        move || greet_and_watch(id, &session)
    });
    let linked: Vec<_> = addresses.iter().map(|address| session.connect(address).unwrap()).collect();
    // A resident gets its first order once it has met the others, and before any visitor comes.
    let residents = if id < RESIDENTS { orders.next().then(|| session.peers()) } else { Some(linked) };
    let mut residents = residents.expect("there is a first round");
    residents.truncate(RESIDENTS);

    let (stopping, counts) = Default::default();
    let member = Member { id, session, residents, has_envelopes_to_spare, stopping, counts };
    run_rounds(&member, &orders, &mut rng);
    member.session.close().unwrap();
    greeter.join().unwrap();
    process::exit(0)
}

/// A visitor has one round, which its `close` ends.
fn run_rounds(member: &Member, orders: &Orders, rng: &mut Rng) {
    let flows = FLOWS.map(|label| member.session.flow(label, Qos::fifo()).unwrap());
    let mut senders = flows.clone().map(|flow| Sender::new(member, flow, rng.fork()));
    let mut receivers = flows.map(|flow| Receiver::new(member, flow, rng.fork()));
    loop {
        let plain = rng.u32(..5) < 2;
        member.stopping.store(false, SeqCst);
        thread::scope(|scope| {
            let receiving = receivers.each_mut().map(|receiver| scope.spawn(|| receiver.run_round()));
            let sending = senders.each_mut().map(|sender| scope.spawn(move || sender.run_round(plain)));
            Report::Running.send();
            assert!(!orders.next(), "told to start while running");
            member.stopping.store(true, SeqCst);
            sending.into_iter().for_each(|thread| thread.join().unwrap());
            if !member.is_resident() {
                member.session.close().unwrap();
            }
            // Unlike the scope's own wait, a join lasts until the thread's storage has been freed.
            receiving.into_iter().for_each(|thread| thread.join().unwrap());
        });
        member.report_counts();
        if !member.is_resident() {
            return;
        }
        Report::Census(Census::take()).send();
        if !orders.next() {
            return;
        }
    }
}

/// Tells the supervisor of each member that this one meets, and of how it goes.
fn greet_and_watch(id: usize, session: &Session) {
    let (events, flow, mut ids) = (session.events(), session.flow(GREETINGS, Qos::fifo()).unwrap(), HashMap::new());
    loop {
        let event = match events.wait() {
            Err(Error::Closed) => return,
            event => event.unwrap(),
        };
        let (peer, mut other) = (event.peer(), 0_u64);
        match event {
            Event::Joined { .. } => {
                match flow.send(peer, 0, &(id as u64)).and_then(|()| flow.recv(peer, 0, &mut other)) {
                    Ok(_) => {
                        ids.insert(peer, other as usize);
                        Report::Met(other as usize).send();
                    }
                    // It was killed on its way in. Were it alive, the supervisor would miss this meeting.
                    Err(Error::PeerFailed { .. } | Error::Closed) => {}
                    Err(error) => panic!("cannot greet {peer}: {error}"),
                }
            }
            Event::Left { .. } => Report::Left(ids.remove(&peer).expect("a peer that leaves has joined")).send(),
            Event::Failed { cause, .. } => {
                ids.remove(&peer).into_iter().for_each(|other| Report::Failed(other, cause.to_string()).send())
            }
            _ => panic!("{event:?} is unknown"),
        }
    }
}
