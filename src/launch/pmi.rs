//! A client of PMI-1, the protocol by which launchers such as Hydra, Slurm and Flux let ranks find each other.

use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::net::UnixStream;

use rustix::net::SendFlags;

use crate::{Error, Result};

/// Far longer than any answer to the requests made here.
const MAX_LINE: u64 = 16 * 1024;

pub(super) struct Pmi {
    socket: BufReader<UnixStream>,
    store: String,
}

/// One line from the launcher: `key=value` fields, parted by spaces.
struct Answer(String);

impl Answer {
    fn field(&self, key: &str) -> Option<&str> {
        self.0.split_ascii_whitespace().find_map(|field| field.strip_prefix(key)?.strip_prefix('='))
    }
}

pub(super) fn failure(problem: impl std::fmt::Display) -> Error {
    Error::Launcher { message: format!("cannot talk to the launcher: {problem}").into() }
}

impl Pmi {
    pub fn connect(socket: UnixStream) -> Result<Pmi> {
        let mut pmi = Pmi { socket: BufReader::new(socket), store: String::new() };
        pmi.ask("init pmi_version=1 pmi_subversion=1", "response_to_init")?;
        pmi.ask("get_maxes", "maxes")?;
        let answer = pmi.ask("get_my_kvsname", "my_kvsname")?;
        pmi.store = answer.field("kvsname").ok_or_else(|| failure("it gave no kvsname"))?.into();
        Ok(pmi)
    }

    pub fn put(&mut self, key: &str, value: &str) -> Result<()> {
        self.ask(&format!("put kvsname={} key={key} value={value}", self.store), "put_result").map(drop)
    }

    /// Waits for all ranks. What they put before is then there to get.
    pub fn barrier(&mut self) -> Result<()> {
        self.ask("barrier_in", "barrier_out").map(drop)
    }

    pub fn get(&mut self, key: &str) -> Result<String> {
        let answer = self.ask(&format!("get kvsname={} key={key}", self.store), "get_result")?;
        answer.field("value").map(Into::into).ok_or_else(|| failure(format!("it has no value for {key}")))
    }

    /// Slurm answers -1 unless the job has several programs.
    pub fn app_number(&mut self) -> Result<Option<usize>> {
        Ok(self.ask("get_appnum", "appnum")?.field("appnum").and_then(|number| number.parse().ok()))
    }

    /// Asks the launcher to end the job. There is no answer.
    pub fn abort(&mut self, status: u8) -> io::Result<()> {
        self.send(&format!("cmd=abort exitcode={status}\n"))
    }

    pub fn finalize(&mut self) -> Result<()> {
        self.ask("finalize", "finalize_ack").map(drop)
    }

    /// Errors quote neither request nor answer whole, since either may hold the session's key.
    fn ask(&mut self, request: &str, expected: &str) -> Result<Answer> {
        let answer = self.exchange(&format!("cmd={request}\n")).map_err(failure)?;
        if answer.field("cmd") == Some(expected) && matches!(answer.field("rc"), None | Some("0")) {
            return Ok(answer);
        }
        let (command, reason) = (request.split(' ').next().unwrap_or_default(), answer.field("msg"));
        Err(failure(format!("it refused `{command}`: {}", reason.unwrap_or("no reason given").escape_debug())))
    }

    fn send(&self, request: &str) -> io::Result<()> {
        let mut unsent = request.as_bytes();
        while !unsent.is_empty() {
            let send = || rustix::net::send(self.socket.get_ref(), unsent, SendFlags::NOSIGNAL);
            unsent = &unsent[rustix::io::retry_on_intr(send)?..];
        }
        Ok(())
    }

    fn exchange(&mut self, request: &str) -> io::Result<Answer> {
        self.send(request)?;
        let mut line = String::new();
        self.socket.by_ref().take(MAX_LINE).read_line(&mut line)?;
        if line.ends_with('\n') {
            Ok(Answer(line))
        } else {
            Err(io::Error::other("it hung up, or its answer has no end"))
        }
    }
}
