//! One turn of `reactivity`: rank 0 asks for data at random moments, and rank 1 notices and answers.
//!
//! Each event has three messages. Rank 1 says that it is *ready*, rank 0 makes its *request*, and the *data* comes.

use std::ops::Range;
use std::time::Duration;
use std::{panic, thread};

use anyhow::{Context, Result};
use stratos::{Flow, Peer, Qos, Reactivity};

use super::compute;
use super::host::{Bells, monotonic_ns, thread_cpu_time};
use super::pair::Pair;

/// The microseconds between "ready" and the request, drawn at random. Longer than any waiter spins for.
const GAP: Range<u64> = 1000..2000;

/// How long a program that polls computes between two looks.
pub const COMPUTE_STEP: Duration = Duration::from_millis(5);

/// Rank 0 sleeps at once, as it does on an `eventfd`. If it spun it would keep a CPU from the waiter that it times.
const ASKER_GRADE: Reactivity = Reactivity::Low;

/// The events at the start of a turn that do not count, because the threads have only just been placed.
const WARM_UP: usize = 1;

const READY: u64 = 0;
const REQUEST: u64 = 1;
const DATA: u64 = 2;

/// How rank 1 notices a request.
#[derive(Clone, Copy, PartialEq)]
pub enum Waiter {
    /// It blocks on a flow of this grade.
    Grade(Reactivity),
    /// It tests a receive between steps of its own computing.
    Polling,
    /// It blocks on an `eventfd`, and answers on another. There is no library, and no data.
    Eventfd,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Case {
    pub threads: usize,
    pub size: usize,
    pub waiter: Waiter,
}

/// What one turn gave. Only rank 0's means anything.
pub struct Sample {
    /// From each request until the waiter had it, in ns. Empty unless the ranks share a clock.
    pub reactions: Vec<u64>,
    /// From each request until its data had come, in ns.
    pub round_trips: Vec<u64>,
    /// The waiter's CPU time for each event.
    pub cpu_us: f64,
}

/// What carries the three messages.
enum Channel<'a> {
    Flow { flow: Flow, peer: Peer, polls: bool },
    Bells(&'a Bells),
}

/// What one rank noted.
#[derive(Default)]
struct Log {
    /// When each request was made, or noticed.
    stamps: Vec<u64>,
    round_trips: Vec<u64>,
    cpu: Duration,
}

/// Runs about as many events as would fit in `length` if they took no time but their gaps.
pub fn turn(pair: &Pair, bells: Option<&Bells>, case: Case, buffer: &mut [u8], length: Duration) -> Result<Sample> {
    let (endpoint, round, leads) = (&pair.stratos, pair.next_round(), pair.leads());
    let (buffer, events) = (&mut buffer[..case.size], case.events_in(length));
    let flow = |grade, polls| -> Result<Channel> {
        let qos = Qos::fifo().with_reactivity(if leads { ASKER_GRADE } else { grade });
        Ok(Channel::Flow { flow: endpoint.session.flow(0, qos)?, peer: endpoint.peer, polls })
    };
    let channel = match case.waiter {
        Waiter::Grade(grade) => flow(grade, false)?,
        Waiter::Polling => flow(Reactivity::Normal, true)?,
        Waiter::Eventfd => Channel::Bells(bells.expect("the case comes with its eventfds")),
    };
    if !leads {
        round.sent(0).fill(buffer);
    }
    endpoint.meet()?;
    let log = if leads {
        on_new_thread("asker", || ask(&channel, events, buffer))
    } else {
        compute::beside(case.threads, || on_new_thread("waiter", || answer(&channel, events, buffer)))
    }?;

    let noticed = endpoint.collect(log.stamps.clone())?;
    let [_, cpu_us] = endpoint.exchange(log.cpu.as_secs_f64() * 1e6 / events as f64)?;
    if leads {
        round.expected(0).check(buffer)?;
    }
    let reactions = noticed.iter().zip(&log.stamps).skip(WARM_UP).map(|(noticed, made)| noticed.saturating_sub(*made));
    let reactions = if bells.is_some() { reactions.collect() } else { Vec::new() };
    Ok(Sample { reactions, round_trips: log.round_trips.into_iter().skip(WARM_UP).collect(), cpu_us })
}

impl Case {
    fn events_in(self, length: Duration) -> usize {
        let gap = Duration::from_micros(GAP.start.midpoint(GAP.end));
        let each = if self.waiter == Waiter::Polling { gap + COMPUTE_STEP } else { gap };
        (length.div_duration_f64(each) as usize).max(1)
    }
}

/// The kernel remembers how a thread has run, and a grade may change its settings. Neither must outlast the turn.
fn on_new_thread(name: &str, work: impl FnOnce() -> Result<Log> + Send) -> Result<Log> {
    thread::scope(|scope| {
        let thread = thread::Builder::new().name(name.into()).spawn_scoped(scope, work);
        thread.context("cannot start a thread")?.join().unwrap_or_else(|panic| panic::resume_unwind(panic))
    })
}

fn ask(channel: &Channel, events: usize, buffer: &mut [u8]) -> Result<Log> {
    let mut log = Log::default();
    for _ in 0..WARM_UP + events {
        channel.recv(READY, &mut [])?;
        thread::sleep(Duration::from_micros(fastrand::u64(GAP)));
        let start = monotonic_ns();
        channel.send(REQUEST, &[])?;
        channel.recv(DATA, buffer)?;
        log.round_trips.push(monotonic_ns() - start);
        log.stamps.push(start);
    }
    Ok(log)
}

fn answer(channel: &Channel, events: usize, data: &[u8]) -> Result<Log> {
    let (mut stamps, mut cpu_at_start) = (Vec::with_capacity(WARM_UP + events), Duration::ZERO);
    for event in 0..WARM_UP + events {
        if event == WARM_UP {
            cpu_at_start = thread_cpu_time();
        }
        channel.send(READY, &[])?;
        match channel {
            Channel::Flow { flow, peer, polls: true } => poll_between_steps(flow, *peer)?,
            _ => channel.recv(REQUEST, &mut [])?,
        }
        stamps.push(monotonic_ns());
        channel.send(DATA, data)?;
    }
    Ok(Log { stamps, cpu: thread_cpu_time() - cpu_at_start, ..Log::default() })
}

fn poll_between_steps(flow: &Flow, peer: Peer) -> Result<()> {
    let mut request = flow.irecv(peer, REQUEST, Vec::<u8>::new())?;
    // The first step is partly done already. Otherwise every request would come early in a step, and wait the longer.
    compute::run_for(COMPUTE_STEP.mul_f64(fastrand::f64()));
    while !request.test() {
        compute::run_for(COMPUTE_STEP);
    }
    request.wait()?;
    Ok(())
}

impl Channel<'_> {
    fn send(&self, tag: u64, data: &[u8]) -> Result<()> {
        match self {
            Channel::Flow { flow, peer, .. } => Ok(flow.send(*peer, tag, data)?),
            Channel::Bells(bells) => bells.ring(),
        }
    }

    fn recv(&self, tag: u64, buffer: &mut [u8]) -> Result<()> {
        match self {
            Channel::Flow { flow, peer, .. } => Ok(flow.recv(*peer, tag, buffer).map(drop)?),
            Channel::Bells(bells) => bells.wait(),
        }
    }
}
