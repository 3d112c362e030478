//! `overlap`: how much of a transfer goes on while the program makes no call, followed by what an [`idle`] session costs.

use std::time::{Duration, Instant};
use std::{mem, thread};

use anyhow::Result;
use serde_json::json;
use stratos::{ProgressThread, Qos};

use super::args::Plan;
use super::idle;
use super::pair::{Endpoint, Pair};
use super::report::{Report, figure, percent, rounded, table};
use super::rounds::{self, median};
use super::size::Size;

/// A sleep lasts this many plain transfers.
const SLEEP_FACTOR: f64 = 5.0;

/// Leaves the progress thread time to take over, however short the transfer.
const SHORTEST_SLEEP: Duration = Duration::from_millis(10);

/// The plain transfers whose median sets the length of the sleeps.
const TRIALS: usize = 5;

/// Who sleeps between posting and waiting: a name, and whether each rank does. Rank 0 sends.
const SLEEPERS: [(&str, [bool; 2]); 4] =
    [("nobody", [false, false]), ("sender", [true, false]), ("receiver", [false, true]), ("both", [true, true])];

const LEGEND: &str = "\
in calls  the time in the post and the wait of the side that slept; of the slower side, if both or neither did
hidden    the share of the faster plain transfer, in which nobody sleeps, that is gone from those calls
first     the sessions are new, so the transfer has to open the link

With the thread on, the goal is that 95% of 8 MiB is hidden.";

/// The cases that share a length of sleep, and a part of the table.
#[derive(Clone, Copy)]
struct Group {
    size: usize,
    first_contact: bool,
    sleep: Duration,
}

#[derive(Clone, Copy)]
struct Case {
    group: Group,
    sleeps: [bool; 2],
    threaded: bool,
}

/// What outlasts the turns.
struct Bench<'a> {
    pair: &'a Pair,
    /// An open link between sessions that have progress threads. Those of the pair have none.
    threaded: &'a Endpoint,
    buffer: Vec<u8>,
}

pub fn run(pair: &Pair, plan: &Plan) -> Result<Report> {
    let mut report = pair.with_new_session(ProgressThread::Auto, |threaded| {
        threaded.meet()?;
        Bench { pair, threaded, buffer: vec![0; plan.largest()] }.measure(&plan.sizes, plan.budget * 3 / 4)
    })?;
    idle::run(pair, plan.budget / 4, &mut report)?;
    Ok(report)
}

impl Bench<'_> {
    fn measure(&mut self, sizes: &[usize], budget: Duration) -> Result<Report> {
        let mut cases = Vec::new();
        for (&size, first_contact) in sizes.iter().flat_map(|size| [(size, false), (size, true)]) {
            let group = self.calibrate(size, first_contact)?;
            for (_, sleeps) in SLEEPERS {
                cases.extend([true, false].map(|threaded| Case { group, sleeps, threaded }));
            }
        }
        let times = rounds::interleave(self.pair, "transfers", budget, &mut cases, |case| self.turn(*case))?;
        Ok(report(&cases, &times))
    }

    fn calibrate(&mut self, size: usize, first_contact: bool) -> Result<Group> {
        let group = Group { size, first_contact, sleep: Duration::ZERO };
        let plain = Case { group, sleeps: [false; 2], threaded: true };
        let trials = (0..TRIALS).map(|_| Ok(plain.exposed(self.turn(plain)?))).collect::<Result<Vec<_>>>()?;
        let sleep = Duration::from_secs_f64(SLEEP_FACTOR * median(trials) / 1e6);
        Ok(Group { sleep: sleep.max(SHORTEST_SLEEP), ..group })
    }

    /// Gives each rank's time in its two calls, in µs.
    fn turn(&mut self, case: Case) -> Result<[f64; 2]> {
        let pair = self.pair;
        match (case.group.first_contact, case.threaded) {
            (true, true) => pair.with_new_session(ProgressThread::Auto, |endpoint| self.transfer(endpoint, case)),
            (true, false) => pair.with_new_session(ProgressThread::Off, |endpoint| self.transfer(endpoint, case)),
            (false, true) => self.transfer(self.threaded, case),
            (false, false) => self.transfer(&pair.stratos, case),
        }
    }

    fn transfer(&mut self, endpoint: &Endpoint, case: Case) -> Result<[f64; 2]> {
        let (round, peer, sends) = (self.pair.next_round(), endpoint.peer, endpoint.leads());
        let (flow, mut buffer) = (endpoint.session.flow(0, Qos::fifo())?, mem::take(&mut self.buffer));
        buffer.resize(case.group.size, 0);
        if sends {
            round.sent(0).fill(&mut buffer);
        }
        // In the pair's session, because a meeting in a new one would open its link.
        self.pair.stratos.get_set()?;

        let start = Instant::now();
        let request = if sends { flow.isend(peer, 0, buffer) } else { flow.irecv(peer, 0, buffer) }?;
        let posting = start.elapsed();
        if case.sleeps[endpoint.session.rank()] {
            thread::sleep(case.group.sleep);
        }
        let start = Instant::now();
        (_, self.buffer) = request.wait()?;
        let time = posting + start.elapsed();

        let times = endpoint.exchange(time.as_secs_f64() * 1e6)?;
        if !sends {
            round.expected(0).check(&self.buffer)?;
        }
        Ok(times)
    }
}

