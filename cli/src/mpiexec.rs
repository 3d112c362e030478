//! `stratos run` under the names `mpiexec` and `mpirun`, with the options that scripts pass to MPICH's and Open MPI's.
//!
//! Those are long options after one dash or two, some with two values, which clap cannot parse.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::run::{Bind, Job, parse_ranks};

const HELP: &str = "\
Start the ranks of a program on this host, as `stratos run` does

Usage: mpiexec [OPTIONS] PROGRAM [ARGS]...

Options, with one dash or two:
  -n, -np, -c N              How many ranks to start [default: that of -ppn, or 1]
  -ppn, -npernode, -N N      How many ranks to start, if there is no -n
  -env, -genv NAME VALUE     Set a variable in the ranks
  -x NAME[=VALUE]            The same; ranks inherit all variables anyway
  -wdir, -wd FOLDER          Start the ranks in a folder
  -bind-to core|none         Which CPUs each rank may run on [default: none]
  -disable-auto-cleanup      Let the other ranks go on when one fails
  -host, -hosts, -H LIST     Accepted if it names only this host
  -h, -help, -V, -version

Accepted with no effect:
  -oversubscribe, -allow-run-as-root, -envall, -genvall, -q, -quiet, -map-by core|slot|node, -mca NAME VALUE

Example:
  mpiexec -n 4 ./solver --steps 100
";

const OTHER_LAUNCHERS: &str = "start the job with MPICH's mpiexec, `srun --mpi=pmi2` or `flux run`";

/// As for a wrong command line of `stratos run`.
const USAGE_ERROR: u8 = 2;

enum Order {
    Start { job: Job, folder: Option<OsString> },
    Print(&'static str),
}

/// Whether the command was started under one of these names.
pub fn was_called() -> bool {
    let path = env::args_os().next().unwrap_or_default();
    Path::new(&path).file_name().is_some_and(|name| name == "mpiexec" || name == "mpirun")
}

pub fn run() -> Result<ExitCode> {
    match parse(env::args_os().skip(1).collect()) {
        Ok(Order::Start { mut job, folder }) => {
            if let Some(folder) = folder {
                env::set_current_dir(&folder).with_context(|| format!("cannot enter '{}'", folder.display()))?;
                job.env.push(("PWD".into(), env::current_dir()?.into()));
            }
            job.run()
        }
        Ok(Order::Print(text)) => Ok(io::stdout().write_all(text.as_bytes()).map(|()| ExitCode::SUCCESS)?),
        Err(error) => {
            warn(&format!("{error:#}"));
            Ok(USAGE_ERROR.into())
        }
    }
}

fn warn(message: &str) {
    let _ = io::stderr().write_all(format!("mpiexec: {message}\n").as_bytes());
}

fn parse(words: Vec<OsString>) -> Result<Order> {
    ensure!(!words.iter().any(|word| word == ":"), "a job here has one program; for several, use MPICH's mpiexec");
    let mut words = words.into_iter().peekable();
    let (mut ranks, mut per_host, mut folder, mut env) = (None, None, None, Vec::new());
    let (mut bind, mut keep_going) = (Bind::None, false);
    while let Some(word) = words.next_if(|word| word.as_bytes().starts_with(b"-")) {
        let (option, mut attached) = split(&word);
        let option = option.to_string_lossy();
        let mut value = || attached.take().or_else(|| words.next()).ok_or_else(|| anyhow!("{option} needs a value"));
        let count = |text: OsString| parse_ranks(&text.to_string_lossy()).map_err(|why| anyhow!("{option}: {why}"));
        match option.strip_prefix("--").unwrap_or(&option[1..]) {
            "" => break,
            "n" | "np" | "c" => ranks = Some(count(value()?)?),
            "ppn" | "npernode" | "N" => per_host = Some(count(value()?)?),
            name @ ("env" | "genv" | "x") => {
                let (variable, attached) = split(&value()?);
                ensure!(!variable.is_empty(), "{option} needs the name of a variable");
                let setting = if attached.is_some() || name == "x" { attached } else { Some(value()?) };
                env.extend(setting.map(|setting| (variable, setting)));
            }
            "wdir" | "wd" => folder = Some(value()?),
            "bind-to" => bind = parse_binding(&value()?.to_string_lossy())?,
            "map-by" => check_mapping(&value()?.to_string_lossy())?,
            "disable-auto-cleanup" => keep_going = true,
            "host" | "hosts" | "H" => check_hosts(&value()?.to_string_lossy())?,
            "mca" | "gmca" | "prtemca" | "pmixmca" => {
                let (name, _) = (value()?, value()?);
                warn(&format!("ignoring {option} {}, which is a setting of Open MPI", name.display()));
            }
            "oversubscribe" | "allow-run-as-root" | "envall" | "genvall" | "q" | "quiet" => {}
            "f" | "hostfile" | "machinefile" => bail!("{option}: ranks start on this host alone; {OTHER_LAUNCHERS}"),
            "configfile" | "app" => bail!("{option}: a job here has one program; for several, use MPICH's mpiexec"),
            "h" | "help" => return Ok(Order::Print(HELP)),
            "V" | "version" => return Ok(Order::Print(concat!("mpiexec (Stratos) ", env!("CARGO_PKG_VERSION"), "\n"))),
            _ => bail!("{option} is not supported; `mpiexec -help` lists the options"),
        }
        ensure!(attached.is_none(), "{option} takes no value");
    }
    let program = words.next().context("name a program, as in: mpiexec -n 4 ./solver")?;
    let (ranks, args) = (ranks.or(per_host).unwrap_or(1), words.collect());
    Ok(Order::Start { job: Job { ranks, program, args, env, bind, keep_going, inherit_stderr: false }, folder })
}

/// Parts `NAME=VALUE`, or gives a lone `NAME`.
fn split(word: &OsStr) -> (OsString, Option<OsString>) {
    let mut parts = word.as_bytes().splitn(2, |&byte| byte == b'=').map(|part| OsStr::from_bytes(part).to_owned());
    (parts.next().unwrap_or_default(), parts.next())
}

fn parse_binding(binding: &str) -> Result<Bind> {
    match binding.to_lowercase().as_str() {
        "none" => Ok(Bind::None),
        "core" | "core:overload-allowed" => Ok(Bind::Core),
        _ => bail!("cannot bind to '{binding}'; choose core or none, or use MPICH's mpiexec"),
    }
}

/// On one host, these mappings all give the ranks the cores in turn.
fn check_mapping(mapping: &str) -> Result<()> {
    let lower = mapping.to_lowercase();
    let known = matches!(lower.strip_suffix(":oversubscribe").unwrap_or(&lower), "" | "core" | "slot" | "node");
    ensure!(known, "cannot map by '{mapping}'; ranks take the cores in turn, and MPICH's mpiexec offers more");
    Ok(())
}

/// Each entry is `HOST` or `HOST:SLOTS`.
fn check_hosts(list: &str) -> Result<()> {
    let system = rustix::system::uname();
    let name = system.nodename().to_string_lossy();
    let ours = ["localhost", "127.0.0.1", &name, name.split('.').next().unwrap_or_default()];
    for host in list.split(',').map(|entry| entry.split(':').next().unwrap_or_default()) {
        let is_ours = ours.iter().any(|ours| ours.eq_ignore_ascii_case(host));
        ensure!(is_ours, "ranks start on this host alone, not on '{host}'; {OTHER_LAUNCHERS}");
    }
    Ok(())
}
