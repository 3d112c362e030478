//! A client of PMI-1, the protocol by which launchers such as Hydra, Slurm and Flux let ranks find each other.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::fd::OwnedFd;
use std::str::FromStr;
use std::time::Duration;

use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{SendFlags, Shutdown};

use crate::{Error, Result};

/// Far longer than any answer to the requests made here.
const MAX_LINE: u64 = 16 * 1024;

pub(crate) struct Pmi {
    socket: BufReader<File>,
    store: String,
    /// The launcher's limit on a value, which counts a closing NUL.
    value_max: usize,
}

/// One line from the launcher: `key=value` fields, parted by spaces.
struct Answer(String);

impl Answer {
    fn field<T: FromStr>(&self, key: &str) -> Option<T> {
        self.0.split_ascii_whitespace().find_map(|field| field.strip_prefix(key)?.strip_prefix('='))?.parse().ok()
    }

    fn needed<T: FromStr>(&self, key: &str) -> Result<T> {
        self.field(key).ok_or_else(|| failure(format!("it gave no {key}")))
    }
}

pub(crate) fn failure(problem: impl std::fmt::Display) -> Error {
    Error::Launcher { message: format!("cannot talk to the launcher: {problem}").into() }
}

impl Pmi {
    pub fn new(socket: OwnedFd) -> Pmi {
        Pmi { socket: BufReader::new(socket.into()), store: String::new(), value_max: usize::MAX }
    }

    /// Tells a launcher that was dialled which of its processes this is. Gives the rank and the size.
    pub fn introduce(&mut self, id: u32) -> Result<(u32, u32)> {
        self.ask(&format!("initack pmiid={id}"), "initack")?;
        // A line each for the size, the rank and a level of debugging.
        let lines = (0..3).map(|_| self.receive().map(|line| line.0)).collect::<io::Result<_>>();
        let settings = Answer(lines.map_err(failure)?);
        Ok((settings.needed("rank")?, settings.needed("size")?))
    }

    pub fn init(&mut self) -> Result<()> {
        self.ask("init pmi_version=1 pmi_subversion=1", "response_to_init")?;
        self.value_max = self.ask("get_maxes", "maxes")?.field("vallen_max").unwrap_or(usize::MAX);
        self.store = self.ask("get_my_kvsname", "my_kvsname")?.needed("kvsname")?;
        Ok(())
    }

    pub fn put(&mut self, key: &str, value: &str) -> Result<()> {
        // A launcher may cut a longer value short without a word.
        if value.len() >= self.value_max {
            return Err(failure(format!(
                "its values are shorter than {} bytes, and {key} has {}; name fewer drivers in STRATOS_DRIVERS",
                self.value_max,
                value.len()
            )));
        }
        self.ask(&format!("put kvsname={} key={key} value={value}", self.store), "put_result").map(drop)
    }

    /// Waits for all ranks. What they put before is then there to get.
    pub fn barrier(&mut self) -> Result<()> {
        self.ask("barrier_in", "barrier_out").map(drop)
    }

    pub fn get(&mut self, key: &str) -> Result<String> {
        let answer = self.ask(&format!("get kvsname={} key={key}", self.store), "get_result")?;
        answer.field("value").ok_or_else(|| failure(format!("it has no value for {key}")))
    }

    /// A launcher that does not know answers -1.
    pub fn app_number(&mut self) -> Result<Option<usize>> {
        Ok(self.ask("get_appnum", "appnum")?.field("appnum"))
    }

    /// Asks the launcher to end the job, and gives it up to `patience` to end this process.
    pub fn abort(&mut self, status: u8, patience: Duration) -> io::Result<()> {
        self.send(&format!("abort exitcode={status}"))?;
        self.linger(patience)
    }

    /// Leaves without finalizing, and gives the launcher up to `patience` to notice.
    pub fn hang_up(&mut self, patience: Duration) -> io::Result<()> {
        rustix::net::shutdown(self.socket.get_ref(), Shutdown::Write)?;
        self.linger(patience)
    }

    fn linger(&mut self, limit: Duration) -> io::Result<()> {
        set_socket_timeout(self.socket.get_ref(), Timeout::Recv, Some(limit))?;
        self.receive().map(drop)
    }

    pub fn finalize(&mut self) -> Result<()> {
        self.ask("finalize", "finalize_ack").map(drop)
    }

    /// Errors quote neither request nor answer whole, since either may hold the session's key.
    fn ask(&mut self, request: &str, expected: &str) -> Result<Answer> {
        let answer = self.send(request).and_then(|()| self.receive()).map_err(failure)?;
        let text = |key| answer.field::<String>(key);
        if text("cmd").as_deref() == Some(expected) && text("rc").is_none_or(|code| code == "0") {
            return Ok(answer);
        }
        let (command, reason) = (request.split(' ').next().unwrap_or_default(), text("msg"));
        let reason = reason.as_deref().unwrap_or("no reason given").escape_debug();
        Err(failure(format!("it refused `{command}`: {reason}")))
    }

    fn send(&self, request: &str) -> io::Result<()> {
        let line = format!("cmd={request}\n");
        let mut unsent = line.as_bytes();
        while !unsent.is_empty() {
            let send = || rustix::net::send(self.socket.get_ref(), unsent, SendFlags::NOSIGNAL);
            unsent = &unsent[rustix::io::retry_on_intr(send)?..];
        }
        Ok(())
    }

    fn receive(&mut self) -> io::Result<Answer> {
        let mut line = String::new();
        self.socket.by_ref().take(MAX_LINE).read_line(&mut line)?;
        if line.ends_with('\n') {
            Ok(Answer(line))
        } else {
            Err(io::Error::other("it hung up, or its answer has no end"))
        }
    }
}
