//! `reactivity`: how soon a waiting thread notices a message while other threads compute, and what that costs it.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use stratos::Reactivity;

use super::args::Plan;
use super::events::{self, COMPUTE_STEP, Case, Sample, Waiter};
use super::host::Bells;
use super::pair::Pair;
use super::report::{Report, figure, percentiles_us, rounded, table};
use super::rounds::{self, median};
use super::size::Size;

/// Many of the kernel's time slices, so that the start of the threads counts for little.
const TURN: Duration = Duration::from_millis(75);

const HIGH: Waiter = Waiter::Grade(Reactivity::High);
const LOW: Waiter = Waiter::Grade(Reactivity::Low);
const LIBRARY_WAITERS: [Waiter; 4] = [HIGH, Waiter::Grade(Reactivity::Normal), LOW, Waiter::Polling];

/// One case's figures, in µs.
struct Outcome {
    case: Case,
    events: usize,
    /// The median and the 99th percentile, if the ranks share a clock.
    reaction: Option<[f64; 2]>,
    round_trip: [f64; 2],
    /// `None` for a program that polls, which is busy all the time.
    cpu: Option<f64>,
}

/// `loads` are the numbers of compute threads, or empty for the default ones.
pub fn run(pair: &Pair, plan: &Plan, loads: &[u16]) -> Result<Report> {
    let bells = Bells::share(pair)?;
    let [_, cores] = pair.stratos.exchange(thread::available_parallelism()?.get())?;
    let mut loads: Vec<_> = loads.iter().copied().map(usize::from).collect();
    if loads.is_empty() {
        loads = vec![0, cores, 2 * cores];
    }
    loads.sort_unstable();
    loads.dedup();

    let mut cases = Vec::new();
    for threads in loads {
        cases.extend(bells.is_some().then_some(Case { threads, size: 0, waiter: Waiter::Eventfd }));
        cases.extend(plan.sizes.iter().flat_map(|&size| LIBRARY_WAITERS.map(|waiter| Case { threads, size, waiter })));
    }
    let (length, mut buffer) = (rounds::turn_length(TURN, plan.budget, cases.len()), vec![0; plan.largest()]);
    let samples = rounds::interleave(pair, "reactions", plan.budget, &mut cases, |case| {
        events::turn(pair, bells.as_ref(), *case, &mut buffer, length)
    })?;
    let outcomes = cases.into_iter().zip(samples).map(|(case, samples)| Outcome::of(case, &samples));
    Ok(report(&outcomes.collect::<Result<Vec<_>>>()?, cores))
}

impl Outcome {
    fn of(case: Case, samples: &[Sample]) -> Result<Outcome> {
        let percentiles =
            |times: fn(&Sample) -> &[u64]| percentiles_us(samples.iter().flat_map(times).copied(), [0.5, 0.99]);
        Ok(Outcome {
            case,
            events: samples.iter().map(|sample| sample.round_trips.len()).sum(),
            reaction: (!samples[0].reactions.is_empty()).then_some(percentiles(|sample| &sample.reactions)?),
            round_trip: percentiles(|sample| &sample.round_trips)?,
            cpu: (case.waiter != Waiter::Polling).then(|| median(samples.iter().map(|sample| sample.cpu_us))),
        })
    }

    fn name(&self) -> &'static str {
        match self.case.waiter {
            HIGH => "high",
            LOW => "low",
            Waiter::Grade(_) => "normal",
            Waiter::Polling => "polling",
            Waiter::Eventfd => "eventfd",
        }
    }

    /// For a grade: its p99 over that of the `eventfd`, and polling's median over its own, under the same load.
    fn ratios(&self, all: &[Outcome]) -> Option<[f64; 2]> {
        let reaction_of = |case| all.iter().find(|other| other.case == case)?.reaction;
        let [p50, p99] = self.reaction.filter(|_| matches!(self.case.waiter, Waiter::Grade(_)))?;
        let [_, bare] = reaction_of(Case { size: 0, waiter: Waiter::Eventfd, ..self.case })?;
        let [polling, _] = reaction_of(Case { waiter: Waiter::Polling, ..self.case })?;
        Some([p99 / bare, polling / p50])
    }

    fn size(&self) -> Option<usize> {
        (self.case.waiter != Waiter::Eventfd).then_some(self.case.size)
    }

    fn record(&self, ratios: Option<[f64; 2]>, cores: usize) -> Value {
        let part = |figures: Option<[f64; 2]>, index: usize| figures.map(|figures| rounded(figures[index]));
        json!({
            "threads": self.case.threads, "cores": cores, "size": self.size(), "case": self.name(),
            "events": self.events, "p50_us": part(self.reaction, 0), "p99_us": part(self.reaction, 1),
            "round_trip_p50_us": self.round_trip[0], "round_trip_p99_us": self.round_trip[1],
            "cpu_us": self.cpu.map(rounded), "p99_over_eventfd": part(ratios, 0), "polling_over_p50": part(ratios, 1),
        })
    }

    fn row(&self, ratios: Option<[f64; 2]>) -> Vec<String> {
        let size = self.size().map(|size| Size(size).to_string()).unwrap_or_default();
        let mut row = vec![self.case.threads.to_string(), size, self.name().into(), self.events.to_string()];
        row.extend(self.reaction.map(|reaction| reaction.map(figure)).unwrap_or_default());
        row.extend(self.round_trip.map(figure));
        row.push(self.cpu.map(figure).unwrap_or_default());
        row.extend(ratios.into_iter().flatten().map(|ratio| format!("{}x", figure(ratio))));
        row
    }
}

fn report(outcomes: &[Outcome], cores: usize) -> Report {
    let (mut rows, mut records) = (Vec::new(), Vec::new());
    for load in outcomes.chunk_by(|one, next| one.case.threads == next.case.threads) {
        rows.extend((!rows.is_empty()).then(Vec::new));
        for outcome in load {
            let ratios = outcome.ratios(load);
            rows.push(outcome.row(ratios));
            records.push(outcome.record(ratios, cores));
        }
    }
    let header = [
        "compute\nthreads",
        "size",
        "waiter",
        "events",
        "reaction\np50",
        "reaction\np99",
        "trip\np50",
        "trip\np99",
        "CPU per\nevent",
        "p99 /\neventfd",
        "polling\n/ p50",
    ];
    let legend = format!(
        "reaction  from rank 0's request until the waiter on rank 1 has it\n\
         trip      from the request until the data has reached rank 0, which the load delays too\n\
         eventfd   a waiter with no library, and no data\n\
         polling   a program that tests for the request between compute steps of {COMPUTE_STEP:?}"
    );
    let closing = if outcomes[0].reaction.is_some() {
        "With twice as many compute threads as CPUs, the goals for high are at most 1.5x and at least 10x."
    } else {
        "The ranks share no host or no clock, so only the trips are measured."
    };
    let plural = if cores == 1 { "" } else { "s" };
    let title = format!("Reactions beside compute threads on {cores} CPU{plural}: times in µs");
    Report::new(title, vec![table(&header, rows), legend.into(), closing.into()], records)
}
