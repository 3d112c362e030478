//! A server for the PMI-1 wire protocol, as Flux RFC 13 describes it.

mod barrier;
mod connection;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod request;
mod store;

use std::collections::{BTreeMap, VecDeque};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use barrier::{Barrier, Release};
use connection::Connection;
use request::Request;
use store::{KEY_MAX, KVSNAME_MAX, Store, VALUE_MAX};

/// How long barriers wait for the exit of a rank whose socket has closed. A dying rank closes it before its status is
/// known, and failing a barrier at once would let another rank fail first and take the blame.
const EXIT_PATIENCE: Duration = Duration::from_secs(1);

/// What a rank did that concerns the whole job.
pub enum Incident {
    Abort { code: i32 },
    Violation(String),
}

pub struct Server {
    ranks: usize,
    connections: BTreeMap<usize, Connection>,
    /// The ranks whose sockets have closed, with the time at which each counts as gone, earliest first.
    closed: VecDeque<(Instant, usize)>,
    store: Store,
    barrier: Barrier,
}

impl Server {
    pub fn new(job_name: &str, ranks: usize) -> Self {
        let (store, barrier) = (Store::new(job_name, ranks), Barrier::new(ranks));
        Self { ranks, connections: BTreeMap::new(), closed: VecDeque::new(), store, barrier }
    }

    pub fn connect(&mut self, rank: usize, socket: UnixStream) {
        self.connections.insert(rank, Connection::new(socket));
    }

    /// Stops serving `rank`, and fails the barriers that it has not entered.
    pub fn disconnect(&mut self, rank: usize) {
        self.connections.remove(&rank);
        self.barrier.leave(rank);
        self.settle_barrier();
    }

    /// The sockets to watch, each with the rank to `serve` when it is readable.
    pub fn sockets(&self) -> impl Iterator<Item = (usize, BorrowedFd<'_>)> {
        self.connections.iter().map(|(&rank, connection)| (rank, connection.as_fd()))
    }

    /// When `handle_deadline` next has work.
    pub fn deadline(&self) -> Option<Instant> {
        self.closed.front().map(|&(at, _)| at)
    }

    pub fn handle_deadline(&mut self) {
        while let Some((_, rank)) = self.closed.pop_front_if(|(at, _)| *at <= Instant::now()) {
            self.disconnect(rank);
        }
    }

    /// Answers the requests that `rank` has sent.
    pub fn serve(&mut self, rank: usize) -> Result<(), Incident> {
        let Some(connection) = self.connections.get_mut(&rank) else { return Ok(()) };
        if !connection.receive() {
            self.connections.remove(&rank);
            self.closed.push_back((Instant::now() + EXIT_PATIENCE, rank));
            return Ok(());
        }
        let outcome = self.answer_lines(rank);
        if let Err(Incident::Violation(reason)) = &outcome {
            // Clients split a reply at its spaces.
            self.send(rank, &format!("cmd=error rc=-1 msg={}", reason.replace(' ', "_")));
            self.disconnect(rank);
        }
        outcome
    }

    fn answer_lines(&mut self, rank: usize) -> Result<(), Incident> {
        while let Some(connection) = self.connections.get_mut(&rank)
            && let Some(line) = connection.next_line().map_err(Incident::Violation)?
        {
            self.answer(rank, Request::parse(&line).map_err(Incident::Violation)?)?;
        }
        Ok(())
    }

    fn answer(&mut self, rank: usize, request: Request) -> Result<(), Incident> {
        let reply = match request {
            Request::Init { version } => {
                let rc = if version == "1" { 0 } else { -1 };
                format!("cmd=response_to_init rc={rc} pmi_version=1 pmi_subversion=1")
            }
            Request::GetMaxes => {
                format!("cmd=maxes rc=0 kvsname_max={KVSNAME_MAX} keylen_max={KEY_MAX} vallen_max={VALUE_MAX}")
            }
            Request::GetAppnum => "cmd=appnum rc=0 appnum=0".into(),
            Request::GetUniverseSize => format!("cmd=universe_size rc=0 size={}", self.ranks),
            Request::GetMyKvsname => format!("cmd=my_kvsname rc=0 kvsname={}", self.store.name()),
            Request::Put { kvsname, key, value } => match self.store.put(kvsname, key, value) {
                Ok(()) => "cmd=put_result rc=0".into(),
                Err(reason) => format!("cmd=put_result rc=-1 msg={reason}"),
            },
            Request::Get { kvsname, key } => match self.store.get(kvsname, key) {
                Ok(value) => format!("cmd=get_result rc=0 value={value}"),
                Err(reason) => format!("cmd=get_result rc=-1 msg={reason}"),
            },
            Request::BarrierIn => {
                if !self.barrier.enter(rank) {
                    return Err(Incident::Violation("it entered a barrier twice".into()));
                }
                self.settle_barrier();
                return Ok(());
            }
            Request::Finalize => {
                self.send(rank, "cmd=finalize_ack rc=0");
                self.barrier.leave(rank);
                self.settle_barrier();
                return Ok(());
            }
            Request::Abort { code } => return Err(Incident::Abort { code }),
        };
        self.send(rank, &reply);
        Ok(())
    }

    fn settle_barrier(&mut self) {
        let Some(Release { waiting, missing }) = self.barrier.poll() else { return };
        let reply = match missing {
            None => "cmd=barrier_out rc=0".into(),
            Some(rank) => format!("cmd=barrier_out rc=-1 msg=rank_{rank}_left_before_the_barrier"),
        };
        for rank in waiting {
            self.send(rank, &reply);
        }
    }

    fn send(&mut self, rank: usize, reply: &str) {
        if let Some(connection) = self.connections.get_mut(&rank) {
            connection.send(reply);
        }
    }
}
