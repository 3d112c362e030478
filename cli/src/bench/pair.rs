//! The two ranks of a benchmark, and how they keep in step.

use std::cell::Cell;
use std::mem;

use anyhow::{Context, Result};
use stratos::{Flow, Peer, Pod, Qos, Session, Strategy};

use super::content::Content;
use super::cpus;

/// The label of the flow on which the ranks keep in step. The measured flows count from 0.
const STEP_FLOW: u32 = u32::MAX;

/// This rank's end of the job: a session for each strategy, so that their turns can alternate.
pub struct Pair {
    pub stratos: Endpoint,
    pub aggregate: Endpoint,
    pub driver: &'static str,
    /// Where each rank is pinned.
    pub cpus: [Option<usize>; 2],
    round: Cell<u64>,
}

/// One session, and the other rank as it knows it.
///
/// A session advances only inside its own calls. So a turn ends with [`meet`](Endpoint::meet), before either rank goes
/// on to wait in the other session.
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

pub fn session(strategy: Strategy, driver: Option<&str>) -> Result<Session> {
    let builder = driver.into_iter().fold(Session::builder(), |builder, driver| builder.drivers(driver));
    Ok(builder.strategy(strategy).build_from_env()?)
}

impl Pair {
    /// Completes a `stratos` session of a job of two.
    pub fn join(stratos: Session, driver: Option<&str>) -> Result<Pair> {
        let cpu = cpus::pin(stratos.rank());
        let stratos = Endpoint::new(stratos)?;
        let aggregate = Endpoint::new(session(Strategy::Aggregate, driver)?)?;
        let cpus = stratos.exchange(cpu.map_or(-1, |cpu| cpu as i64))?.map(|cpu| usize::try_from(cpu).ok());
        let driver = stratos.session.driver(stratos.peer).context("the other rank has gone")?;
        Ok(Pair { stratos, aggregate, driver, cpus, round: Cell::new(0) })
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
    fn new(session: Session) -> Result<Endpoint> {
        // An error must not close the session on its way out: the other rank would fail too, and might end the job
        // before the cause is printed.
        mem::forget(session.clone());
        let (peer, steps) = (session.peer(1 - session.rank())?, session.flow(STEP_FLOW, Qos::fifo())?);
        let endpoint = Endpoint { session, peer, steps };
        endpoint.meet()?;
        Ok(endpoint)
    }

    pub fn leads(&self) -> bool {
        self.session.rank() == 0
    }

    /// Gives each rank's value. Rank 1 speaks last, so it is already at its next call when rank 0 returns.
    pub fn exchange<T: Pod>(&self, ours: T) -> stratos::Result<[T; 2]> {
        let mut values = [ours; 2];
        for rank in 0..2 {
            if rank == self.session.rank() {
                self.steps.send(self.peer, 0, &values[rank..=rank])?;
            } else {
                self.steps.recv(self.peer, 0, &mut values[rank..=rank])?;
            }
        }
        Ok(values)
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
