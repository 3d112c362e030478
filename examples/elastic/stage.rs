//! Does what you would do by hand: starts workers while the master runs, and kills one.

use std::path::Path;
use std::process::{self, Child, Command};
use std::time::Duration;
use std::{env, fs};

use stratos::{Event, Session};

use crate::Result;
use crate::master::Master;

/// It makes 100 tasks.
const LIMIT: u64 = 100_000_000;

pub fn run() -> Result {
    let session = Session::builder().build()?;
    let key_file = env::temp_dir().join(format!("elastic-{}.key", process::id()));
    session.key().save(&key_file)?;
    let outcome = play(&session, &key_file);
    fs::remove_file(key_file)?;
    outcome
}

fn play(session: &Session, key_file: &Path) -> Result {
    let mut master = Master::new(session, LIMIT)?;
    // A second subscription, which takes nothing away from the master's.
    let events = session.events();
    let start_worker = |arguments: &[&str]| -> Result<Child> {
        let mut command = Command::new(env::current_exe()?);
        command.arg("worker").arg(session.address().to_string()).args(arguments).env("STRATOS_KEY_FILE", key_file);
        let child = command.spawn()?;
        loop {
            let event = events.wait_timeout(Duration::from_secs(60))?.ok_or("a worker has not joined")?;
            if let Event::Joined { .. } = event {
                return Ok(child);
            }
        }
    };

    let leaver = start_worker(&["10"])?;
    master.run_until(10)?;

    let (mut victim, steady) = (start_worker(&[])?, start_worker(&[])?);
    master.run_until(40)?;
    victim.kill()?;
    victim.wait()?;

    let latecomer = start_worker(&[])?;
    master.finish()?;

    for mut worker in [leaver, steady, latecomer] {
        if !worker.wait()?.success() {
            return Err("a worker that was not killed has failed".into());
        }
    }
    Ok(())
}
