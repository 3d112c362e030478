//! What all the handles of one session share, and how they wait on it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use stratos_pioman::{Grade, Polled, Server, Waiter};

use crate::background::Running;
use crate::collective;
use crate::engine::{self, Engine, Guard};
use crate::launch::Job;
use crate::observe::{Outputs, log};
use crate::protocol::{Outcome, RequestId};
use crate::sim::World;
use crate::{Address, Error, Key, Peer, Result};

pub(crate) struct Shared {
    pub server: Arc<Server<Engine>>,
    pub thread: Mutex<Option<Running>>,
    pub address: Address,
    pub key: Key,
    pub this: Peer,
    pub job: Job,
    pub close_timeout: Duration,
    /// Until they have been written.
    pub outputs: Mutex<Option<Outputs>>,
    /// In a simulation, waiting runs the other sessions and moves time.
    pub world: Option<Arc<World>>,
    /// That of the process which made the session.
    pub generation: u32,
}

/// A panic in a callback has to get past the waits that keep lent buffers safe, so none runs while one unwinds.
/// Collectives go on, since those waits may be for them.
#[inline]
fn callbacks_due(engine: &Engine) -> bool {
    let requests = &engine.core.requests;
    requests.callbacks_due() > 0 && (requests.collectives.due() > 0 || !std::thread::panicking())
}

/// Resumes the collectives, wakes the tasks and runs the callbacks that are due now, but not those that they make due.
/// Gives whether there were any.
#[inline]
pub(crate) fn run_callbacks(engine: &mut Guard<'_>) -> bool {
    #[cold]
    fn run(engine: &mut Guard<'_>) {
        collective::resume(engine);
        if std::thread::panicking() {
            return;
        }
        for _ in 0..engine.core.requests.callbacks_due() {
            if let Some(waker) = engine.core.requests.pop_waker() {
                engine.unlocked(|| waker.wake());
            } else if let Some((callback, outcome)) = engine.core.requests.pop_callback() {
                engine.away(|| callback(outcome));
            }
        }
    }
    let due = callbacks_due(engine);
    if due {
        run(engine);
    }
    due
}

