//! The command line of `stratos run`.

use std::ffi::OsString;
use std::path::PathBuf;

use super::{Bind, Job, MAX_RANKS};

/// The end of the help text.
pub const EXAMPLE: &str = "Examples:
  stratos run -n 4 ./solver --steps 100
  stratos run -n 4 --stats --trace run.json ./solver
  stratos run -n 4 --config qos.toml ./solver";

/// The options and operands of `stratos run`.
#[derive(clap::Args)]
pub struct Args {
    /// How many ranks to start
    #[arg(short = 'n', long, value_name = "N", value_parser = parse_ranks, allow_negative_numbers = true)]
    ranks: usize,

    /// Which CPUs each rank may run on
    #[arg(long, value_enum, value_name = "TO", default_value_t)]
    bind: Bind,

    /// Let the other ranks go on when one fails
    #[arg(long)]
    keep_going: bool,

    /// Have each rank print what its flows sent, and how long they waited, at the end [sets STRATOS_STATS]
    #[arg(long)]
    stats: bool,

    /// Trace every message, to FILE.json for Perfetto or FILE.paje for ViTE [sets STRATOS_TRACE]
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,

    /// Read settings, and the QoS of flows and communicators, from a TOML file [sets STRATOS_CONFIG]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// The program, then its arguments, which are passed untouched
    // One list, because clap goes on looking for options until the trailing list has begun.
    #[arg(value_names = ["PROGRAM", "ARGS"], required = true, num_args = 1.., trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn parse_ranks(text: &str) -> Result<usize, String> {
    let ranks = text.parse().ok().filter(|ranks| (1..=MAX_RANKS).contains(ranks));
    ranks.ok_or_else(|| format!("a job has 1 to {MAX_RANKS} ranks"))
}

impl From<Args> for Job {
    fn from(Args { ranks, bind, keep_going, stats, trace, config, mut command }: Args) -> Self {
        let program = command.remove(0);
        let settings =
            [("STRATOS_STATS", stats.then(|| "on".into())), ("STRATOS_TRACE", trace), ("STRATOS_CONFIG", config)];
        let env = settings.into_iter().filter_map(|(name, value)| Some((name.into(), value?.into()))).collect();
        Self { ranks, program, args: command, env, bind, keep_going, inherit_stderr: false }
    }
}
