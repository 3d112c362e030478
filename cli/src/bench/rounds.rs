//! Measures cases by short turns, so that whatever else the machine does falls on all of them alike.

use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::pair::Pair;

/// How long a counted turn should last. Trades the cost of starting one against how finely the cases alternate.
const TURN: Duration = Duration::from_millis(2);

/// The most by which a case's count grows from one turn to the next, in case the short turn was a lucky one.
const GROWTH: f64 = 8.0;

/// Gives each case a turn per round until `budget` is spent, and returns what each case's turns gave.
///
/// The first round warms up and is not returned. At least one more follows. `what` labels the progress bar.
pub fn interleave<C, T>(
    pair: &Pair,
    what: &'static str,
    budget: Duration,
    cases: &mut [C],
    mut turn: impl FnMut(&mut C) -> Result<T>,
) -> Result<Vec<Vec<T>>> {
    let (start, progress) = (Instant::now(), progress_bar(pair, what, budget)?);
    let mut results: Vec<Vec<T>> = cases.iter().map(|_| Vec::new()).collect();
    for round in 0.. {
        for step in 0..cases.len() {
            // Going to and fro, no case always comes after the same one.
            let index = if round % 2 == 0 { step } else { cases.len() - 1 - step };
            let result = turn(&mut cases[index])?;
            results[index].extend((round > 0).then_some(result));
            progress.set_position(start.elapsed().as_millis() as u64);
        }
        if round > 0 && pair.agree(u8::from(start.elapsed() >= budget))? != 0 {
            break;
        }
    }
    Ok(results)
}

/// As [`interleave`], for turns that repeat something as often as they are told. Gives each case's figure.
///
/// That is its [`paired_median`] with the case's `reference`.
pub fn medians<C: PartialEq>(
    pair: &Pair,
    what: &'static str,
    budget: Duration,
    cases: &[C],
    reference: impl Fn(&C) -> C,
    mut turn: impl FnMut(&C, u64) -> Result<f64>,
) -> Result<Vec<f64>> {
    let mut counted: Vec<_> = cases.iter().map(|case| (case, None)).collect();
    let results = interleave(pair, what, budget, &mut counted, |(case, next_count)| {
        let mut count = next_count.unwrap_or(1);
        loop {
            let start = Instant::now();
            let result = turn(case, count)?;
            let growth = TURN.div_duration_f64(start.elapsed()).min(GROWTH);
            let fitting = pair.agree(((count as f64 * growth) as u64).max(1))?;
            // A case's first turn is repeated until it is long enough.
            if next_count.is_some() || fitting < 2 * count {
                *next_count = Some(fitting);
                return Ok(result);
            }
            count = fitting;
        }
    })?;
    let figure = |(case, turns): (&C, &Vec<f64>)| {
        let base = &results[cases.iter().position(|other| *other == reference(case)).expect("a reference is a case")];
        paired_median(turns, base)
    };
    Ok(cases.iter().zip(&results).map(figure).collect())
}

/// How long a turn that runs by the clock should last: `usual`, unless the budget would then be spent in a few rounds.
pub fn turn_length(usual: Duration, budget: Duration, cases: usize) -> Duration {
    usual.min(budget / (5 * cases as u32))
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_unstable_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

/// The median of `base`, times the median of the ratios of `turns` to it, round by round.
///
/// A machine may switch between a fast and a slow state, and two plain medians could then fall in different ones.
pub fn paired_median(turns: &[f64], base: &[f64]) -> f64 {
    median(base.iter().copied()) * median(turns.iter().zip(base).map(|(turn, base)| turn / base))
}

/// Half of one round trip in µs, if `trips` of them took `time`.
pub fn half_trip_us(time: Duration, trips: u64) -> f64 {
    time.as_secs_f64() * 1e6 / (2 * trips) as f64
}

/// A bar on a terminal's stderr. It has no thread, and so draws only between turns.
fn progress_bar(pair: &Pair, what: &'static str, budget: Duration) -> Result<ProgressBar> {
    let bar = if pair.leads() { ProgressBar::new(budget.as_millis() as u64) } else { ProgressBar::hidden() };
    let style = ProgressStyle::with_template("measuring {msg} [{bar:40}] {percent}%")?.progress_chars("=> ");
    Ok(bar.with_style(style).with_message(what).with_finish(ProgressFinish::AndClear))
}