impl Shared {
    #[inline]
    pub fn lock(&self) -> Guard<'_> {
        assert!(!self.is_inherited(), "a session cannot be used in a child made by fork: make a new one there");
        self.server.lock()
    }

    /// Whether this is a copy in a forked child, which shares the links' memory with its parent and must leave it alone.
    #[inline]
    pub fn is_inherited(&self) -> bool {
        self.generation != stratos_drivers::fork_generation()
    }

    pub fn check_rank(&self, rank: usize) -> Result<()> {
        if rank < self.job.size as usize {
            return Ok(());
        }
        Err(Error::invalid(format!("there is no rank {rank} in a job of {}", self.job.size)))
    }

    /// As [`Session::peer`](crate::Session::peer).
    pub fn peer(&self, rank: usize) -> Result<Peer> {
        let job = &self.job;
        self.check_rank(rank)?;
        if rank == job.rank as usize {
            return Ok(self.this);
        } else if let Some(&peer) = job.peers.lock().get(&(rank as u32)) {
            return Ok(peer);
        }
        let address = match &self.world {
            Some(world) => world.address_of(rank),
            None => job.address_of(rank as u32)?,
        };
        let peer = self.lock().peer_at(&address, Some(rank as u32));
        Ok(*job.peers.lock().entry(rank as u32).or_insert(peer))
    }

    /// Makes some progress without blocking, and stops early once `enough`. Gives whether there was any to make.
    pub fn progress(&self, engine: &mut Guard<'_>, enough: impl FnMut(&mut Engine) -> bool) -> bool {
        let look = engine.look();
        engine::progress(engine, look, enough) | run_callbacks(engine)
    }

    /// Whether `done` holds, after some progress if it did not at first.
    pub fn test(&self, engine: &mut Guard<'_>, mut done: impl FnMut(&mut Engine) -> bool) -> bool {
        engine::flush_gathered(engine);
        done(engine) || {
            self.progress(engine, &mut done);
            done(engine)
        }
    }

    /// Makes progress until `done` holds, and gives true, or until the time limit.
    pub fn wait(&self, engine: &mut Guard<'_>, limit: Option<Duration>, done: impl FnMut(&mut Engine) -> bool) -> bool {
        self.wait_as(engine, Waiter::default(), limit, done)
    }

    /// As `wait`, with the grade and the key of `waiter`.
    #[inline]
    pub fn wait_as(
        &self,
        engine: &mut Guard<'_>,
        waiter: Waiter,
        limit: Option<Duration>,
        mut done: impl FnMut(&mut Engine) -> bool,
    ) -> bool {
        engine::flush_gathered(engine);
        if done(engine) && !callbacks_due(engine) {
            return true;
        }
        if let Some(world) = &self.world {
            return world.wait(engine, limit, &mut done);
        }
        let deadline = limit.and_then(|limit| Instant::now().checked_add(limit));
        let spins = deadline.is_none() && waiter.grade > Grade::Low;
        loop {
            let mut finished = false;
            engine.wait(Waiter { deadline, ..waiter }, |engine, look| {
                let polled = engine::step_of_wait(engine, look, spins);
                finished = done(engine);
                if finished || callbacks_due(engine) { Polled::Done } else { polled }
            });
            // Callbacks run outside the wait, so that one which blocks leaves the lead to others.
            if if run_callbacks(engine) { done(engine) } else { finished } {
                return true;
            } else if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return false;
            }
        }
    }

    /// Waits until one of `requests`, of which there must be some, is done. Gives the first that is.
    pub fn wait_any<R>(&self, requests: &[R], id_of: impl Fn(&R) -> RequestId) -> usize {
        let (mut engine, mut found, mut seen) = (self.lock(), None, None);
        let grade = requests.iter().map(|request| engine.core.requests.grade(id_of(request))).max().unwrap_or_default();
        self.wait_as(&mut engine, Waiter { grade, ..Waiter::default() }, None, |engine| {
            let completions = Some(engine.core.requests.completions());
            if std::mem::replace(&mut seen, completions) != completions {
                found = requests.iter().position(|request| engine.core.requests.is_done(id_of(request)));
            }
            found.is_some()
        });
        found.expect("a wait with no limit ends in success")
    }

    /// Waits until the engine has finished with a request's buffer.
    #[inline]
    pub fn wait_for(&self, engine: &mut Guard<'_>, id: RequestId) {
        self.wait_at_most(engine, id, None);
    }

    /// As `wait_for`, and gives whether that was within the limit.
    #[inline]
    pub fn wait_at_most(&self, engine: &mut Guard<'_>, id: RequestId, limit: Option<Duration>) -> bool {
        self.wait_as(engine, engine.core.requests.waiter(id), limit, |engine| engine.core.requests.is_done(id))
    }

    /// Waits for a request, and collects it.
    #[inline]
    pub fn finish(&self, engine: &mut Guard<'_>, id: RequestId) -> Outcome {
        self.wait_for(engine, id);
        engine.core.requests.collect(id)
    }

    /// Starts a request and waits for it. Does not return, even by a panic, while the engine has the buffer.
    #[inline]
    pub fn block_on(&self, mut engine: Guard<'_>, start: impl FnOnce(&mut Guard<'_>) -> Result<RequestId>) -> Outcome {
        struct Lent<'g, 'a>(&'g Shared, &'g mut Guard<'a>, RequestId);

        impl Drop for Lent<'_, '_> {
            fn drop(&mut self) {
                self.0.recall(self.1, &[self.2]);
                drop(self.1.core.requests.collect(self.2));
            }
        }

        let lent = match start(&mut engine) {
            Ok(id) => Lent(self, &mut engine, id),
            Err(error) => return Outcome { result: Err(error), product: None },
        };
        let outcome = self.finish(lent.1, lent.2);
        std::mem::forget(lent);
        outcome
    }

    /// Asks for a request to be cancelled.
    pub fn cancel(&self, engine: &mut Guard<'_>, id: RequestId) {
        engine.core.cancel(id);
        engine::flush_control(engine);
    }

    /// Gets buffers back as soon as may be: cancels their requests, and waits for those that are too far gone.
    #[cold]
    pub fn recall(&self, engine: &mut Guard<'_>, ids: &[RequestId]) {
        /// Goes on if a callback panics during the wait. No callback runs while that unwinds.
        struct Rest<'g, 'a>(&'g Shared, &'g mut Guard<'a>, &'g [RequestId]);

        impl Drop for Rest<'_, '_> {
            fn drop(&mut self) {
                self.2.iter().for_each(|&id| self.0.wait_for(self.1, id));
            }
        }

        ids.iter().for_each(|&id| engine.core.cancel(id));
        let rest = Rest(self, engine, ids);
        ids.iter().for_each(|&id| self.wait_for(rest.1, id));
    }

    pub fn close(&self) -> Result<()> {
        let mut engine = self.lock();
        engine.stop_background();
        engine.begin_close();
        let unfinished = !self.wait(&mut engine, Some(self.close_timeout), Engine::finish_close) && engine.abort();
        // Another thread may be copying or combining in a collective's buffers. This one cannot wait for itself.
        let inside = collective::is_in_operation();
        self.wait(&mut engine, None, |engine| {
            engine.finish_close() && (inside || engine.core.requests.collectives.is_empty())
        });
        while run_callbacks(&mut engine) {}
        drop(engine);
        self.join_thread();
        // Held meanwhile, so that no other close returns before they have been written.
        let written = self.outputs.lock().take().map_or(Ok(()), |outputs| outputs.write(self));
        let closed = if unfinished { Err(Error::CloseTimedOut) } else { written };
        closed.inspect_err(|error| log::event!(warn, rank = self.job.rank, "{error}"))
    }

    fn join_thread(&self) {
        let thread = self.thread.lock().take();
        if let Some(thread) = thread {
            thread.join(self.close_timeout);
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        /// The engine owns buffers that peers may be copying, so it must not go before its links have, even if a
        /// callback panics during the close.
        struct Abort<'a>(&'a Shared);

        impl Drop for Abort<'_> {
            fn drop(&mut self) {
                let mut engine = self.0.lock();
                engine.stop_background();
                engine.abort();
                self.0.wait(&mut engine, None, Engine::finish_close);
                drop(engine);
                self.0.join_thread();
            }
        }

        if self.is_inherited() {
            return std::mem::forget((self.server.clone(), self.thread.get_mut().take()));
        }
        let _abort = Abort(self);
        // A program that is dying of a panic has no more to say, and its peers should hear that it failed.
        if !std::thread::panicking() {
            // Whoever wants to know calls `close`.
            let _ = self.close();
        }
    }
}
