//! The cost of an 8-byte message, sent and received, at the usual backlog and at ten times that.
//!
//! One thread drives both ends of an `shm` link, so its CPU time is the work of both. It builds a backlog and empties
//! it.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use stratos::{Flow, Peer, ProgressThread, Qos, Request, Session};

use crate::median;

/// Of each size, in turns, after one that has grown the sessions' tables.
const ROUNDS: usize = 3;

/// What the flows have queued together, however many they are.
const MESSAGES_OF_FLOWS: usize = 100_000;

type Buffer = Vec<u64>;

/// Builds a backlog of this size and empties it. Gives the time, and the number of messages.
type Case = fn(&Pair, usize) -> (Duration, usize);

const CASES: [(&str, usize, Case); 7] = [
    ("messages queued at the sender", 100_000, queued),
    ("unexpected messages, taken in order", 100_000, |pair, count| unexpected(pair, count, false)),
    ("unexpected messages, taken at random", 100_000, |pair, count| unexpected(pair, count, true)),
    ("posted receives, matched in order", 10_000, |pair, count| posted(pair, count, false)),
    ("posted receives, matched at random", 10_000, |pair, count| posted(pair, count, true)),
    ("flows with no QoS", 1_000, |pair, count| flows(pair, count, |_| Qos::fifo())),
    ("flows with weights, on 4 levels", 1_000, |pair, count| flows(pair, count, weighted)),
];

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap()
}

fn weighted(label: u32) -> Qos {
    Qos::priority(-((label % 4) as i32)).with_weight(1 + (label % 3) as u16)
}

struct Pair {
    sender: Session,
    receiver: Session,
    to: Peer,
    from: Peer,
}

impl Pair {
    fn new() -> Pair {
        let builder = || Session::builder().drivers("shm").progress(ProgressThread::Off);
        let sender = builder().build().unwrap();
        let receiver = builder().key(sender.key().clone()).build().unwrap();
        while sender.connect_timeout(receiver.address(), Duration::ZERO).unwrap().is_none() {
            receiver.progress();
        }
        Pair { to: sender.peers()[0], from: receiver.peers()[0], sender, receiver }
    }

    fn flows(&self, label: u32, qos: Qos) -> [Flow; 2] {
        [&self.sender, &self.receiver].map(|session| session.flow(label, qos.clone()).unwrap())
    }

    fn send(&self, flow: &Flow, tag: u64) -> Request<&'static [u64]> {
        flow.isend(self.to, tag, &[7_u64][..]).unwrap()
    }

    fn settle(&self) {
        while self.sender.progress() | self.receiver.progress() {}
    }

    fn finish(&self, mut receive: Request<Buffer>, tag: u64) -> Buffer {
        while !receive.test() {
            self.sender.progress();
        }
        let (status, buffer) = receive.wait().unwrap();
        assert_eq!((status.tag(), buffer[0]), (tag, 7));
        buffer
    }

    fn receive<'a>(&self, messages: impl Iterator<Item = (&'a Flow, u64)>) {
        messages.fold(vec![0], |buffer, (flow, tag)| self.finish(flow.irecv(self.from, tag, buffer).unwrap(), tag));
    }
}

fn tags(count: usize, shuffled: bool) -> Vec<u64> {
    let mut tags = Vec::from_iter(0..count as u64);
    if shuffled {
        fastrand::Rng::with_seed(1).shuffle(&mut tags);
    }
    tags
}

fn finish_sends(sends: Vec<Request<&[u64]>>) {
    assert!(sends.into_iter().all(|send| send.wait().is_ok()));
}

/// The receiver makes no call until all have been sent.
fn queued(pair: &Pair, count: usize) -> (Duration, usize) {
    let ([out, into], start) = (pair.flows(0, Qos::fifo()), cpu_time());
    let sends = Vec::from_iter((0..count as u64).map(|tag| pair.send(&out, tag)));
    pair.receive((0..count as u64).map(|tag| (&into, tag)));
    finish_sends(sends);
    (cpu_time() - start, count)
}

/// Sends, with the receiver keeping up.
fn stream(pair: &Pair, out: &Flow, tags: &[u64]) {
    for batch in tags.chunks(64) {
        let sends = Vec::from_iter(batch.iter().map(|&tag| pair.send(out, tag)));
        pair.settle();
        finish_sends(sends);
    }
}

fn unexpected(pair: &Pair, count: usize, shuffled: bool) -> (Duration, usize) {
    let ([out, into], sent, taken) = (pair.flows(0, Qos::fifo()), tags(count, false), tags(count, shuffled));
    let start = cpu_time();
    stream(pair, &out, &sent);
    pair.receive(taken.iter().map(|&tag| (&into, tag)));
    (cpu_time() - start, count)
}

fn posted(pair: &Pair, count: usize, shuffled: bool) -> (Duration, usize) {
    let ([out, into], sent, buffers) = (pair.flows(0, Qos::fifo()), tags(count, shuffled), vec![vec![0]; count]);
    let start = cpu_time();
    let receives = Vec::from_iter((0..).zip(buffers).map(|(tag, buffer)| into.irecv(pair.from, tag, buffer).unwrap()));
    stream(pair, &out, &sent);
    (0..).zip(receives).for_each(|(tag, receive)| drop(pair.finish(receive, tag)));
    (cpu_time() - start, count)
}

/// All the flows have messages queued at once, and so compete in the scheduler and for credit.
fn flows(pair: &Pair, count: usize, qos: fn(u32) -> Qos) -> (Duration, usize) {
    let flows = Vec::from_iter((0..count as u32).map(|label| pair.flows(label, qos(label))));
    let (messages, start) = (|| flows.iter().cycle().zip(0..MESSAGES_OF_FLOWS as u64), cpu_time());
    let sends = Vec::from_iter(messages().map(|([out, _], tag)| pair.send(out, tag)));
    pair.receive(messages().map(|([_, into], tag)| (into, tag)));
    finish_sends(sends);
    (cpu_time() - start, MESSAGES_OF_FLOWS)
}

pub fn run() {
    println!(
        "CPU time to send and receive 8 B on shm, in ns: medians of {ROUNDS} rounds. The goal is a ratio under 2."
    );
    println!("{:38}  {:>7}  at that  at ten times  ratio", "backlog", "usual");
    for (name, usual, case) in CASES {
        let sizes = [usual, 10 * usual].map(|size| (Pair::new(), size));
        let cost = |(pair, size): &(Pair, usize)| {
            let (time, messages) = case(pair, *size);
            time.as_secs_f64() * 1e9 / messages as f64
        };
        let rounds = Vec::from_iter((0..=ROUNDS).map(|_| sizes.each_ref().map(cost)).skip(1));
        let [low, high] = [0, 1].map(|size| median(rounds.iter().map(|round| round[size])));
        println!("{name:38}  {usual:7}  {low:7.0}  {high:12.0}  {:5.2}", high / low);
    }
}
