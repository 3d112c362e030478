//! `rails`: one large message on each link to a peer and on all of them, with and without urgent pings beside it.

use std::iter;

use anyhow::Result;
use serde_json::json;
use stratos::{Link, Priority, Qos};

use super::args::Plan;
use super::pair::Pair;
use super::report::{Report, figure, percent, percentiles_us, rounded, table};
use super::rounds::{self, median};
use super::size::Size;
use super::transfer::{Timed, Transfers};

const LEGEND: &str = "\
On a named rail, the message and the pings are pinned to it. On `all`, neither is.
The goals for `all` are 90% of the sum of the rails with no pings, and pings within 2× of those on the fastest rail.";

#[derive(Clone, Copy)]
struct Case {
    size: usize,
    /// The link that the flows are pinned to.
    link: Option<usize>,
    pings: bool,
}

/// What all the turns of a case gave.
struct Figures {
    mb_s: f64,
    pings: usize,
    /// The p50 and p99 of their half round trips.
    percentiles: Option<[f64; 2]>,
}

pub fn run(pair: &Pair, plan: &Plan) -> Result<Report> {
    let (links, mut transfers) = (pair.stratos.settled_links()?, Transfers::new(&pair.stratos));
    let mut cases = Vec::new();
    for &size in &plan.sizes {
        for link in (0..links.len()).map(Some).chain([None]) {
            cases.extend([false, true].map(|pings| Case { size, link, pings }));
        }
    }
    let turns = rounds::interleave(pair, "rails", plan.budget, &mut cases, |case| {
        let pinned = |qos: Qos| case.link.iter().fold(qos, |qos, &link| qos.with_rail(links[link].rail.clone()));
        let session = &pair.stratos.session;
        let pings = case.pings.then(|| session.flow(0, pinned(Qos::priority(Priority::HIGH)))).transpose()?;
        transfers.time(&session.flow(1, pinned(Qos::fifo()))?, case.size, pings.as_ref())
    })?;

    let title = "One message on each rail and on all, and half round trips of urgent pings beside it in µs".into();
    let mut report = Report::new(title, Vec::new(), Vec::new());
    if pair.leads() {
        let (mut rows, per_size) = (Vec::new(), 2 * (links.len() + 1));
        for (cases, turns) in iter::zip(cases.chunks(per_size), turns.chunks(per_size)) {
            rows.extend((!rows.is_empty()).then(Vec::new));
            let figures = iter::zip(cases, turns).map(|(case, turns)| Figures::of(case.size, turns));
            add_size(&mut report, &mut rows, &links, cases, &figures.collect::<Result<Vec<_>>>()?);
        }
        let header =
            ["size", "rail", "MB/s", "of the\nsum", "pings", "p50", "p99", "p50 over\nfastest", "p99 over\nfastest"];
        report.paragraphs = vec![table(&header, rows), LEGEND.into()];
    }
    Ok(report)
}

impl Figures {
    fn of(size: usize, turns: &[Timed]) -> Result<Figures> {
        let halves = turns.iter().flat_map(|turn| &turn.round_trips).map(|trip| trip.as_nanos() as u64 / 2);
        let pings = halves.clone().count();
        let percentiles = (pings > 0).then(|| percentiles_us(halves, [0.5, 0.99])).transpose()?;
        Ok(Figures {
            mb_s: median(turns.iter().map(|turn| size as f64 / turn.time.as_secs_f64() / 1e6)),
            pings,
            percentiles,
        })
    }
}

fn add_size(report: &mut Report, rows: &mut Vec<Vec<String>>, links: &[Link], cases: &[Case], figures: &[Figures]) {
    let pinned = &figures.as_chunks::<2>().0[..links.len()];
    let sum: f64 = pinned.iter().map(|[quiet, _]| quiet.mb_s).sum();
    let fastest = pinned.iter().max_by(|[a, _], [b, _]| a.mb_s.total_cmp(&b.mb_s));
    let reference = fastest.and_then(|[_, pinged]| pinged.percentiles);
    for (case, &Figures { mb_s, pings, percentiles }) in iter::zip(cases, figures) {
        let rail = case.link.map(|link| links[link].rail.as_str());
        let ratios = percentiles.zip(reference).map(|(ours, theirs)| [0, 1].map(|which| ours[which] / theirs[which]));
        let [p50, p99] = [0, 1].map(|which| percentiles.map(|both| both[which]));
        let [p50_ratio, p99_ratio] = [0, 1].map(|which| ratios.map(|both| rounded(both[which])));
        report.records.push(json!({
            "size": case.size, "rail": rail, "mb_s": rounded(mb_s), "of_sum": rounded(mb_s / sum), "pings": pings,
            "p50_us": p50, "p99_us": p99, "p50_over_fastest": p50_ratio, "p99_over_fastest": p99_ratio,
        }));
        let mut row = vec![Size(case.size).to_string(), rail.unwrap_or("all").into(), figure(mb_s)];
        row.extend([percent(mb_s / sum), pings.to_string()]);
        row.extend(percentiles.into_iter().chain(ratios).flatten().map(figure));
        rows.push(row);
    }
}
