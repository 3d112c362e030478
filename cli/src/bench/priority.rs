//! `priority`: flow 0's round trip when other flows have each just submitted a message of the same size.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;
use stratos::{Flow, Priority, Qos, Strategy};

use super::args::Plan;
use super::pair::{Endpoint, Pair};
use super::report::{Report, figure, rounded, table};
use super::rounds::{self, half_trip_us, median};
use super::size::{KIB, Size};

/// How many other flows go first.
const FLOWS: [usize; 4] = [1, 2, 4, 8];

/// From this size up, `high` should take at most `GOAL_RATIO` times as long as `alone`, plus the time of two slices.
const GOAL_FROM: usize = 64 * KIB;
const GOAL_RATIO: f64 = 1.25;

const LEGEND: &str = "\
alone      flow 0 by itself, with no QoS
high       flow 0 has high priority, and the flows ahead of it low
aggregate  the same traffic with no QoS: one queue
worst      flow 0 has low priority, and the flows ahead of it high";

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Alone,
    Aggregate,
    High,
    Worst,
}

/// In the order of their turns, in which `High` is next to the case that it matters most to compare it with.
const KINDS: [Kind; 4] = [Kind::Aggregate, Kind::Worst, Kind::High, Kind::Alone];

#[derive(Clone, Copy, PartialEq)]
struct Case {
    size: usize,
    kind: Kind,
    /// The flows besides flow 0. `Alone` sends nothing on them, but goes through their buffers all the same.
    others: usize,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Kind::Alone => "alone",
            Kind::Aggregate => "aggregate",
            Kind::High => "high",
            Kind::Worst => "worst",
        }
    }

    fn qos(self, label: u32) -> Qos {
        match (self, label) {
            (Kind::Alone | Kind::Aggregate, _) => Qos::fifo(),
            (Kind::High, 0) | (Kind::Worst, 1..) => Qos::priority(Priority::HIGH),
            (Kind::High, 1..) | (Kind::Worst, 0) => Qos::priority(Priority::LOW),
        }
    }
}

impl Case {
    fn alone(size: usize, others: usize) -> Case {
        Case { size, kind: Kind::Alone, others }
    }
}

/// The longest slice in which the driver moves traffic that can be outranked.
fn slice_of(driver: &str) -> usize {
    if driver == "shm" { 24 * KIB } else { 64 * KIB }
}

pub fn run(pair: &Pair, plan: &Plan) -> Result<Report> {
    let slice = slice_of(pair.driver);
    let mut cases = vec![Case::alone(slice, 0)];
    for &size in &plan.sizes {
        for others in FLOWS {
            cases.extend(KINDS.map(|kind| Case { size, kind, others }));
        }
    }

    let buffer = || vec![0; plan.largest().max(slice)];
    let others = (0..FLOWS[FLOWS.len() - 1]).map(|_| buffer()).collect();
    let mut buffers = Buffers { outgoing: buffer(), incoming: buffer(), others };
    let reference = |case: &Case| Case::alone(case.size, case.others);
    let times = rounds::medians(pair, "round trips", plan.budget, &cases, reference, |&case, trips| {
        turn(pair, case, &mut buffers, trips)
    })?;
    let time_of = |wanted| times[cases.iter().position(|&case| case == wanted).expect("every case was measured")];
    Ok(report(&plan.sizes, slice, time_of))
}

/// Flow 0 goes both ways. The others go only from rank 0 to rank 1, and need one buffer each.
struct Buffers {
    outgoing: Vec<u8>,
    incoming: Vec<u8>,
    others: Vec<Vec<u8>>,
}

