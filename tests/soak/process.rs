//! A member's process, as the supervisor holds it, and the orders that it gets on its stdin.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{self, Child, Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::{env, thread};

use stratos::{Address, Key};

use crate::TEST;
use crate::report::Report;

const SEAT: &str = "SOAK_SEAT";

/// Which member a process is.
pub struct Seat {
    pub id: usize,
    pub seed: u64,
}

impl Seat {
    /// `None` in the supervisor.
    pub fn of_this_process() -> Option<Seat> {
        let seat = env::var(SEAT).ok()?;
        let (id, seed) = seat.split_once(' ').unwrap();
        Some(Seat { id: id.parse().unwrap(), seed: seed.parse().unwrap() })
    }
}

/// It is killed when this is dropped.
pub struct Process(Child);

impl Process {
    /// Starts the test binary again, as a member that links to `others`. Its reports go to `reports`, with its id.
    pub fn start(seat: Seat, key: &Key, others: &[Address], reports: mpsc::Sender<(usize, Report)>) -> Process {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args([TEST, "--exact", "--nocapture"]).env(SEAT, format!("{} {}", seat.id, seat.seed));
        // Only glibc's first arena gives all its free pages back, as a census needs.
        command.env("MALLOC_ARENA_MAX", "1");
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        thread::spawn(move || {
            let mut all = lines.filter_map(|line| Report::parse(&line)).chain([Report::Exited]);
            all.try_for_each(|report| reports.send((seat.id, report)).ok())
        });
        let words = [hex::encode(key.to_bytes())].into_iter().chain(others.iter().map(Address::to_string));
        let mut process = Process(child);
        process.tell(&words.collect::<Vec<_>>().join(" "));
        process
    }

    fn tell(&mut self, line: &str) {
        // If it has died, its `Exited` is on the way.
        let _ = self.0.stdin.as_ref().unwrap().write_all(format!("{line}\n").as_bytes());
    }

    /// Has a resident begin a round.
    pub fn go(&mut self) {
        self.tell("go");
    }

    /// Has it end its round; or, between rounds, close and exit.
    pub fn stop(&mut self) {
        self.tell("stop");
    }

    pub fn kill(&mut self) {
        self.0.kill().unwrap();
    }

    pub fn wait(&mut self) -> ExitStatus {
        self.0.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        self.wait();
    }
}

/// A member's end of its stdin.
pub struct Orders(mpsc::Receiver<String>);

impl Orders {
    /// The process ends with its supervisor, whatever it is doing.
    pub fn listen() -> Orders {
        let (sender, receiver) = mpsc::sync_channel(4);
        thread::spawn(move || {
            io::stdin().lines().for_each(|line| sender.send(line.unwrap()).unwrap());
            process::exit(1)
        });
        Orders(receiver)
    }

    /// The first order: the key, and the addresses of the members so far, oldest first.
    pub fn introduction(&self) -> (Key, Vec<Address>) {
        let line = self.0.recv().unwrap();
        let mut words = line.split(' ');
        let key = hex::decode(words.next().unwrap()).unwrap().try_into().unwrap();
        (Key::from_bytes(key), words.map(|word| word.parse().unwrap()).collect())
    }

    /// Waits for the next order, and gives whether it is to go or to stop.
    pub fn next(&self) -> bool {
        self.0.recv().unwrap() == "go"
    }
}
