//! A master counts primes with workers that join, leave and get killed while it runs.
//!
//! `cargo run --example elastic` stages all of that by itself. To do it by hand, on one host or several:
//!
//! ```sh
//! elastic master secret.key 10000000000                # saves a new key there, and prints its address
//! STRATOS_KEY_FILE=secret.key elastic worker ADDRESS   # as many as you like, at any time; kill some
//! ```
//!
//! A number after the address makes that worker leave after so many tasks. Read `worker.rs` first, then `master.rs`.

mod master;
mod stage;
mod worker;

use std::env;
use std::process::ExitCode;

use stratos::{Flow, Priority, Qos, Session};

use crate::master::Master;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Both ends open the same two flows. In each message the tag is the number of a task.
struct Flows {
    /// From the master: the first number of a task and its end. It is urgent, so it never waits behind results.
    control: Flow,
    /// From a worker: all the primes of a task, in about half a megabyte.
    results: Flow,
}

impl Flows {
    fn open(session: &Session) -> Result<Flows> {
        Ok(Flows {
            control: session.flow(1, Qos::priority(Priority::HIGH))?,
            results: session.flow(2, Qos::priority(Priority::LOW))?,
        })
    }
}

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let Err(error) = run(&arguments) else { return ExitCode::SUCCESS };
    eprintln!("elastic: {error}");
    ExitCode::FAILURE
}

fn run(arguments: &[&str]) -> Result {
    match *arguments {
        [] => stage::run(),
        ["master", key_file, limit] => {
            let session = Session::builder().build()?;
            session.key().save(key_file)?;
            println!("{}", session.address());
            Master::new(&session, limit.parse()?)?.finish()
        }
        ["worker", address] => worker::run(&address.parse()?, u64::MAX),
        ["worker", address, tasks] => worker::run(&address.parse()?, tasks.parse()?),
        _ => Err("give no arguments, or `master KEY_FILE LIMIT`, or `worker ADDRESS [TASKS]`".into()),
    }
}
