//! Starts the ranks, lets them meet, and fails the test with their output if one of them fails.
//!
//! A rank's stdin is a socket to the supervisor, so that meeting does not rest on the library under test. To meet, each
//! rank writes a word on a line. Once all that are alive have done so, they each get a line with all the words.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{env, process};

use super::sandbox::Sandbox;
use super::{Job, fabric};

const RANK_VARIABLE: &str = "CONFORMANCE_RANK";
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// A rank's last line, which says how it means to end. Without one, even a status of 0 is a failure.
const EXITING: &str = "!exiting";
const DYING: &str = "!dying";

/// A rank's end of its socket.
pub struct Seat {
    pub index: usize,
    socket: UnixStream,
}

impl Seat {
    /// `None` in the supervisor.
    pub fn of_this_process() -> Option<Seat> {
        let index = env::var(RANK_VARIABLE).ok()?.parse().unwrap();
        // SAFETY: nothing else in a rank uses its stdin. With no second descriptor, a forked child can let go of it.
        let socket = unsafe { UnixStream::from_raw_fd(libc::STDIN_FILENO) };
        socket.set_nonblocking(true).unwrap();
        Some(Seat { index, socket })
    }

    /// Gives every rank's word, which is empty for those that have ended. Calls `meanwhile` until they are all in.
    pub fn gather(&self, word: &str, mut meanwhile: impl FnMut() -> bool) -> Vec<String> {
        self.say(word);
        let (mut reader, mut line) = (BufReader::new(&self.socket), Vec::new());
        while let Err(error) = reader.read_until(b'\n', &mut line) {
            assert_eq!(error.kind(), ErrorKind::WouldBlock);
            if !meanwhile() {
                thread::sleep(Duration::from_micros(100));
            }
        }
        let line = String::from_utf8(line).unwrap();
        line.strip_suffix('\n').expect("the supervisor has gone").split(' ').map(Into::into).collect()
    }

    pub fn exit(&self) -> ! {
        self.say(EXITING);
        process::exit(0)
    }

    pub fn die(&self) -> ! {
        self.say(DYING);
        // SAFETY: the call has no preconditions.
        unsafe { libc::raise(libc::SIGKILL) };
        unreachable!("SIGKILL cannot be caught")
    }

    fn say(&self, word: &str) {
        (&self.socket).write_all(format!("{word}\n").as_bytes()).unwrap();
    }
}

/// A rank, and its next line or `None` at the end of them.
type Event = (usize, Option<String>);

/// A rank as the supervisor sees it.
struct Process {
    child: Child,
    socket: UnixStream,
    output: JoinHandle<Vec<u8>>,
    /// What it has said since the last meeting.
    word: Option<String>,
    ended: bool,
}

impl Process {
    fn start(job: &Job, sandbox: Option<&Sandbox>, index: usize, events: Sender<Event>) -> io::Result<Process> {
        let ((socket, theirs), (mut output, writer)) = (UnixStream::pair()?, io::pipe()?);
        let mut command = Command::new(env::current_exe()?);
        if let Some((sandbox, options)) = sandbox.zip(job.namespaces) {
            command = sandbox.command(options(index));
            command.arg(env::current_exe()?);
        }
        command.args([job.test, "--exact", "--nocapture", "--quiet"]).env(RANK_VARIABLE, index.to_string());
        for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"STRATOS_")) {
            command.env_remove(name);
        }
        fabric::choose(&mut command, job.transport.provider);
        command.stdin(OwnedFd::from(theirs)).stdout(writer.try_clone()?).stderr(writer);
        let die_with_parent = || {
            // SAFETY: the call has no preconditions. A rank whose parent went before it ends at its first meeting.
            let result = unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) };
            if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
        };
        // SAFETY: the closure makes one system call, and does not allocate.
        let child = unsafe { command.pre_exec(die_with_parent) }.spawn()?;

        let lines = BufReader::new(socket.try_clone()?).lines().map_while(Result::ok);
        thread::spawn(move || lines.map(Some).chain([None]).try_for_each(|line| events.send((index, line))));
        let output = thread::spawn(move || {
            let mut bytes = Vec::new();
            output.read_to_end(&mut bytes).unwrap();
            bytes
        });
        Ok(Process { child, socket, output, word: None, ended: false })
    }

    fn is_waiting(&self) -> bool {
        !matches!(self.word.as_deref(), None | Some(EXITING | DYING))
    }

    fn reap(&mut self) -> Result<(), String> {
        let status = self.child.wait().unwrap();
        fabric::clear_files_of(self.child.id());
        self.ended = true;
        match self.word.take().as_deref() {
            Some(EXITING) if status.success() => Ok(()),
            Some(DYING) if status.signal() == Some(libc::SIGKILL) => Ok(()),
            _ => Err(format!("ended early ({status})")),
        }
    }
}

/// Runs the job's test in `count` processes, and panics unless they all end as they mean to.
pub fn supervise(job: &Job, count: usize) {
    let ((sender, events), sandbox) = (mpsc::channel(), job.namespaces.map(|_| Sandbox::new()));
    let start = |index| Process::start(job, sandbox.as_ref(), index, sender.clone()).unwrap();
    let mut ranks: Vec<_> = (0..count).map(start).collect();
    let Err(mut report) = serve(&mut ranks, &events) else { return };
    ranks.iter_mut().for_each(|rank| rank.child.kill().unwrap());
    for (index, mut rank) in ranks.into_iter().enumerate() {
        let (status, output) = (rank.child.wait().unwrap(), rank.output.join().unwrap());
        fabric::clear_files_of(rank.child.id());
        report += &format!("\n--- rank {index} ({status}) ---\n{}", String::from_utf8_lossy(&output).trim());
    }
    panic!("{report}");
}

fn serve(ranks: &mut [Process], events: &Receiver<Event>) -> Result<(), String> {
    let (deadline, mut meetings) = (Instant::now() + TIME_LIMIT, 0);
    while ranks.iter().any(|rank| !rank.ended) {
        match events.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok((index, None)) => ranks[index].reap().map_err(|problem| format!("rank {index} {problem}"))?,
            Ok((index, word)) => ranks[index].word = word,
            Err(_) => {
                let late = (0..ranks.len()).filter(|&index| !ranks[index].ended && !ranks[index].is_waiting());
                return Err(format!("ranks {:?} hang after {meetings} meetings", late.collect::<Vec<_>>()));
            }
        }
        if ranks.iter().all(|rank| rank.ended || rank.is_waiting()) {
            meetings += 1;
            let words: Vec<_> = ranks.iter_mut().map(|rank| rank.word.take().unwrap_or_default()).collect();
            for rank in ranks.iter_mut().filter(|rank| !rank.ended) {
                // A rank that has just crashed is reported when its lines end.
                let _ = rank.socket.write_all((words.join(" ") + "\n").as_bytes());
            }
        }
    }
    Ok(())
}
