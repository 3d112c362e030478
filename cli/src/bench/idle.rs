//! The second half of `overlap`: whether the progress thread of an idle session slows the program's computing.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use stratos::ProgressThread;

use super::compute;
use super::pair::Pair;
use super::report::{Report, figure, percent, rounded, table};
use super::rounds;

/// Many times as long as the thread takes to notice that the program has stopped calling.
const TURN: Duration = Duration::from_millis(40);

/// Measures the loop, and adds it to `report`. No other session of the pair may have a progress thread.
pub fn run(pair: &Pair, budget: Duration, report: &mut Report) -> Result<()> {
    let mut cases = [ProgressThread::Auto, ProgressThread::Off];
    let length = rounds::turn_length(TURN, budget, cases.len());
    let speeds = rounds::interleave(pair, "computing", budget, &mut cases, |thread| {
        pair.with_new_session(*thread, |endpoint| {
            endpoint.get_set()?;
            let speed = compute::run_for(length);
            endpoint.meet()?;
            Ok(speed)
        })
    })?;

    let [on, off] = [0, 1].map(|case| rounds::paired_median(&speeds[case], &speeds[1]));
    let mut rows = Vec::new();
    for (thread, speed) in [("on", on), ("off", off)] {
        let ratio = speed / off;
        let record = json!({ "test": "compute", "thread": thread, "steps_s": rounded(speed), "ratio": rounded(ratio) });
        report.records.push(record);
        rows.push(vec![thread.into(), figure(speed), percent(ratio)]);
    }
    report.paragraphs.extend([
        "A compute loop beside an idle session that has an open link:".into(),
        table(&["thread", "steps/s", "of off"], rows),
    ]);
    Ok(())
}
