//! `tail`: how long small pings take, and how long the slowest take, while bulk data fills the link.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;
use stratos::{Any, Flow, Priority, Qos, Strategy};

use super::args::Plan;
use super::bulk::{Bulk, Pool};
use super::pair::{Endpoint, Pair};
use super::report::{self, Report, figure, percentiles_us, rounded, table};
use super::rounds::{self, median};
use super::size::Size;

/// Long enough for many bulk messages, so that the start and the end count for little.
const TURN: Duration = Duration::from_millis(50);

/// The nanoseconds between an answer and the next ping, drawn at random. Pings sent back to back would crowd into the
/// bulk's quiet moments, and take the CPU from it.
pub const GAP: std::ops::Range<u64> = 50_000..150_000;

const PING: u64 = 0;
const STOP: u64 = 1;

const LEGEND: &str = "\
idle       pings with no QoS, and no bulk
aggregate  pings and bulk in one queue
the rest   the policy of the ping flow, with priority set high; the bulk has no QoS";

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Idle,
    Aggregate,
    Policy(&'static str),
}

const KINDS: [Kind; 6] = [
    Kind::Idle,
    Kind::Aggregate,
    Kind::Policy("fifo"),
    Kind::Policy("priority"),
    Kind::Policy("latency"),
    Kind::Policy("rate"),
];

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Kind::Idle => "idle",
            Kind::Aggregate => "aggregate",
            Kind::Policy(name) => name,
        }
    }

    fn qos(self) -> Qos {
        match self {
            Kind::Idle | Kind::Aggregate => Qos::fifo(),
            Kind::Policy("priority") => Qos::priority(Priority::HIGH),
            Kind::Policy(name) => Qos::policy(name),
        }
    }
}

#[derive(Clone, Copy)]
enum Case {
    Pings(usize, Kind),
    BulkAlone,
}

/// What one turn gave.
struct Sample {
    round_trips: Vec<Duration>,
    bulk_mb_s: f64,
}

pub fn run(pair: &Pair, plan: &Plan, bulk_size: usize) -> Result<Report> {
    let pings = plan.sizes.iter().flat_map(|&size| KINDS.map(|kind| Case::Pings(size, kind)));
    let mut cases: Vec<_> = [Case::BulkAlone].into_iter().chain(pings).collect();
    let (length, mut pool) = (rounds::turn_length(TURN, plan.budget, cases.len()), Pool::new(bulk_size));
    let samples =
        rounds::interleave(pair, "pings", plan.budget, &mut cases, |case| turn(pair, *case, &mut pool, length))?;
    report(&cases, &samples, Size(bulk_size))
}

fn turn(pair: &Pair, case: Case, pool: &mut Pool, length: Duration) -> Result<Sample> {
    let Case::Pings(size, kind) = case else {
        let bulk = Bulk::start(pair, &pair.stratos, pool, [Qos::fifo()], length)?;
        return Ok(Sample { round_trips: Vec::new(), bulk_mb_s: bulk.finish()?[0] });
    };
    let endpoint = pair.endpoint(if kind == Kind::Aggregate { Strategy::Aggregate } else { Strategy::Stratos });
    let flow = endpoint.session.flow(0, kind.qos())?;
    let mut bulk = Bulk::start(pair, endpoint, pool, (kind != Kind::Idle).then(Qos::fifo), length)?;
    let pings = Pings { pair, endpoint, flow: &flow, size };
    let round_trips = if pair.leads() { pings.ask(&mut bulk)? } else { pings.echo(&mut bulk).map(|()| Vec::new())? };
    Ok(Sample { round_trips, bulk_mb_s: bulk.finish()?.first().copied().unwrap_or(0.0) })
}

struct Pings<'a> {
    pair: &'a Pair,
    endpoint: &'a Endpoint,
    flow: &'a Flow,
    size: usize,
}

impl Pings<'_> {
    /// Rank 0 pings for as long as the bulk runs, and at least once.
    fn ask(&self, bulk: &mut Bulk) -> Result<Vec<Duration>> {
        let (peer, mut round_trips) = (self.endpoint.peer, Vec::new());
        let (mut ping, mut pong) = (vec![0; self.size], vec![0; self.size]);
        while round_trips.is_empty() || bulk.is_running() {
            let content = self.pair.next_round().sent(0);
            content.fill(&mut ping);
            bulk.watch(self.flow.irecv(peer, PING, pong)?)?;
            bulk.pause(Duration::from_nanos(fastrand::u64(GAP)))?;

            let start = Instant::now();
            let sending = self.flow.isend(peer, PING, ping)?;
            (_, pong) = bulk.wait()?;
            round_trips.push(start.elapsed());

            (_, ping) = sending.wait()?;
            content.check(&pong)?;
        }
        self.flow.send(peer, STOP, "")?;
        Ok(round_trips)
    }

    /// Rank 1 sends each ping back as it came, so that rank 0's check covers both ways.
    fn echo(&self, bulk: &mut Bulk) -> Result<()> {
        let mut buffer = vec![0; self.size];
        loop {
            bulk.watch(self.flow.irecv(self.endpoint.peer, Any, buffer)?)?;
            let (status, ping) = bulk.wait()?;
            if status.tag() == STOP {
                return Ok(());
            }
            self.flow.send(self.endpoint.peer, PING, &ping)?;
            // Only to keep count with rank 0.
            self.pair.next_round();
            buffer = ping;
        }
    }
}

fn report(cases: &[Case], samples: &[Vec<Sample>], bulk_size: Size) -> Result<Report> {
    let throughput = |samples: &[Sample]| median(samples.iter().map(|sample| sample.bulk_mb_s));
    let (alone, mut rows, mut records) = (throughput(&samples[0]), Vec::new(), Vec::new());
    let mut all_pings = Vec::new();
    for (case, samples) in cases.iter().zip(samples) {
        let &Case::Pings(size, kind) = case else { continue };
        let halves = samples.iter().flat_map(|sample| &sample.round_trips).map(|trip| trip.as_nanos() as u64 / 2);
        let (pings, mb_s) = (halves.clone().count(), throughput(samples));
        all_pings.push(report::Pings { size, case: kind.name(), half_trips_ns: halves.clone().collect() });
        let [p50, p99, p999] = percentiles_us(halves, [0.5, 0.99, 0.999])?;
        records.push(json!({
            "size": size, "case": kind.name(), "p50_us": p50, "p99_us": p99, "p999_us": p999, "pings": pings,
            "bulk_size": bulk_size.0, "bulk_mb_s": rounded(mb_s), "bulk_alone_mb_s": rounded(alone),
        }));

        rows.extend((kind == KINDS[0] && !rows.is_empty()).then(Vec::new));
        let mut row = vec![Size(size).to_string(), kind.name().into(), pings.to_string()];
        row.extend([p50, p99, p999].map(figure));
        if kind != Kind::Idle {
            row.extend([figure(mb_s), format!("{:.0}%", 100.0 * mb_s / alone)]);
        }
        rows.push(row);
    }
    let header = ["size", "case", "pings", "p50", "p99", "p99.9", "bulk\nMB/s", "of bulk\nalone"];
    let legend = format!("{LEGEND}\n\nWith no pings, the bulk alone moves {} MB/s.", figure(alone));
    let title = format!("Pings beside a stream of {bulk_size} messages: half round trips in µs");
    Ok(Report { pings: all_pings, ..Report::new(title, vec![table(&header, rows), legend.into()], records) })
}
