//! The `stratos` command.

mod bench;
mod completions;
mod info;
mod mpiexec;
mod run;
mod sample;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

const EXAMPLES: &str = "Examples:
  stratos run -n 4 ./solver --steps 100
  stratos bench priority --report report.html
  stratos info";

const INFO_EXAMPLES: &str = "Examples:
  stratos info
  STRATOS_DRIVERS=tcp stratos info";

/// Tools for programs that use the Stratos message-passing library
#[derive(Parser)]
#[command(name = "stratos", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Start the ranks of a program on this host
    #[command(after_help = run::EXAMPLE)]
    Run(run::Args),
    /// Measure the library between two processes
    #[command(subcommand, after_help = bench::EXAMPLES)]
    Bench(bench::Benchmark),
    /// Show the drivers, rails and settings that a session would use here, and why
    #[command(after_help = INFO_EXAMPLES)]
    Info,
    /// Measure the links to the other ranks now, and print the fitted model
    #[command(after_help = sample::EXAMPLES)]
    Sample(sample::Args),
    /// Print a script with which a shell completes this command's words
    #[command(after_help = completions::EXAMPLES)]
    Completions(completions::Args),
}

fn main() -> ExitCode {
    let outcome = if mpiexec::was_called() {
        mpiexec::run()
    } else {
        match Cli::parse().command {
            Command::Run(args) => run::Job::from(args).run(),
            Command::Bench(benchmark) => bench::run(&benchmark),
            Command::Info => info::run(),
            Command::Sample(args) => sample::run(&args),
            Command::Completions(args) => completions::run(&args, Cli::command()),
        }
    };
    outcome.unwrap_or_else(|error| {
        // `eprintln!` would panic on a closed stderr, and write in pieces between which a rank may be killed.
        let _ = io::stderr().write_all(format!("stratos: {error:#}\n").as_bytes());
        ExitCode::FAILURE
    })
}
