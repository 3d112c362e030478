//! What is done to a run at one of its steps.

use std::time::Duration;

use fastrand::Rng;
use stratos::sim::Lanes;

#[derive(Clone, Copy, Debug)]
pub enum Blow {
    Kill(usize),
    Close(usize),
    Stall { from: usize, to: usize, lanes: Lanes, stalled: bool },
}

/// Blows, each with its delay from the step.
pub type Fault = Vec<(Duration, Blow)>;

/// The kinds of fault in a cluster of this size: all, or else a choice of one kill, the stall, and one of the rest.
pub fn kinds(ranks: usize, choice: Option<&mut Rng>) -> Vec<usize> {
    match choice {
        None => (0..ranks + 4).collect(),
        Some(rng) => vec![rng.usize(..ranks), ranks + 1, ranks + [0, 2, 3][rng.usize(..3)]],
    }
}

/// Each rank is killed in turn. The details of the other kinds are random.
pub fn fault(kind: usize, ranks: usize, rng: &mut Rng) -> Fault {
    let rank = rng.usize(..ranks);
    let other = (rank + rng.usize(1..ranks)) % ranks;
    let soon = Duration::from_micros(rng.u64(..60));
    match kind.checked_sub(ranks) {
        None => vec![(Duration::ZERO, Blow::Kill(kind))],
        Some(0) => vec![(Duration::ZERO, Blow::Close(rank))],
        Some(1) => stall(rank, other, rng),
        Some(2) => [stall(rank, other, rng), vec![(soon, Blow::Kill(if rng.bool() { rank } else { other }))]].concat(),
        _ => [stall(rank, other, rng), vec![(soon, Blow::Close(if rng.bool() { rank } else { other }))]].concat(),
    }
}

/// One way or both, for less than a round trip, for long enough that a window lapses, or for longer than a link that is
/// half broken is read.
fn stall(one: usize, other: usize, rng: &mut Rng) -> Fault {
    let lanes = [Lanes::All, Lanes::Express, Lanes::Main][rng.usize(..3)];
    let span = Duration::from_micros(match rng.u8(..32) {
        0 => 1_200_000,
        1..16 => rng.u64(..100),
        _ => rng.u64(200..3000),
    });
    let ways = [(one, other), (other, one)].into_iter().take(rng.usize(1..3));
    let blows = |(from, to)| {
        [(Duration::ZERO, true), (span, false)]
            .map(|(delay, stalled)| (delay, Blow::Stall { from, to, lanes, stalled }))
    };
    ways.flat_map(blows).collect()
}
