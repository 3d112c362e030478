//! The event loop: decides when a job ends, how, and with what status.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{self, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::Signal;

use super::bind::Places;
use super::family::Family;
use super::output::{Output, Stream};
use super::pmi::{Incident, Server};
use super::signals::{Event, Signals};
use super::spawn::Spawner;
use super::{Job, descriptors, wait};

/// The time between a request to end and SIGKILL. Longer lets ranks save more; shorter gives the prompt back sooner.
const GRACE: Duration = Duration::from_secs(2);

/// How long killed processes may take to go. Freeing much memory takes seconds; a dead file server, for ever.
const KILL_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
enum Phase {
    Running,
    Ending { kill_at: Instant },
    Killing { give_up_at: Instant },
}

struct Supervisor {
    keep_going: bool,
    phase: Phase,
    /// The status of the first failure.
    status: Option<u8>,
    /// The last signal that asked the launcher to end.
    interrupted: Option<Signal>,
    family: Family,
    pmi: Server,
    output: Output,
    signals: Signals,
}

/// Runs `job` to its end and returns its exit status.
pub fn run(job: &Job, limit: &descriptors::Limit, places: &Places) -> Result<u8> {
    let name = format!("stratos_{}", process::id());
    let spawner = Spawner::new(job, &name, limit.original, places).context("cannot open /dev/null")?;
    let mut supervisor = Supervisor::new(job, &name).context("cannot set up the job")?;
    supervisor.start(&spawner, job.ranks).context("cannot start the job")?;
    supervisor.supervise().context("cannot supervise the job")?;
    supervisor.finish().context("cannot forward the last output")
}

impl Supervisor {
    fn new(job: &Job, name: &str) -> io::Result<Self> {
        // Before the output thread starts, so that it inherits the mask.
        let signals = Signals::take()?;
        Ok(Self {
            keep_going: job.keep_going,
            phase: Phase::Running,
            status: None,
            interrupted: None,
            family: Family::new()?,
            pmi: Server::new(name, job.ranks),
            output: Output::start()?,
            signals,
        })
    }

    fn start(&mut self, spawner: &Spawner, ranks: usize) -> io::Result<()> {
        for rank in 0..ranks {
            if !self.is_running() {
                break;
            }
            match spawner.start(rank, self.signals.original_mask, self.family.mark) {
                Ok(started) => {
                    self.family.add(rank, started.pid);
                    self.pmi.connect(rank, started.pmi);
                    self.output.forward(started.stdout, Stream::Stdout);
                    self.output.forward(started.stderr, Stream::Stderr);
                }
                Err(error) => {
                    let (status, message) = spawner.explain(rank, &error);
                    self.fail(status, message);
                    self.end();
                }
            }
            // A large job takes seconds to start, and Ctrl-C should not wait for that.
            self.handle_signals()?;
        }
        Ok(())
    }

    fn supervise(&mut self) -> io::Result<()> {
        while !self.family.is_empty() {
            if !self.family.has_ranks() {
                self.end();
            }
            let now = Instant::now();
            let deadline = match self.phase {
                Phase::Running => None,
                Phase::Ending { kill_at } if now < kill_at => Some(kill_at),
                Phase::Ending { .. } => {
                    self.phase = Phase::Killing { give_up_at: now + KILL_PATIENCE };
                    continue;
                }
                Phase::Killing { give_up_at } if now < give_up_at => {
                    // On every turn, since a process can fork between being listed and being killed.
                    self.family.signal(Signal::SIGKILL);
                    Some(give_up_at)
                }
                Phase::Killing { .. } => {
                    let pids: Vec<_> = self.family.members().iter().map(ToString::to_string).collect();
                    self.output.report(format!("cannot kill these processes: {}", pids.join(" ")));
                    self.status.get_or_insert(1);
                    break;
                }
            };
            self.turn(deadline)?;
        }
        Ok(())
    }

