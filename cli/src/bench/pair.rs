//! The two ranks of a benchmark, and how they keep in step.

use std::cell::Cell;
use std::mem::{self, ManuallyDrop};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use stratos::{Builder, Flow, Link, Peer, Pod, ProgressThread, Qos, Session, Strategy};

use super::content::Content;
use super::cpus::Allowed;

/// The label of the flow on which the ranks keep in step. The measured flows count from 0.
const STEP_FLOW: u32 = u32::MAX;

/// Further links open a moment after the first. They count as all open once none has for this long.
const SETTLING: Duration = Duration::from_millis(100);

/// This rank's end of the job: a session for each strategy, so that their turns can alternate.
pub struct Pair {
    pub stratos: Endpoint,
    pub aggregate: Endpoint,
    pub driver: &'static str,
    /// Where each rank is pinned.
    pub cpus: [Option<usize>; 2],
    pub allowed: Allowed,
    round: Cell<u64>,
}

/// How a benchmark wants its ranks.
#[derive(Clone, Copy)]
pub struct Setup {
    /// Whether each rank, with all the threads that it starts, keeps to one CPU.
    pub pinned: bool,
    /// For the pair's own sessions. `None` leaves it to the library and `STRATOS_PROGRESS`.
    pub thread: Option<ProgressThread>,
}

/// One session, and the other rank as it knows it.
///
/// With no progress thread, a session advances only inside its own calls. So a turn ends with
/// [`meet`](Endpoint::meet), before either rank goes on to wait in another session.
pub struct Endpoint {
    pub session: Session,
    pub peer: Peer,
    steps: Flow,
}

/// The contents of one round's messages, as this rank sees them.
#[derive(Clone, Copy)]
pub struct Round {
    number: u64,
    rank: usize,
}

pub fn builder(driver: Option<&str>) -> Builder {
    driver.into_iter().fold(Session::builder(), |builder, driver| builder.drivers(driver))
}

impl Pair {
    /// Joins the other rank of a job of two.
    pub fn join(rank: usize, driver: Option<&str>, setup: Setup) -> Result<Pair> {
        let allowed = Allowed::get();
        // Before the sessions are made, since their progress threads inherit it.
        let cpu = if setup.pinned { allowed.pin(rank) } else { None };
        let lasting = |strategy| -> Result<Endpoint> {
            let builder = setup.thread.into_iter().fold(builder(driver), Builder::progress);
            let endpoint = Endpoint::new(builder.strategy(strategy))?;
            // An error must not close the session on its way out: the other rank would fail too, and might end the job
            // before the cause is printed.
            mem::forget(endpoint.session.clone());
            endpoint.meet()?;
            Ok(endpoint)
        };
        let (stratos, aggregate) = (lasting(Strategy::Stratos)?, lasting(Strategy::Aggregate)?);
        let cpus = stratos.exchange(cpu.map_or(-1, |cpu| cpu as i64))?.map(|cpu| usize::try_from(cpu).ok());
        let driver = stratos.session.driver(stratos.peer).context("the other rank has gone")?;
        Ok(Pair { stratos, aggregate, driver, cpus, allowed, round: Cell::new(0) })
    }

    /// Runs `work` on a session made for it, whose link is not open yet. Both ranks must call this together.
    pub fn with_new_session<T>(&self, thread: ProgressThread, work: impl FnOnce(&Endpoint) -> Result<T>) -> Result<T> {
        // An error leaves it open, as it does the pair's own.
        let endpoint = ManuallyDrop::new(Endpoint::new(builder(Some(self.driver)).progress(thread))?);
        let result = work(&endpoint)?;
        self.stratos.meet()?;
        ManuallyDrop::into_inner(endpoint).session.close()?;
        Ok(result)
    }

    /// Whether this is rank 0, whose figures count.
    pub fn leads(&self) -> bool {
        self.stratos.leads()
    }

    pub fn endpoint(&self, strategy: Strategy) -> &Endpoint {
        if strategy == Strategy::Aggregate { &self.aggregate } else { &self.stratos }
    }

