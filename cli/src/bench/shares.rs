//! The second part of `rate`: what flows with weights and rate caps get, beside what they asked for.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use stratos::Qos;

use super::bulk::{Bulk, Pool};
use super::pair::Pair;
use super::report::{Report, figure, percent, rounded, table};
use super::rounds::{self, median};
use super::size::{MIB, Size};

const MESSAGE: usize = MIB;

/// Long enough for the slowest flow to send several messages.
const TURN: Duration = Duration::from_millis(150);

/// Flows that run together.
#[derive(Clone, Copy)]
enum Mix {
    Weights(&'static [u16]),
    /// In MB/s.
    Caps(&'static [Option<u64>]),
}

const MIXES: [Mix; 5] = [
    Mix::Weights(&[1, 1]),
    Mix::Weights(&[1, 3]),
    Mix::Weights(&[1, 2, 4, 8]),
    Mix::Caps(&[Some(100)]),
    Mix::Caps(&[Some(50), Some(200), None]),
];

impl Mix {
    fn qos(self) -> Vec<Qos> {
        let capped = |mb_s: u64| Qos::fifo().with_rate_cap(mb_s * 1_000_000);
        match self {
            Mix::Weights(weights) => weights.iter().map(|&weight| Qos::fifo().with_weight(weight)).collect(),
            Mix::Caps(caps) => caps.iter().map(|cap| cap.map_or(Qos::fifo(), capped)).collect(),
        }
    }
}

/// Measures the mixes, and adds them to `report`.
pub fn run(pair: &Pair, budget: Duration, report: &mut Report) -> Result<()> {
    let (length, mut pool) = (rounds::turn_length(TURN, budget, MIXES.len()), Pool::new(MESSAGE));
    let results = rounds::interleave(pair, "shares", budget, &mut MIXES.clone(), |mix| {
        Bulk::start(pair, &pair.stratos, &mut pool, mix.qos(), length)?.finish()
    })?;

    let (mut weight_rows, mut cap_rows) = (Vec::new(), Vec::new());
    for (number, (mix, turns)) in MIXES.into_iter().zip(results).enumerate() {
        let rows = if matches!(mix, Mix::Weights(_)) { &mut weight_rows } else { &mut cap_rows };
        rows.extend((!rows.is_empty()).then(Vec::new));
        for flow in 0..mix.qos().len() {
            let mb_s = median(turns.iter().map(|rates| rates[flow]));
            let share = median(turns.iter().map(|rates| rates[flow] / rates.iter().sum::<f64>()));
            let (mut record, row) = match mix {
                Mix::Weights(weights) => {
                    let (weight, total) = (weights[flow], weights.iter().sum::<u16>());
                    let asked = f64::from(weight) / f64::from(total);
                    let record = json!({ "test": "weights", "weight": weight, "asked_share": rounded(asked) });
                    (record, vec![weight.to_string(), percent(asked), percent(share), figure(mb_s)])
                }
                Mix::Caps(caps) => {
                    let mut row = vec![caps[flow].map_or("none".into(), |cap| cap.to_string()), figure(mb_s)];
                    row.extend(caps[flow].map(|cap| percent(mb_s / cap as f64)));
                    (json!({ "test": "caps", "cap_mb_s": caps[flow] }), row)
                }
            };
            (record["share"], record["mb_s"]) = (rounded(share).into(), rounded(mb_s).into());
            (record["mix"], record["flow"], record["size"]) = (number.into(), (flow + 1).into(), MESSAGE.into());
            report.records.push(record);
            rows.push([vec![(flow + 1).to_string()], row].concat());
        }
    }
    report.paragraphs.extend([
        format!("Flows with weights, in groups that run together, each kept full of {} messages:", Size(MESSAGE))
            .into(),
        table(&["flow", "weight", "share\nasked", "share\ngot", "MB/s"], weight_rows),
        "Flows with rate caps, likewise:".into(),
        table(&["flow", "cap\nMB/s", "got\nMB/s", "of the\ncap"], cap_rows),
    ]);
    Ok(())
}