    /// Sleeps until something happens, and handles it.
    fn turn(&mut self, deadline: Option<Instant>) -> io::Result<()> {
        let (ranks, mut watched): (Vec<usize>, Vec<BorrowedFd>) = self.pmi.sockets().unzip();
        watched.push(self.signals.as_fd());
        let ready = wait::readable(watched, deadline.into_iter().chain(self.pmi.deadline()).min())?;
        self.handle_signals()?;
        for (rank, _) in ranks.into_iter().zip(ready).filter(|&(_, ready)| ready) {
            self.serve(rank);
        }
        self.pmi.handle_deadline();
        Ok(())
    }

    fn handle_signals(&mut self) -> io::Result<()> {
        // Exits are judged last, or a rank that dies of Ctrl-C could be taken for a failure.
        let mut ended = Vec::new();
        while let Some(event) = self.signals.next()? {
            match event {
                Event::Child { earliest } => ended.extend(self.family.reap(earliest)),
                Event::End { signal, typed } => self.handle_interruption(signal, typed),
            }
        }
        for (rank, status) in ended {
            self.handle_exit(rank, status);
        }
        Ok(())
    }

    fn handle_interruption(&mut self, signal: Signal, typed: bool) {
        let previous = self.interrupted.replace(signal);
        if signal == Signal::SIGINT && previous == Some(signal) {
            self.phase = Phase::Killing { give_up_at: Instant::now() + KILL_PATIENCE };
            return;
        }
        if typed {
            self.family.signal_outside_group(signal);
        } else {
            self.family.signal(signal);
        }
        if self.is_running() {
            self.fail(128 + signal as u8, format!("ending the job on {signal}"));
            self.phase = Phase::Ending { kill_at: Instant::now() + GRACE };
        }
    }

    fn handle_exit(&mut self, rank: usize, status: ExitStatus) {
        // An abort may still be in the socket, and says more than the exit that follows it.
        self.serve(rank);
        match (status.code(), status.signal()) {
            (Some(code @ 1..), _) => self.fail(code as u8, format!("rank {rank} exited with status {code}")),
            (_, Some(number)) => {
                let name = Signal::try_from(number).map_or(format!("signal {number}"), |signal| signal.to_string());
                self.fail(128 + number as u8, format!("rank {rank} was killed by {name}"));
            }
            _ => {}
        }
        if self.status.is_some() && !self.keep_going {
            self.end();
        }
        self.pmi.disconnect(rank);
    }

    fn serve(&mut self, rank: usize) {
        match self.pmi.serve(rank) {
            Ok(()) => {}
            Err(Incident::Abort { code }) => {
                // Only the low byte survives, and 256 must not read as success.
                let status = (code as u8).max(u8::from(code != 0));
                self.fail(status, format!("rank {rank} aborted the job with code {code}"));
                self.end();
            }
            Err(Incident::Violation(reason)) => {
                self.fail(1, format!("rank {rank} broke the PMI protocol: {reason}"));
                if !self.keep_going {
                    self.end();
                }
            }
        }
    }

    /// Records a failure, unless it is only a consequence of ending the job.
    fn fail(&mut self, status: u8, message: String) {
        if self.is_running() {
            self.status.get_or_insert(status);
            self.output.report(message);
        }
    }

    fn end(&mut self) {
        if self.is_running() {
            self.family.signal(Signal::SIGTERM);
            self.phase = Phase::Ending { kill_at: Instant::now() + GRACE };
        }
    }

    fn is_running(&self) -> bool {
        matches!(self.phase, Phase::Running)
    }

    /// Waits for the output to be read: as long as it takes, unless the launcher is asked to end.
    fn finish(mut self) -> io::Result<u8> {
        self.output.close()?;
        let mut deadline = self.interrupted.map(|_| Instant::now() + GRACE);
        while deadline.is_none_or(|deadline| Instant::now() < deadline) {
            if wait::readable([self.output.as_fd(), self.signals.as_fd()], deadline)?[0] {
                let complete = self.output.join()?;
                return Ok(self.status.unwrap_or(u8::from(!complete)));
            }
            if let Some(Event::End { signal, .. }) = self.signals.next()? {
                self.status.get_or_insert(128 + signal as u8);
                deadline = Some(Instant::now());
            }
        }
        Ok(self.status.unwrap_or(1))
    }
}
