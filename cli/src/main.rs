//! The `stratos` command.

mod bench;
mod info;
mod mpiexec;
mod run;
mod sample;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Tools for programs that use the Stratos message-passing library
#[derive(Parser)]
#[command(name = "stratos", version, after_help = run::EXAMPLE)]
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
    Info,
    /// Measure the links to the other ranks now, and print the fitted model
    #[command(after_help = sample::EXAMPLES)]
    Sample(sample::Args),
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
        }
    };
    outcome.unwrap_or_else(|error| {
        // `eprintln!` would panic on a closed stderr, and write in pieces between which a rank may be killed.
        let _ = io::stderr().write_all(format!("stratos: {error:#}\n").as_bytes());
        ExitCode::FAILURE
    })
}
