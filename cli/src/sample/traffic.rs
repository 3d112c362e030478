//! The traffic from which the library learns one peer's links. It is what any program could send.

use std::time::{Duration, Instant};

use anyhow::Result;
use stratos::{Flow, Forecast, Link, Qos};

use crate::bench::pair::Endpoint;
use crate::bench::size::{KIB, MIB};
use crate::bench::transfer::{Timed, Transfers};

/// The shares of the time that go to latency, to bandwidth, and to checking forecasts.
const SHARES: [f64; 3] = [0.1, 0.4, 0.5];

/// The small sends between two looks at the clock.
const BATCH: usize = 16;

/// Messages for bandwidth grow between these sizes, for as long as a rail's time still allows several.
const SMALLEST: usize = 64 * KIB;
const LARGEST: usize = 8 * MIB;

/// What rank 0 found.
pub struct Sample {
    pub links: Vec<Link>,
    pub sizes: Vec<Checked>,
}

pub struct Checked {
    pub size: usize,
    /// As it was at the end.
    pub forecast: Forecast,
    /// Empty if the size would have taken too long.
    pub transfers: Vec<Timed>,
}

/// Both ends call this together.
pub fn sample(endpoint: &Endpoint, sizes: &[usize], budget: Duration) -> Result<Sample> {
    let (links, mut transfers) = (endpoint.settled_links()?, Transfers::new(endpoint));
    let [latency, bandwidth, checking] = SHARES.map(|share| budget.mul_f64(share));
    for link in &links {
        let flow = endpoint.session.flow(0, Qos::fifo().with_rail(link.rail.clone()))?;
        send_small(endpoint, &flow, latency / links.len() as u32)?;
        send_large(&mut transfers, &flow, bandwidth / links.len() as u32)?;
    }
    let timed = check(&mut transfers, &endpoint.session.flow(0, Qos::fifo())?, sizes, checking)?;

    // The other end stays until this one has read the figures, which go with the links.
    let checked = |(&size, timed)| Ok(Checked { size, forecast: transfers.forecast(size)?, transfers: timed });
    let sizes = sizes.iter().zip(timed).map(checked).collect::<Result<_>>()?;
    let links = endpoint.session.links(endpoint.peer)?;
    endpoint.meet()?;
    Ok(Sample { links, sizes })
}

/// A synchronous send waits for the receiver's answer, which gives the library a round trip.
fn send_small(endpoint: &Endpoint, flow: &Flow, length: Duration) -> Result<()> {
    let (start, mut bytes) = (Instant::now(), [0_u8; 8]);
    loop {
        for _ in 0..BATCH {
            if endpoint.leads() {
                flow.synchronous().send(endpoint.peer, 0, &bytes)?;
            } else {
                flow.recv(endpoint.peer, 0, &mut bytes)?;
            }
        }
        if endpoint.decide(start.elapsed() >= length)? {
            return Ok(());
        }
    }
}

fn send_large(transfers: &mut Transfers, flow: &Flow, length: Duration) -> Result<()> {
    let (start, mut size) = (Instant::now(), SMALLEST);
    loop {
        let quick = transfers.time(flow, size, None)?.time < length / 16;
        if transfers.endpoint.decide(start.elapsed() >= length)? {
            return Ok(());
        }
        if transfers.endpoint.decide(quick)? {
            size = LARGEST.min(2 * size);
        }
    }
}

/// Times the sizes round after round, but none that is forecast to take longer than all may.
fn check(transfers: &mut Transfers, flow: &Flow, sizes: &[usize], length: Duration) -> Result<Vec<Vec<Timed>>> {
    let (start, mut timed) = (Instant::now(), Vec::from_iter(sizes.iter().map(|_| Vec::new())));
    loop {
        let mut any = false;
        for (&size, timed) in sizes.iter().zip(&mut timed) {
            if transfers.endpoint.decide(transfers.forecast(size)?.time <= length)? {
                timed.push(transfers.time(flow, size, None)?);
                any = true;
            }
        }
        if transfers.endpoint.decide(!any || start.elapsed() >= length)? {
            return Ok(timed);
        }
    }
}