    /// Gives both ranks the value of rank 0.
    pub fn agree<T: Pod>(&self, value: T) -> Result<T> {
        Ok(self.stratos.exchange(value)?[0])
    }

    /// Contents that no message has had yet. Both ranks must ask equally often.
    pub fn next_round(&self) -> Round {
        self.round.set(self.round.get() + 1);
        Round { number: self.round.get(), rank: self.stratos.session.rank() }
    }

    pub fn close(&self) -> Result<()> {
        self.aggregate.session.close()?;
        Ok(self.stratos.session.close()?)
    }
}

impl Endpoint {
    fn new(builder: Builder) -> Result<Endpoint> {
        let session = builder.build_from_env()?;
        Endpoint::towards(&session, 1 - session.rank())
    }

    /// For rank 0 and any other rank of its job, which then has the part of rank 1.
    pub fn towards(session: &Session, rank: usize) -> Result<Endpoint> {
        let (peer, steps) = (session.peer(rank)?, session.flow(STEP_FLOW, Qos::fifo())?);
        Ok(Endpoint { session: session.clone(), peer, steps })
    }

    pub fn leads(&self) -> bool {
        self.session.rank() == 0
    }

    /// Gives each rank's value. Rank 1 speaks last, so it is already at its next call when rank 0 returns.
    pub fn exchange<T: Pod>(&self, ours: T) -> stratos::Result<[T; 2]> {
        let mut values = [ours; 2];
        for rank in 0..2 {
            if (rank == 0) == self.leads() {
                self.steps.send(self.peer, 0, &values[rank..=rank])?;
            } else {
                self.steps.recv(self.peer, 0, &mut values[rank..=rank])?;
            }
        }
        Ok(values)
    }

    /// Gives both ranks the verdict of rank 0.
    pub fn decide(&self, verdict: bool) -> stratos::Result<bool> {
        Ok(self.exchange(u8::from(verdict))?[0] != 0)
    }

    /// Gives both ranks what rank 1 answers once it has been asked.
    pub fn ask<T: Pod>(&self, answer: impl FnOnce() -> T) -> stratos::Result<T> {
        let mut value = [T::zeroed()];
        if self.leads() {
            self.steps.send(self.peer, 0, &value[..])?;
            self.steps.recv(self.peer, 0, &mut value[..])?;
        } else {
            self.steps.recv(self.peer, 0, &mut value[..])?;
            value = [answer()];
            self.steps.send(self.peer, 0, &value[..])?;
        }
        Ok(value[0])
    }

    /// Waits until both ranks have the same number of links and no more are opening, and gives this end's.
    pub fn settled_links(&self) -> Result<Vec<Link>> {
        let (mut last, mut since) = ([0; 2], Instant::now());
        loop {
            let links = self.session.links(self.peer)?;
            let counts = self.exchange(links.len() as u64)?;
            if counts != last {
                (last, since) = (counts, Instant::now());
            }
            if self.decide(counts[0] == counts[1] && since.elapsed() >= SETTLING)? {
                return Ok(links);
            }
        }
    }

    /// Gives both ranks the list of rank 1.
    pub fn collect<T: Pod + Send>(&self, ours: Vec<T>) -> stratos::Result<Vec<T>> {
        if self.leads() {
            self.steps.recv_vec(self.peer, 0).map(|(_, theirs)| theirs)
        } else {
            self.steps.send(self.peer, 0, &ours[..]).map(|()| ours)
        }
    }

    /// Returns once both ranks have called it.
    pub fn meet(&self) -> stratos::Result<()> {
        self.exchange(0_u8).map(drop)
    }

    /// Meets before something timed. The rank that came first may have fallen asleep, and the first meeting wakes it.
    pub fn get_set(&self) -> stratos::Result<()> {
        self.meet()?;
        self.meet()
    }
}

impl Round {
    /// What this rank sends on a flow.
    pub fn sent(self, flow: usize) -> Content {
        Content { round: self.number, flow, sender: self.rank }
    }

    /// What it must receive there.
    pub fn expected(self, flow: usize) -> Content {
        Content { sender: 1 - self.rank, ..self.sent(flow) }
    }
}
