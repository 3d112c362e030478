//! `rate`: how many messages a second one flow carries, followed by the [`shares`] of several, and by [`threads`].

use std::time::Instant;

use anyhow::Result;
use serde_json::json;
use stratos::{Flow, Qos, Strategy};

use super::args::Plan;
use super::pair::{Endpoint, Pair};
use super::report::{Report, figure, rounded, table};
use super::size::{MIB, Size};
use super::{rounds, shares, threads};

/// The messages sent for each answer. Enough that the answer's round trip counts for little.
pub const BURST: usize = 256;

/// A burst of large messages is cut down to this many bytes, or to one message.
const BURST_BYTES: usize = 16 * MIB;

const STRATEGIES: [(Strategy, &str); 2] = [(Strategy::Stratos, "stratos"), (Strategy::Aggregate, "aggregate")];

pub fn run(pair: &Pair, plan: &Plan) -> Result<Report> {
    let cases: Vec<_> = plan.sizes.iter().flat_map(|&size| STRATEGIES.map(|(strategy, _)| (size, strategy))).collect();
    let mut buffer = vec![0; BURST_BYTES.max(plan.largest())];
    let reference = |&(size, _): &_| (size, Strategy::Stratos);
    let rates =
        rounds::medians(pair, "message rates", plan.budget / 4, &cases, reference, |&(size, strategy), bursts| {
            turn(pair, strategy, size, &mut buffer, bursts)
        })?;
    let mut report = report(&plan.sizes, &rates);
    shares::run(pair, plan.budget / 2, &mut report)?;
    threads::run(pair, plan.budget / 4, &mut report)?;
    Ok(report)
}

/// Gives the messages per second.
fn turn(pair: &Pair, strategy: Strategy, size: usize, buffer: &mut [u8], bursts: u64) -> Result<f64> {
    let (endpoint, round) = (pair.endpoint(strategy), pair.next_round());
    let (flow, peer, leads) = (endpoint.session.flow(0, Qos::fifo())?, endpoint.peer, endpoint.leads());
    let messages = (BURST_BYTES / size.max(1)).clamp(1, BURST);
    let buffer = &mut buffer[..messages * size];
    if leads {
        round.sent(0).fill(buffer);
    }
    endpoint.get_set()?;
    let start = Instant::now();
    for tag in 0..bursts {
        burst(endpoint, &flow, tag, messages, buffer)?;
        if leads { flow.recv(peer, tag, &mut [0_u8; 0]).map(drop) } else { flow.send(peer, tag, "") }?;
    }
    let time = start.elapsed();
    endpoint.meet()?;
    if !leads {
        round.expected(0).check(buffer)?;
    }
    Ok((bursts * messages as u64) as f64 / time.as_secs_f64())
}

/// Sends `messages` from rank 0 to rank 1, all under way at once. Each has its own equal part of `buffer`.
pub fn burst(endpoint: &Endpoint, flow: &Flow, tag: u64, messages: usize, mut buffer: &mut [u8]) -> Result<()> {
    let (size, peer, leads) = (buffer.len() / messages, endpoint.peer, endpoint.leads());
    Ok(endpoint.session.scope(|scope| {
        for _ in 0..messages {
            let part = buffer.split_off_mut(..size).expect("the buffer holds a burst");
            if leads { scope.isend(flow, peer, tag, part) } else { scope.irecv(flow, peer, tag, part) }?;
        }
        Ok(())
    })?)
}

fn report(sizes: &[usize], rates: &[f64]) -> Report {
    let (mut rows, mut records) = (Vec::new(), Vec::new());
    for (&size, &[stratos, aggregate]) in sizes.iter().zip(rates.as_chunks().0) {
        let mb_s = |rate: f64| rate * size as f64 / 1e6;
        for ((_, strategy), rate) in STRATEGIES.into_iter().zip([stratos, aggregate]) {
            records.push(json!({
                "test": "messages", "size": size, "strategy": strategy,
                "messages_s": rounded(rate), "mb_s": rounded(mb_s(rate)),
            }));
        }
        let figures = [stratos, aggregate, mb_s(stratos), mb_s(aggregate)].map(figure);
        rows.push([&[Size(size).to_string()], &figures[..], &[format!("{:.2}x", stratos / aggregate)]].concat());
    }
    let header = [
        "size",
        "stratos\nmessages/s",
        "aggregate\nmessages/s",
        "stratos\nMB/s",
        "aggregate\nMB/s",
        "rate, stratos\n/ aggregate",
    ];
    let paragraphs = vec!["One FIFO flow:".into(), table(&header, rows)];
    Report::new("Message rates, and the shares that weights and caps yield: medians".into(), paragraphs, records)
}
