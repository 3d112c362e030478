//! `stratos bench`: measures the library between two processes.
//!
//! Both ranks run the same code and take the same turns. Rank 0 keeps the time, decides when to stop, and reports.

pub mod accuracy;
pub mod args;
mod bare;
mod bulk;
mod clock;
mod compute;
mod content;
pub mod cpus;
mod events;
mod figures;
mod forecast;
mod host;
mod idle;
mod output;
mod overlap;
pub mod pair;
mod pingpong;
mod plot;
mod priority;
mod rails;
mod rate;
mod reactivity;
pub mod report;
mod rounds;
mod shares;
pub mod size;
mod tail;
mod threads;
pub mod transfer;

use std::env;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use stratos::ProgressThread;

use self::args::BULK_SIZE;
pub use self::args::{Benchmark, EXAMPLES};
use self::output::{Files, Plotter, Section};
use self::pair::{Pair, Setup};
use crate::run::{Bind, Job};

/// Runs `benchmark` as one rank of the launcher's job or, with no launcher, as a job of its own.
pub fn run(benchmark: &Benchmark) -> Result<ExitCode> {
    let (options, plan) = (benchmark.options(), benchmark.plan().unwrap_or_else(|error| error.exit()));
    let place = place(options.driver.as_deref())?;
    // Only rank 0 writes, and another may be on a host that has no such directory.
    let files = if place.is_none_or(|(rank, _)| rank == 0) { Files::check(options)? } else { Files::default() };
    let Some((rank, size)) = place else { return launch() };
    if size != 2 {
        // One complaint is enough, and a rank that failed sooner would have rank 0 ended before it spoke.
        ensure!(rank != 0, "a benchmark needs exactly 2 ranks, not {size}: ask for 2, or use no launcher");
        return Ok(ExitCode::SUCCESS);
    }

    let setup = match benchmark {
        // It makes its own sessions for the cases that have a thread.
        Benchmark::Overlap { .. } => Setup { pinned: true, thread: Some(ProgressThread::Off) },
        // The compute threads must fill every CPU, and the kernel must be free to place the waiter.
        Benchmark::Reactivity { .. } => Setup { pinned: false, thread: None },
        _ => Setup { pinned: true, thread: None },
    };
    let pair = Pair::join(rank, options.driver.as_deref(), setup)?;
    let (report, plots): (_, Plotter) = match benchmark {
        Benchmark::Pingpong { bare, .. } => (pingpong::run(&pair, &plan, *bare)?, figures::pingpong),
        Benchmark::Priority { .. } => (priority::run(&pair, &plan)?, figures::priority),
        Benchmark::Tail { bulk, .. } => (tail::run(&pair, &plan, bulk.0)?, figures::tail),
        Benchmark::Rate { .. } => (rate::run(&pair, &plan)?, figures::rate),
        Benchmark::Overlap { .. } => (overlap::run(&pair, &plan)?, figures::overlap),
        Benchmark::Reactivity { threads, .. } => (reactivity::run(&pair, &plan, threads)?, figures::reactivity),
        Benchmark::Rails { .. } => (rails::run(&pair, &plan)?, figures::rails),
        Benchmark::Forecast { change, .. } => (forecast::run(&pair, &plan, change)?, figures::forecast),
    };
    let (mut sections, mut asked) = (vec![Section { report, plots }], 0);
    // Rank 0 decides, since rank 1 has no need of `--report` on its command line.
    if matches!(benchmark, Benchmark::Priority { .. }) && pair.stratos.decide(options.report.is_some())? {
        let [trips, pings] = options.companions(&plan);
        // First, so that the figures come in the order of their numbers.
        sections.insert(0, Section { report: pingpong::run(&pair, &trips, false)?, plots: figures::pingpong });
        asked = 1;
        sections.push(Section { report: tail::run(&pair, &pings, BULK_SIZE)?, plots: figures::tail });
    }
    pair.close()?;
    if pair.leads() {
        // A full stdout must not cost the files, nor a full disk the table.
        let printed = sections[asked].report.print(&pair, options.json);
        files.save(&pair, &sections[asked].report, &sections).and(printed)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// This process's rank and its job's size, or `None` with no launcher.
pub fn place(driver: Option<&str>) -> Result<Option<(usize, usize)>> {
    // Made even with no launcher, so that a bad setting or an unknown launcher is reported once, before any rank
    // starts.
    let session = pair::builder(driver).build_from_env()?;
    Ok(["PMI_FD", "PMI_PORT"].iter().any(|name| env::var_os(name).is_some()).then(|| (session.rank(), session.size())))
}

/// Runs this same command line as two ranks.
pub fn launch() -> Result<ExitCode> {
    let program = env::current_exe().context("cannot find this program, to start its two ranks")?.into();
    let args = env::args_os().skip(1).collect();
    Job { ranks: 2, program, args, env: Vec::new(), bind: Bind::None, keep_going: false, inherit_stderr: true }.run()
}
