//! Starts, dismisses and kills the members, and checks that each one sees the others go as they did.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::process::ExitStatusExt;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use stratos::{Address, Key};

use crate::RESIDENTS;
use crate::census::{self, Census};
use crate::dice::Dice;
use crate::process::{Process, Seat};
use crate::report::{Count, Report};

/// The most visitors at a time, but for one that ends a round.
const VISITORS: usize = 3;

/// What takes longer has hung. Each round needs every thread of every resident to come to its end.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Left,
    Killed,
    KilledWhileJoining,
    KilledWhileLeaving,
}

/// A member whose process has not ended.
struct Present {
    process: Process,
    address: Option<Address>,
    running: bool,
    /// Those that it has met, and not yet seen go.
    knows: BTreeSet<usize>,
    census: Option<Census>,
}

struct Supervisor {
    rng: Rng,
    key: Key,
    reporter: mpsc::Sender<(usize, Report)>,
    reports: mpsc::Receiver<(usize, Report)>,
    present: BTreeMap<usize, Present>,
    /// By id, for all that have been started.
    fates: Vec<Option<Fate>>,
    counts: [u64; Count::ALL.len()],
}

pub fn run(seed: u64, length: Duration) {
    println!("soak of {length:?}, with SOAK_SEED={seed}");
    let (rng, key, start) = (Rng::with_seed(seed), Key::random().unwrap(), Instant::now());
    let (reporter, reports) = mpsc::channel();
    let (present, fates, counts) = Default::default();
    let mut soak = Supervisor { rng, key, reporter, reports, present, fates, counts };
    (0..RESIDENTS).for_each(|_| soak.admit());

    let (rounds, mut censuses) = (length.as_secs().clamp(4, 30) as u32, Vec::new());
    for round in 1..=rounds {
        let census = soak.run_round(start + length * round / rounds);
        let (time, members) = (start.elapsed().as_secs(), soak.fates.len());
        println!("{time:4} s, {members:4} members so far: {}", census::describe(&census));
        censuses.push(census);
    }
    soak.dismiss(&(0..RESIDENTS).map(|id| (id, Fate::Left)).collect::<Vec<_>>());

    let mut fates = BTreeMap::<Fate, usize>::new();
    soak.fates[RESIDENTS..].iter().for_each(|fate| *fates.entry(fate.unwrap()).or_default() += 1);
    println!("visitors: {fates:?}");
    for (name, count) in Count::ALL.into_iter().zip(soak.counts) {
        println!("{count:15} {name}");
        assert!(count > 0, "the run had no {name}");
    }
    census::check_flat(&censuses);
}

impl Supervisor {
    fn run_round(&mut self, end: Instant) -> Vec<Census> {
        self.present.values_mut().for_each(|resident| resident.process.go());
        self.wait_until("the round to begin", |member| member.running);
        // However slow the host is, a round has these three kinds of departure.
        self.admit();
        self.kill_on_the_way_in();
        self.admit();
        self.let_traffic_run();
        self.dismiss(&self.visitors().into_iter().zip([Fate::Left, Fate::Killed]).collect::<Vec<_>>());
        while Instant::now() < end {
            let visitors = self.visitors();
            if self.rng.usize(..VISITORS) < visitors.len() {
                let count = self.rng.usize(1..=visitors.len());
                let chosen = self.rng.choose_multiple(visitors, count);
                self.dismiss_at_random(&chosen);
            } else if self.rng.one_in(4) {
                self.kill_on_the_way_in();
            } else {
                self.admit();
            }
            self.let_traffic_run();
        }
        // Whoever has met this one is done with any that was killed in its handshake.
        self.admit();
        self.dismiss_at_random(&self.visitors());
        self.wait_until("the residents to see all visitors go", |member| member.knows.len() == RESIDENTS - 1);
        self.present.values_mut().for_each(|resident| resident.process.stop());
        self.wait_until("the round to end", |member| member.census.is_some());
        self.present.values_mut().map(|resident| resident.census.take().unwrap()).collect()
    }

    fn let_traffic_run(&mut self) {
        thread::sleep(Duration::from_millis(self.rng.magnitude(9) as u64));
    }

    fn visitors(&self) -> Vec<usize> {
        self.present.range(RESIDENTS..).map(|(&id, _)| id).collect()
    }