impl Case {
    fn is_plain(self) -> bool {
        self.sleeps == [false; 2]
    }

    /// Of the two ranks' times, the one that counts.
    fn exposed(self, times: [f64; 2]) -> f64 {
        (0..2).filter(|&rank| self.sleeps[rank] || self.is_plain()).map(|rank| times[rank]).fold(0.0, f64::max)
    }
}

fn report(cases: &[Case], times: &[Vec<[f64; 2]>]) -> Report {
    let exposed = |index: usize| median(times[index].iter().map(|&times| cases[index].exposed(times)));
    let (mut rows, mut records) = (Vec::new(), Vec::new());
    // A group has a row for each of the sleepers, the plain transfer first, and a row has two cases.
    for first in (0..cases.len()).step_by(2 * SLEEPERS.len()) {
        let Group { size, first_contact, sleep } = cases[first].group;
        let link = if first_contact { "first" } else { "open" };
        // The faster of the two, or a thread that slowed the plain transfer would seem to hide more of it.
        let plain = exposed(first).min(exposed(first + 1));
        rows.extend((first > 0).then(Vec::new));
        for (line, (sleeper, _)) in SLEEPERS.into_iter().enumerate() {
            let sleep_us = (line > 0).then_some(sleep.as_secs_f64() * 1e6);
            let mut row = vec![Size(size).to_string(), link.into(), sleeper.into()];
            row.push(sleep_us.map(figure).unwrap_or_default());
            for (column, thread) in ["on", "off"].into_iter().enumerate() {
                let index = first + 2 * line + column;
                let us = exposed(index);
                let hidden = sleep_us.map(|_| 1.0 - us / plain);
                let [sender, receiver] = [0, 1].map(|rank| rounded(median(times[index].iter().map(|both| both[rank]))));
                records.push(json!({
                    "test": "transfer", "size": size, "link": link, "sleeper": sleeper, "thread": thread,
                    "sleep_us": sleep_us.map(rounded), "sender_us": sender, "receiver_us": receiver,
                    "exposed_us": rounded(us), "plain_us": rounded(plain), "hidden": hidden.map(rounded),
                    "turns": times[index].len(),
                }));
                row.extend([figure(us), hidden.map(percent).unwrap_or_default()]);
            }
            rows.push(row);
        }
    }
    let header = [
        "size",
        "link",
        "who\nsleeps",
        "sleep",
        "thread on\nin calls",
        "thread on\nhidden",
        "thread off\nin calls",
        "thread off\nhidden",
    ];
    let title = "Transfers behind a sleep, with the progress thread on and off: medians in µs".into();
    Report::new(title, vec![table(&header, rows), LEGEND.into()], records)
}
