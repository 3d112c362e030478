//! `stratos bench`: measures the library between two processes.
//!
//! Both ranks run the same code and take the same turns. Rank 0 keeps the time, decides when to stop, and reports.

mod args;
mod bare;
mod bulk;
mod content;
mod cpus;
mod pair;
mod pingpong;
mod priority;
mod rate;
mod report;
mod rounds;
mod shares;
mod size;
mod tail;

use std::env;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use stratos::Strategy;

pub use self::args::{Benchmark, EXAMPLES};
use self::pair::Pair;
use crate::run::{Bind, Job};

/// Runs `benchmark` as one rank of the launcher's job or, with no launcher, as a job of its own.
pub fn run(benchmark: &Benchmark) -> Result<ExitCode> {
    let (options, plan) = (benchmark.options(), benchmark.plan().unwrap_or_else(|error| error.exit()));
    // Made even with no launcher, so that a bad setting or an unknown launcher is reported once, before any rank starts.
    let session = pair::session(Strategy::Stratos, options.driver.as_deref())?;
    if env::var_os("PMI_FD").is_none() {
        drop(session);
        return launch();
    }
    if session.size() != 2 {
        // One complaint is enough, and a rank that failed sooner would have rank 0 ended before it spoke.
        let size = session.size();
        ensure!(session.rank() != 0, "a benchmark needs exactly 2 ranks, not {size}: ask for 2, or use no launcher");
        return Ok(ExitCode::SUCCESS);
    }

    let pair = Pair::join(session, options.driver.as_deref())?;
    let report = match benchmark {
        Benchmark::Pingpong { bare, .. } => pingpong::run(&pair, &plan, *bare),
        Benchmark::Priority { .. } => priority::run(&pair, &plan),
        Benchmark::Tail { bulk, .. } => tail::run(&pair, &plan, *bulk),
        Benchmark::Rate { .. } => rate::run(&pair, &plan),
    }?;
    pair.close()?;
    if pair.leads() {
        report.print(&pair, options.json)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Runs this same command line as two ranks.
fn launch() -> Result<ExitCode> {
    let program = env::current_exe().context("cannot find this program, to start its two ranks")?.into();
    let args = env::args_os().skip(1).collect();
    Job { ranks: 2, program, args, env: Vec::new(), bind: Bind::None, keep_going: false, inherit_stderr: true }.run()
}