/// Gives the median half round trip, in µs.
fn turn(pair: &Pair, case: Case, buffers: &mut Buffers, trips: u64) -> Result<f64> {
    let endpoint = pair.endpoint(if case.kind == Kind::Aggregate { Strategy::Aggregate } else { Strategy::Stratos });
    // Open for this turn only: while a flow has a QoS, the session slices finely for the other cases too.
    let sent = if case.kind == Kind::Alone { 0 } else { case.others };
    let flows = (0..=sent as u32).map(|label| endpoint.session.flow(label, case.kind.qos(label)));
    let flows = flows.collect::<Result<Vec<_>, _>>()?;
    let (outgoing, incoming) = (&mut buffers.outgoing[..case.size], &mut buffers.incoming[..case.size]);
    let mut others: Vec<_> = buffers.others[..case.others].iter_mut().map(|buffer| &mut buffer[..case.size]).collect();

    let mut times = Vec::new();
    for _ in 0..trips {
        let round = pair.next_round();
        if pair.leads() {
            others.iter_mut().zip(1..).for_each(|(buffer, flow)| round.sent(flow).fill(buffer));
        }
        // Flow 0's buffers are touched last, so that they are as warm as they can be.
        incoming.fill(0);
        round.sent(0).fill(outgoing);
        if pair.leads() {
            times.push(half_trip_us(ask(endpoint, &flows, outgoing, incoming, &others)?, 1));
            endpoint.meet()?;
        } else {
            answer(endpoint, &flows, outgoing, incoming, &mut others)?;
            endpoint.meet()?;
            if case.kind == Kind::Alone {
                others.iter_mut().zip(1..).for_each(|(buffer, flow)| round.expected(flow).fill(buffer));
            }
            others.iter().zip(1..).try_for_each(|(buffer, flow)| round.expected(flow).check(buffer))?;
        }
        round.expected(0).check(incoming)?;
    }
    Ok(if pair.leads() { median(times) } else { 0.0 })
}

/// Rank 0's half of a trip. The clock runs from flow 0's send to its answer; the scope then waits for the other flows.
fn ask(endpoint: &Endpoint, flows: &[Flow], ping: &[u8], pong: &mut [u8], others: &[&mut [u8]]) -> Result<Duration> {
    Ok(endpoint.session.scope(|scope| {
        let answer = scope.irecv(&flows[0], endpoint.peer, 0, pong)?;
        endpoint.get_set()?;
        for (flow, buffer) in flows[1..].iter().zip(others) {
            scope.isend(flow, endpoint.peer, 0, buffer)?;
        }
        let start = Instant::now();
        flows[0].send(endpoint.peer, 0, ping)?;
        answer.wait()?;
        Ok(start.elapsed())
    })?)
}

/// Rank 1's half. Every receive is posted beforehand, so that the library alone decides what arrives first.
fn answer(endpoint: &Endpoint, flows: &[Flow], pong: &[u8], ping: &mut [u8], others: &mut [&mut [u8]]) -> Result<()> {
    Ok(endpoint.session.scope(|scope| {
        for (flow, buffer) in flows[1..].iter().zip(others) {
            scope.irecv(flow, endpoint.peer, 0, buffer)?;
        }
        let question = scope.irecv(&flows[0], endpoint.peer, 0, ping)?;
        endpoint.get_set()?;
        question.wait()?;
        flows[0].send(endpoint.peer, 0, pong)
    })?)
}

fn report(sizes: &[usize], slice: usize, time_of: impl Fn(Case) -> f64) -> Report {
    let slice_us = time_of(Case::alone(slice, 0));
    let (mut rows, mut records) = (Vec::new(), Vec::new());
    for &size in sizes {
        rows.extend((!rows.is_empty()).then(Vec::new));
        for others in FLOWS {
            let us = |kind| time_of(Case { size, kind, others });
            let alone = us(Kind::Alone);
            let goal = (size >= GOAL_FROM).then_some(GOAL_RATIO * alone + 2.0 * slice_us);
            for kind in [Kind::Alone, Kind::Aggregate, Kind::High, Kind::Worst] {
                records.push(json!({
                    "size": size, "flows": others, "case": kind.name(), "us": rounded(us(kind)),
                    "ratio": rounded(us(kind) / alone), "slice_us": rounded(slice_us),
                }));
            }
            let mut row = vec![Size(size).to_string(), others.to_string(), figure(alone)];
            let with_ratio = |kind| format!("{} {:>8}", figure(us(kind)), format!("({:.2}x)", us(kind) / alone));
            row.extend([Kind::High, Kind::Aggregate, Kind::Worst].map(with_ratio));
            let verdict = |goal| if us(Kind::High) <= goal { "met" } else { "missed" };
            row.extend(goal.map(|goal| format!("{} {:>6}", figure(goal), verdict(goal))));
            rows.push(row);
        }
    }
    let header = ["size", "flows\nahead", "alone", "high", "aggregate", "worst", "goal\nfor high"];
    let (from, slice, slice_us) = (Size(GOAL_FROM), Size(slice), figure(slice_us));
    let goal = format!("goal       from {from}: {GOAL_RATIO}x alone, plus two slices ({slice}, {slice_us} µs each)");
    let title = "Flow 0 behind other flows: median half round trips in µs, and their ratios to alone".into();
    Report::new(title, vec![table(&header, rows), format!("{LEGEND}\n{goal}").into()], records)
}
