//! `stratos completions`: a shell's completion script.

use std::process::ExitCode;

use anyhow::Result;
use clap_complete::Shell;

use crate::bench::report::write;

pub const EXAMPLES: &str = "Examples:
  source <(stratos completions bash)
  stratos completions zsh > ~/.zfunc/_stratos
  stratos completions fish > ~/.config/fish/completions/stratos.fish";

#[derive(clap::Args)]
pub struct Args {
    /// The shell that will read the script
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(args: &Args, mut command: clap::Command) -> Result<ExitCode> {
    // Not straight to stdout, where the generator would panic if the reader had gone.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "stratos", &mut script);
    write(&String::from_utf8(script)?)?;
    Ok(ExitCode::SUCCESS)
}
