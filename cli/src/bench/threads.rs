//! The last part of `rate`: the messages a second of several threads that share a session, beside those of one.

use std::sync::Barrier;
use std::time::{Duration, Instant};
use std::{panic, thread};

use anyhow::Result;
use serde_json::json;
use stratos::{Flow, Qos};

use super::pair::{Endpoint, Pair, Round};
use super::rate::{BURST, burst};
use super::report::{Report, figure, percent, rounded, table};
use super::rounds;

const MESSAGE: usize = 8;
const THREADS: [usize; 2] = [1, 8];

/// Many of the kernel's time slices, so that the threads do not simply run one after the other.
const TURN: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
struct Case {
    threads: usize,
    /// Whether a rank's threads stay on its one CPU. There they never run at once, and so seldom meet at a lock.
    pinned: bool,
}

/// Measures the rates, and adds them to `report`.
pub fn run(pair: &Pair, budget: Duration, report: &mut Report) -> Result<()> {
    let mut cases = [true, false].map(|pinned| THREADS.map(|threads| Case { threads, pinned })).concat();
    let length = rounds::turn_length(TURN, budget, cases.len());
    let rates = rounds::interleave(pair, "threads", budget, &mut cases, |case| turn(pair, *case, length))?;

    let mut rows = Vec::new();
    for (index, Case { threads, pinned }) in cases.into_iter().enumerate() {
        let alone = &rates[index - index % THREADS.len()];
        let rate = rounds::paired_median(&rates[index], alone);
        let ratio = rate / rounds::median(alone.iter().copied());
        report.records.push(json!({
            "test": "threads", "size": MESSAGE, "threads": threads, "pinned": pinned,
            "messages_s": rounded(rate), "mb_s": rounded(rate * MESSAGE as f64 / 1e6), "ratio": rounded(ratio),
        }));
        let place = if pinned { "the rank's CPU" } else { "any CPU" };
        rows.push(vec![place.into(), threads.to_string(), figure(rate), percent(ratio)]);
    }
    report.paragraphs.extend([
        format!(
            "Threads at both ranks, each with its own flow of {MESSAGE} B messages; the goal is 70% of one thread:"
        )
        .into(),
        table(&["running on", "threads", "messages/s\nin all", "of one\nthread"], rows),
    ]);
    Ok(())
}

/// Gives the messages per second, from the start of the first thread to the end of the last.
fn turn(pair: &Pair, case: Case, length: Duration) -> Result<f64> {
    let (endpoint, round, allowed) = (&pair.stratos, pair.next_round(), &pair.allowed);
    let flows = (0..case.threads as u32).map(|label| endpoint.session.flow(label, Qos::fifo()));
    let (flows, line) = (flows.collect::<Result<Vec<_>, _>>()?, Barrier::new(case.threads));
    let work = |flow| {
        if !case.pinned {
            allowed.release();
        }
        // One thread meets the other rank for all, once they are all there.
        let met = if line.wait().is_leader() { endpoint.get_set() } else { Ok(()) };
        line.wait();
        met?;
        stream(endpoint, flow, round, length)
    };
    let runs = thread::scope(|scope| {
        let threads: Vec<_> = flows.iter().map(|flow| scope.spawn(|| work(flow))).collect();
        let runs = threads.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| panic::resume_unwind(panic)));
        runs.collect::<Result<Vec<_>>>()
    })?;
    endpoint.meet()?;

    if !pair.leads() {
        runs.iter().enumerate().try_for_each(|(flow, run)| round.expected(flow).check(&run.buffer))?;
    }
    let (start, end) = (runs.iter().map(|run| run.start).min(), runs.iter().map(|run| run.end).max());
    let time = end.zip(start).map(|(end, start)| end - start).expect("there is a thread");
    Ok(runs.iter().map(|run| run.messages).sum::<usize>() as f64 / time.as_secs_f64())
}

/// What one thread did.
struct Run {
    start: Instant,
    end: Instant,
    messages: usize,
    /// The last burst.
    buffer: Vec<u8>,
}

/// Moves bursts for `length`. Rank 1 posts its receives ahead, so it is the one to say whether another follows.
fn stream(endpoint: &Endpoint, flow: &Flow, round: Round, length: Duration) -> Result<Run> {
    let mut buffer = vec![0; BURST * MESSAGE];
    if endpoint.leads() {
        round.sent(flow.label() as usize).fill(&mut buffer);
    }
    let (start, mut bursts, mut more) = (Instant::now(), 0, [1_u8]);
    while more != [0] {
        burst(endpoint, flow, bursts, BURST, &mut buffer)?;
        if endpoint.leads() {
            flow.recv(endpoint.peer, bursts, &mut more)?;
        } else {
            more = [u8::from(start.elapsed() < length)];
            flow.send(endpoint.peer, bursts, &more)?;
        }
        bursts += 1;
    }
    Ok(Run { start, end: Instant::now(), messages: bursts as usize * BURST, buffer })
}
