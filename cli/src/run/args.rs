//! The command line of `stratos run`.

use std::ffi::OsString;

use super::{Bind, Job, MAX_RANKS};

/// The end of the help text.
pub const EXAMPLE: &str = "Example:\n  stratos run -n 4 ./solver --steps 100";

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
    fn from(Args { ranks, bind, keep_going, mut command }: Args) -> Self {
        let program = command.remove(0);
        Self { ranks, program, args: command, env: Vec::new(), bind, keep_going, inherit_stderr: false }
    }
}
