//! `stratos sample`: measures the links from rank 0 to each other rank now, and prints what the library has learnt.

mod report;
mod traffic;

use std::mem::ManuallyDrop;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::bench::args::{driver_parser, parse_seconds, parse_sizes};
use crate::bench::cpus::Allowed;
use crate::bench::pair::{self, Endpoint};
use crate::bench::size::{GIB, KIB, MIB};
use crate::bench::{self, report::write};

pub const EXAMPLES: &str = "Examples:
  stratos sample --driver tcp
  mpiexec -n 4 -ppn 1 stratos sample --json";

#[derive(clap::Args)]
pub struct Args {
    /// The driver to use [default: the library's choice, within STRATOS_DRIVERS]
    #[arg(long, value_parser = driver_parser(), ignore_case = true)]
    driver: Option<String>,
    /// The sizes for which forecasts are checked, up to 1G (K is 1024) [default: 64K,256K,1M,4M,16M]
    #[arg(long, value_name = "LIST", num_args = 1.., allow_negative_numbers = true)]
    sizes: Vec<String>,
    /// How long to measure each peer for
    #[arg(long, default_value = "2", value_parser = parse_seconds, allow_negative_numbers = true)]
    seconds: Duration,
    /// Print one JSON object per line in place of the tables
    #[arg(long)]
    json: bool,
}

/// Runs as one rank of the launcher's job or, with no launcher, as a job of two.
pub fn run(args: &Args) -> Result<ExitCode> {
    let sizes = parse_sizes(&args.sizes, GIB).unwrap_or_else(|error| error.exit());
    let sizes = sizes.unwrap_or_else(|| vec![64 * KIB, 256 * KIB, MIB, 4 * MIB, 16 * MIB]);
    let Some((rank, size)) = bench::place(args.driver.as_deref())? else { return bench::launch() };
    ensure!(size > 1, "there is no link to sample in a job of 1 rank: ask for more, or use no launcher");

    Allowed::get().pin(rank);
    // An error must not close the session: the other ranks would fail too, and might end the job before it is printed.
    let session = ManuallyDrop::new(pair::builder(args.driver.as_deref()).build_from_env()?);
    for other in if rank == 0 { 1..size } else { 0..1 } {
        let endpoint = Endpoint::towards(&session, other)?;
        let sample = traffic::sample(&endpoint, &sizes, args.seconds);
        let sample = sample.with_context(|| format!("cannot sample the links to rank {other}"))?;
        if rank == 0 {
            write(&if args.json { report::json_lines(other, &sample) } else { report::text(other, &sample) })?;
        }
    }
    session.close()?;
    Ok(ExitCode::SUCCESS)
}
