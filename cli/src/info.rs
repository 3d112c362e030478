//! `stratos info`: what a session would use on this host, and why.

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use stratos::Session;

pub fn run() -> Result<ExitCode> {
    let survey = Session::builder().survey();
    match io::stdout().write_all(format!("{survey}\n").as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
        result => result.context("cannot write to stdout")?,
    }
    let errors: String = survey.errors().iter().map(|error| format!("stratos: {error}\n")).collect();
    // With stderr closed, the status still tells.
    let _ = io::stderr().write_all(errors.as_bytes());
    Ok(if errors.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
