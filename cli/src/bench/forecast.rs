//! `forecast`: how close forecasts come to the times of transfers, on a steady link and just after it has changed.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{io, iter};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use stratos::{Flow, Qos};

use super::accuracy::{Accuracy, HEADER, mean};
use super::args::Plan;
use super::pair::Pair;
use super::report::{Report, percent, rounded, table};
use super::rounds;
use super::size::{KIB, MIB};
use super::transfer::{Timed, Transfers};

/// The traffic that the library gets after a change, before its forecasts are taken.
const RECOVERY: Duration = Duration::from_secs(1);

/// The sizes of that traffic.
const TRAFFIC: [usize; 4] = [64 * KIB, 256 * KIB, MIB, 4 * MIB];

/// After a change, each size is timed this often, or until it has taken [`REPEAT_FOR`].
const REPEATS: usize = 9;
const REPEAT_FOR: Duration = Duration::from_millis(300);

const STEADY_GOAL: f64 = 0.05;
const CHANGED_GOAL: f64 = 0.1;

pub fn run(pair: &Pair, plan: &Plan, changes: &[String]) -> Result<Report> {
    let (flow, mut transfers) = (pair.stratos.session.flow(0, Qos::fifo())?, Transfers::new(&pair.stratos));
    pair.stratos.settled_links()?;
    let mut sizes = plan.sizes.clone();
    let steady =
        rounds::interleave(pair, "transfers", plan.budget, &mut sizes, |size| transfers.time(&flow, *size, None))?;
    let mut phases = vec![(None, steady)];
    for command in changes {
        if pair.leads() {
            change(command)?;
        }
        keep_busy(&mut transfers, &flow)?;
        phases.push((Some(command.as_str()), hold_to_present_forecasts(&mut transfers, &flow, &sizes)?));
    }

    let title = "Forecasts against the time from the start of a send to the end of its receive, in µs".into();
    let mut report = Report::new(title, Vec::new(), Vec::new());
    if pair.leads() {
        for (number, (command, timed)) in phases.iter().enumerate() {
            let accuracies: Vec<_> = iter::zip(&sizes, timed).map(|(&size, timed)| Accuracy::of(size, timed)).collect();
            add_phase(&mut report, number, *command, &accuracies);
        }
    }
    Ok(report)
}

fn change(command: &str) -> Result<()> {
    // Stdout is for the results alone.
    let status = Command::new("sh").args(["-c", command]).stdin(Stdio::null()).stdout(io::stderr()).status();
    let status = status.with_context(|| format!("cannot run `{command}`"))?;
    ensure!(status.success(), "the change `{command}` failed ({status})");
    Ok(())
}

/// Sends the sizes in turn, and stops short of a message that would overrun if it took as long as last time.
fn keep_busy(transfers: &mut Transfers, flow: &Flow) -> Result<()> {
    let (start, mut last) = (Instant::now(), [Duration::ZERO; TRAFFIC.len()]);
    for index in (0..TRAFFIC.len()).cycle() {
        let before = start.elapsed();
        if transfers.endpoint.decide(before + last[index] >= RECOVERY)? {
            break;
        }
        transfers.time(flow, TRAFFIC[index], None)?;
        last[index] = start.elapsed() - before;
    }
    Ok(())
}

/// Takes every size's forecast now, so that none learns from the transfers that it is then compared with.
fn hold_to_present_forecasts(transfers: &mut Transfers, flow: &Flow, sizes: &[usize]) -> Result<Vec<Vec<Timed>>> {
    let forecasts = sizes.iter().map(|&size| transfers.forecast(size)).collect::<Result<Vec<_>>>()?;
    let measure = |(&size, forecast): (&usize, _)| {
        let (start, mut timed) = (Instant::now(), Vec::new());
        loop {
            timed.push(Timed { forecast: Clone::clone(forecast), ..transfers.time(flow, size, None)? });
            if transfers.endpoint.decide(timed.len() == REPEATS || start.elapsed() >= REPEAT_FOR)? {
                return Ok(timed);
            }
        }
    };
    iter::zip(sizes, &forecasts).map(measure).collect()
}

fn add_phase(report: &mut Report, number: usize, command: Option<&str>, accuracies: &[Accuracy]) {
    let (heading, goal) = match command {
        None => ("Each forecast taken just before its transfer:".into(), STEADY_GOAL),
        Some(command) => (format!("All forecasts taken after one second of traffic since `{command}`:"), CHANGED_GOAL),
    };
    let overall = mean(accuracies.iter().map(|accuracy| accuracy.error));
    let record = json!({ "phase": number, "change": command, "overall_error": rounded(overall) });
    report.records.extend(accuracies.iter().map(|accuracy| accuracy.record(record.clone())));
    let verdict =
        format!("Over all sizes the mean error is {}. The goal is under {}.", percent(overall), percent(goal));
    report.paragraphs.extend([heading.into(), table(&HEADER, accuracies.iter().map(Accuracy::row)), verdict.into()]);
}