    /// Nobody goes while a newcomer dials, so that it never calls a port which has passed to another program.
    fn start(&mut self) -> usize {
        let (id, seed) = (self.fates.len(), self.rng.u64(..));
        let others: Vec<_> = self.present.values().map(|member| member.address.clone().unwrap()).collect();
        let process = Process::start(Seat { id, seed }, &self.key, &others, self.reporter.clone());
        self.fates.push(None);
        self.present.insert(id, Present { process, address: None, running: false, knows: [].into(), census: None });
        self.wait_until("a newcomer to listen", |member| member.address.is_some());
        id
    }

    fn admit(&mut self) {
        self.start();
        let ids: BTreeSet<_> = self.present.keys().copied().collect();
        self.wait_until("all to meet a newcomer", |member| member.knows.intersection(&ids).count() == ids.len() - 1);
    }

    fn kill_on_the_way_in(&mut self) {
        let id = self.start();
        self.dismiss(&[(id, Fate::KilledWhileJoining)]);
    }

    fn dismiss_at_random(&mut self, ids: &[usize]) {
        let fates = [Fate::Left, Fate::Left, Fate::Killed, Fate::Killed, Fate::KilledWhileLeaving];
        let chosen: Vec<_> = ids.iter().map(|&id| (id, self.rng.pick(&fates))).collect();
        self.dismiss(&chosen);
    }

    /// They go at the same time.
    fn dismiss(&mut self, chosen: &[(usize, Fate)]) {
        for &(id, fate) in chosen {
            self.fates[id] = Some(fate);
            let process = &mut self.present.get_mut(&id).unwrap().process;
            if let Fate::Left | Fate::KilledWhileLeaving = fate {
                process.stop();
            }
            if fate != Fate::Left {
                thread::sleep(self.rng.moment() * if fate == Fate::KilledWhileLeaving { 50 } else { 2 });
                process.kill();
            }
        }
        self.wait_for("members to exit", |id, _| chosen.iter().any(|(going, _)| *going == id));
    }

    fn wait_until(&mut self, what: &str, is_done: impl Fn(&Present) -> bool) {
        self.wait_for(what, |_, member| !is_done(member));
    }

    /// Takes in reports for as long as any member is awaited.
    fn wait_for(&mut self, what: &str, is_awaited: impl Fn(usize, &Present) -> bool) {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let awaited = self.present.iter().filter(|&(&id, member)| is_awaited(id, member));
            let awaited: Vec<_> = awaited.map(|(id, _)| id).collect();
            if awaited.is_empty() {
                return;
            }
            match self.reports.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok((id, report)) => self.handle(id, report),
                Err(_) => panic!("hung: waited {PATIENCE:?} for {what}, and members {awaited:?} are still missing"),
            }
        }
    }

    fn handle(&mut self, id: usize, report: Report) {
        let member = self.present.get_mut(&id).unwrap();
        match report {
            Report::Listening(address) => member.address = Some(address),
            Report::Met(other) => assert!(member.knows.insert(other), "member {id} has met {other} twice"),
            Report::Left(other) | Report::Failed(other, _) => {
                let fits = matches!(
                    (self.fates[other], &report),
                    (Some(Fate::Left | Fate::KilledWhileLeaving), Report::Left(_))
                        | (
                            Some(Fate::Killed | Fate::KilledWhileJoining | Fate::KilledWhileLeaving),
                            Report::Failed(..)
                        )
                );
                let fate = self.fates[other];
                assert!(fits && member.knows.remove(&other), "member {id} says {report:?}, whose fate is {fate:?}");
            }
            Report::Running => member.running = true,
            Report::Counts(counts) => self.counts.iter_mut().zip(counts).for_each(|(total, more)| *total += more),
            Report::Census(census) => (member.census, member.running) = (Some(census), false),
            Report::Exited => {
                let (status, fate) = (self.present.remove(&id).unwrap().process.wait(), self.fates[id]);
                let fits = match fate {
                    None => false,
                    Some(Fate::Left) => status.success(),
                    Some(_) => status.success() || status.signal() == Some(libc::SIGKILL),
                };
                assert!(fits, "member {id} has ended with {status}; its fate was {fate:?}");
            }
        }
    }
}
