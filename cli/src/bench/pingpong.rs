//! `pingpong`: what the `stratos` strategy costs a flow that asks for no QoS.

use std::time::Instant;

use anyhow::Result;
use serde_json::json;
use stratos::{Qos, Strategy};

use super::args::Plan;
use super::bare::{Bare, Lines};
use super::pair::Pair;
use super::report::{Report, figure, rounded, table};
use super::rounds::{self, half_trip_us};
use super::size::Size;

/// The bare loop moves one word.
const BARE_SIZE: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum Case {
    Library(usize, Strategy),
    Bare(Lines),
}

pub fn run(pair: &Pair, plan: &Plan, with_bare: bool) -> Result<Report> {
    let mut sizes = plan.sizes.clone();
    if with_bare && !sizes.contains(&BARE_SIZE) {
        sizes.insert(0, BARE_SIZE);
    }
    let mut cases = Vec::new();
    for &size in &sizes {
        if with_bare && size == BARE_SIZE {
            cases.extend([Lines::Shared, Lines::OneEachWay].map(Case::Bare));
        }
        cases.extend([Strategy::Stratos, Strategy::Aggregate].map(|strategy| Case::Library(size, strategy)));
    }

    let mut bare = with_bare.then(|| Bare::share(pair)).transpose()?;
    let [mut outgoing, mut incoming] = [(); 2].map(|()| vec![0; plan.largest().max(BARE_SIZE)]);
    let reference = |case: &Case| match *case {
        Case::Library(size, _) => Case::Library(size, Strategy::Stratos),
        Case::Bare(_) => Case::Library(BARE_SIZE, Strategy::Stratos),
    };
    let times = rounds::medians(pair, "round trips", plan.budget, &cases, reference, |&case, trips| match case {
        Case::Library(size, strategy) => turn(pair, strategy, &mut outgoing[..size], &mut incoming[..size], trips),
        Case::Bare(lines) => bare.as_mut().expect("the case comes with its memory").turn(pair, lines, trips),
    })?;
    Ok(report(&sizes, |wanted| cases.iter().position(|&case| case == wanted).map(|index| times[index])))
}

/// Gives the half round trip, in µs.
fn turn(pair: &Pair, strategy: Strategy, outgoing: &mut [u8], incoming: &mut [u8], trips: u64) -> Result<f64> {
    let (endpoint, round) = (pair.endpoint(strategy), pair.next_round());
    let (flow, peer, leads) = (endpoint.session.flow(0, Qos::fifo())?, endpoint.peer, endpoint.leads());
    round.sent(0).fill(outgoing);
    let trip = |tag: u64, incoming: &mut [u8]| {
        if leads {
            flow.send(peer, tag, outgoing)?;
            flow.recv(peer, tag, incoming).map(drop)
        } else {
            flow.recv(peer, tag, incoming)?;
            flow.send(peer, tag, outgoing)
        }
    };
    // The first trip refills the caches after the other cases' turns. Its data must not pass for that of the timed ones.
    trip(0, incoming)?;
    incoming.fill(0);
    endpoint.get_set()?;
    let start = Instant::now();
    for tag in 1..=trips {
        trip(tag, incoming)?;
    }
    let time = start.elapsed();
    endpoint.meet()?;
    round.expected(0).check(incoming)?;
    Ok(half_trip_us(time, trips))
}

fn report(sizes: &[usize], time_of: impl Fn(Case) -> Option<f64>) -> Report {
    let (mut rows, mut records, mut notes) = (Vec::new(), Vec::new(), Vec::new());
    for &size in sizes {
        let [stratos, aggregate] = [Strategy::Stratos, Strategy::Aggregate]
            .map(|strategy| time_of(Case::Library(size, strategy)).expect("every size has both cases"));
        let [bare, shared] =
            [Lines::OneEachWay, Lines::Shared].map(|lines| time_of(Case::Bare(lines)).filter(|_| size == BARE_SIZE));
        let mb_s = |us: f64| size as f64 / us;
        let figures = [stratos, aggregate, mb_s(stratos), mb_s(aggregate)].map(figure);
        rows.push([&[Size(size).to_string()], &figures[..], &[format!("{:.2}x", stratos / aggregate)]].concat());

        let lines =
            [("stratos", Some(stratos)), ("aggregate", Some(aggregate)), ("bare", bare), ("bare-shared", shared)];
        for (strategy, us) in lines.into_iter().filter_map(|(strategy, us)| Some((strategy, us?))) {
            let mut record =
                json!({ "size": size, "strategy": strategy, "us": rounded(us), "mb_s": rounded(mb_s(us)) });
            if let Some(bare) = bare {
                record["ratio_to_bare"] = rounded(us / bare).into();
            }
            records.push(record);
        }
        let note = |bare: f64, on| {
            let (us, ratio) = (figure(bare), stratos / bare);
            format!("A bare spin loop on {on} takes {us} µs; 8 B under stratos takes {ratio:.2}x that.")
        };
        notes.extend(bare.zip(shared).map(|(bare, shared)| {
            [note(bare, "a cache line each way"), note(shared, "one line for both ways")].join("\n")
        }));
    }
    let header =
        ["size", "stratos\nµs", "aggregate\nµs", "stratos\nMB/s", "aggregate\nMB/s", "time, stratos\n/ aggregate"];
    let paragraphs = [table(&header, rows)].into_iter().chain(notes.into_iter().map(Into::into)).collect();
    Report::new("Ping-pong on one FIFO flow: median half round trips".into(), paragraphs, records)
}
