//! The queue that a strategy keeps for one resource, such as a lane or a rail.

use std::sync::Arc;

use crate::aggregate::Aggregate;
use crate::stratos::Turns;
use crate::{Class, Strategy};

/// A piece of work that is served a step at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Job {
    /// Its policy's verdict.
    pub class: Class,
    /// The flow that pays for it. Any value but `u64::MAX`.
    pub account: u64,
    /// Its place in the order of arrival. No two jobs of one scheduler have the same.
    pub order: u64,
    /// About how many bytes its next step moves.
    pub step: u32,
}

/// Holds jobs, each with an item of the caller's, and says which to serve.
///
/// The caller [`pick`](Self::pick)s a job, moves some bytes, [`charge`](Self::charge)s them, and then
/// [`update`](Self::update)s the job if it has changed or finished.
pub struct Scheduler<T> {
    strategy: Arc<Strategy>,
    /// A job with no rival needs no accounts, and stays out of `queues`.
    lone: Option<(T, Job)>,
    queues: Queues<T>,
    len: usize,
}

enum Queues<T> {
    Aggregate(Aggregate<T>),
    Stratos(Turns<T>),
}

impl<T: Copy> Scheduler<T> {
    /// An empty scheduler, which allocates nothing until two jobs compete.
    pub fn new(strategy: Arc<Strategy>) -> Self {
        let queues =
            if strategy.has_qos() { Queues::Stratos(Turns::new()) } else { Queues::Aggregate(Aggregate::new()) };
        Scheduler { strategy, lone: None, queues, len: 0 }
    }

    /// The number of jobs.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there is no job.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Adds a job.
    pub fn insert(&mut self, item: T, job: Job) {
        self.len += 1;
        if self.len == 1 {
            self.lone = Some((item, job));
            return;
        }
        for (item, job) in self.lone.take().into_iter().chain([(item, job)]) {
            match &mut self.queues {
                Queues::Aggregate(queue) => queue.insert(item, job),
                Queues::Stratos(turns) => turns.insert(item, job),
            }
        }
    }

    /// Takes out a job that was inserted.
    pub fn remove(&mut self, job: &Job) {
        self.len -= 1;
        if self.lone.take().is_none() {
            match &mut self.queues {
                Queues::Aggregate(queue) => queue.remove(job),
                Queues::Stratos(turns) => turns.remove(job),
            }
        }
    }

    /// Makes `new` the job of `item`, whose present job the caller keeps in `placed`.
    ///
    /// Unlike a removal followed by an insertion, this keeps what the flow owes or is owed.
    #[inline]
    pub fn update(&mut self, item: T, placed: &mut Option<Job>, new: Option<Job>) {
        match (std::mem::replace(placed, new), new) {
            (None, None) => {}
            (None, Some(new)) => self.insert(item, new),
            (Some(old), None) => self.remove(&old),
            (Some(old), Some(new)) if old == new => {}
            (Some(old), Some(new)) => self.replace(item, &old, new),
        }
    }

    fn replace(&mut self, item: T, old: &Job, new: Job) {
        match &mut self.queues {
            Queues::Stratos(turns) if self.len > 1 => turns.replace(item, old, new),
            _ => {
                self.remove(old);
                self.insert(item, new);
            }
        }
    }

    /// The job to serve now.
    #[inline]
    pub fn pick(&self) -> Option<(T, Job)> {
        if self.len == 0 || self.lone.is_some() {
            return self.lone;
        }
        match &self.queues {
            Queues::Aggregate(queue) => queue.first(),
            Queues::Stratos(turns) => turns.pick(&self.strategy),
        }
    }

    /// The job that stands highest, whoever's turn it is, with the weight of all the flows level with it.
    ///
    /// It stands for this whole scheduler in a scheduler above, so that a turn given to low work here never makes the
    /// urgent work beside it wait there.
    pub fn foremost(&self) -> Option<Job> {
        match &self.queues {
            Queues::Stratos(turns) if self.len > 1 => turns.foremost(&self.strategy),
            _ => self.pick().map(|(_, job)| job),
        }
    }

    /// Records that `job`, which is still inserted, has moved `bytes`.
    #[inline]
    pub fn charge(&mut self, job: &Job, bytes: usize) {
        if let Queues::Stratos(turns) = &mut self.queues
            && self.len > 1
        {
            turns.charge(job, bytes, &self.strategy);
        }
    }
}
