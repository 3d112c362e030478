//! Counts the instructions of one message, sent and received, under valgrind's callgrind. Noise cannot move these.
//!
//! One thread drives both sessions, so no time is spent spinning. The kernel's work is not counted.
//!
//! With the argument `guard` it counts only the small path, and fails if that has grown.

use std::error::Error;
use std::net::Ipv4Addr;
use std::process::Command;

use stratos::{Flow, Peer, Qos, Session, Strategy};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const SIZES: [usize; 5] = [8, 4096, 64 << 10, 1 << 20, 8 << 20];

/// Larger sends may wait for their receives, so one thread cannot block in them.
const SMALL: usize = 8 << 10;

/// The counts for 8 B on `shm`, on x86-64, by the kind of calls. Lower them when the code gets quicker.
const RECORDED: [(&str, f64); 2] = [("blocking", 720.0), ("non-blocking", 2601.0)];

/// What is off in the other counts.
const EXTRAS: [(&str, &str); 3] = [
    ("STRATOS_PROGRESS", "auto"),
    ("STRATOS_STATS", "on"),
    ("STRATOS_TRACE", concat!(env!("CARGO_TARGET_TMPDIR"), "/instructions.json")),
];

/// How far the guard lets them grow.
const ALLOWED: f64 = 1.1;

/// Enough messages to take in the credit that comes back now and then.
fn messages(size: usize) -> usize {
    ((32 << 20) / size).min(10_000)
}

struct End {
    session: Session,
    flow: Flow,
    peer: Peer,
}

fn pair(driver: &str, strategy: Strategy) -> Result<[End; 2]> {
    let builder = || Session::builder().drivers(driver).strategy(strategy).listen((Ipv4Addr::LOCALHOST, 0).into());
    let first = builder().build()?;
    let second = builder().key(first.key().clone()).build()?;
    while first.connect_timeout(second.address(), std::time::Duration::ZERO)?.is_none() {
        second.progress();
    }
    let end =
        |session: Session| session.flow(0, Qos::fifo()).map(|flow| End { flow, peer: session.peers()[0], session });
    Ok([end(first)?, end(second)?])
}

fn exchange(ends: &[End; 2], data: &[u8], into: &mut [u8], count: usize, blocks: bool) -> Result<()> {
    for (from, to) in (0..count).map(|turn| (&ends[turn % 2], &ends[1 - turn % 2])) {
        if blocks && data.len() <= SMALL {
            from.flow.send(from.peer, 0, data)?;
            to.flow.recv(to.peer, 0, into)?;
            continue;
        }
        to.session.scope(|receiver| {
            let mut receive = receiver.irecv(&to.flow, to.peer, 0, &mut *into)?;
            from.session.scope(|sender| {
                let mut send = sender.isend(&from.flow, from.peer, 0, data)?;
                while !(receive.test() & send.test()) {}
                Ok(())
            })
        })?;
    }
    Ok(())
}

/// Callgrind counts only inside this function.
#[inline(never)]
fn counted(ends: &[End; 2], data: &[u8], into: &mut [u8], blocks: bool) -> Result<()> {
    exchange(ends, data, into, messages(data.len()), blocks)
}

fn run(driver: &str, strategy: &str, size: usize, blocks: bool) -> Result<()> {
    let ends = pair(driver, if strategy == "aggregate" { Strategy::Aggregate } else { Strategy::Stratos })?;
    let (data, mut into) = (vec![7; size], vec![0; size]);
    exchange(&ends, &data, &mut into, 4, blocks)?;
    counted(&ends, &data, &mut into, blocks)?;
    if data == into { Ok(()) } else { Err("the bytes received are not those sent".into()) }
}

/// The progress thread is off unless a variable turns it on. What that thread does is not counted.
fn count(driver: &str, strategy: &str, size: usize, variables: &[(&str, &str)], calls: &str) -> Result<f64> {
    let output = Command::new("valgrind")
        .args(["--tool=callgrind", "--callgrind-out-file=/dev/null", "--toggle-collect=instructions::counted"])
        .arg(std::env::current_exe()?)
        .args(["run", driver, strategy, &size.to_string(), calls])
        .env("STRATOS_PROGRESS", "off")
        .envs(variables.iter().copied())
        .output()
        .map_err(|error| format!("cannot run valgrind, which is Debian's package of that name: {error}"))?;
    let report = String::from_utf8_lossy(&output.stderr);
    let total = report.lines().find_map(|line| line.split_once("Collected : ")).filter(|_| output.status.success());
    Ok(total.ok_or_else(|| report.to_string())?.1.parse::<f64>()? / messages(size) as f64)
}

fn guard() -> Result<()> {
    if std::env::consts::ARCH != "x86_64" {
        return Err("the counts are recorded for x86-64 alone".into());
    }
    println!("calls           now  recorded");
    for (calls, recorded) in RECORDED {
        let now = count("shm", "stratos", 8, &[], calls)?;
        println!("{calls:12} {now:6.0} {recorded:9.0}");
        if now > ALLOWED * recorded {
            return Err(format!("a small send and receive, {calls}, take over {ALLOWED} times what is recorded").into());
        }
    }
    Ok(())
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["run", driver, strategy, size, calls] => return run(driver, strategy, size.parse()?, calls == "blocking"),
        ["guard", ..] => return guard(),
        _ => {}
    }
    let count = |driver, strategy, size, variables| count(driver, strategy, size, variables, "blocking");
    println!("driver     size    stratos  aggregate  ratio");
    for (driver, size) in ["shm", "tcp"].into_iter().flat_map(|driver| SIZES.map(|size| (driver, size))) {
        let (fifo, aggregate) = (count(driver, "stratos", size, &[])?, count(driver, "aggregate", size, &[])?);
        println!("{driver:6} {size:8} {fifo:10.0} {aggregate:10.0} {:6.3}", fifo / aggregate);
    }
    println!("\ndriver  8 B with");
    for (driver, variable) in ["shm", "tcp"].into_iter().flat_map(|driver| EXTRAS.iter().map(move |it| (driver, it))) {
        let count = count(driver, "stratos", 8, std::slice::from_ref(variable))?;
        println!("{driver:6} {count:9.0} {}={}", variable.0, variable.1);
    }
    Ok(())
}
