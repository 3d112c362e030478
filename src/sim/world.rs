//! Runs the sessions of a cluster, and moves its time.
//!
//! As on a real host, a session is polled only for a reason: the program has used it, its driver has news, its timer
//! has run out, or its last step did something.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock, Weak};
use std::task::Wake;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use stratos_drivers::sim::Network;
use stratos_pioman::{Look, Polled};

use super::agenda::Agenda;
use crate::Address;
use crate::engine::{self, Engine, Guard};
use crate::protocol::{Core, Time};
use crate::shared::{Shared, run_callbacks};

/// What a simulated session needs in order to wait.
pub(crate) struct World {
    pub(super) network: Network,
    ranks: Vec<Rank>,
    agenda: Arc<Mutex<Agenda>>,
    /// Where the search for the next single step starts.
    cursor: AtomicUsize,
}

struct Rank {
    address: Address,
    shared: OnceLock<Weak<Shared>>,
    /// It is closing, with no call that waits for the end.
    closing: AtomicBool,
}

/// Makes a rank due.
struct Reminder {
    agenda: Arc<Mutex<Agenda>>,
    rank: usize,
}

impl Wake for Reminder {
    fn wake(self: Arc<Self>) {
        self.agenda.lock().add(self.rank);
    }
}

/// One step of one session. Gives whether it did anything, and its next timer.
fn step(engine: &mut Guard<'_>) -> (bool, Option<Time>) {
    let moved = (engine::step(engine, Look::Quick) != Polled::Idle) | run_callbacks(engine);
    (moved || engine.has_work(), engine.next_timer())
}

pub(super) fn kill(engine: &mut Guard<'_>) {
    engine.abort();
    while !engine.finish_close() {
        engine::step(engine, Look::Quick);
    }
}

/// Looks at a session without making it due, which would hide a wake-up that it has lost.
pub(super) fn inspect<R>(shared: &Shared, look: impl FnOnce(&Core) -> R) -> R {
    let engine = shared.lock();
    let seen = look(&engine.core);
    engine.release_quietly();
    seen
}

impl World {
    pub(super) fn new(network: Network, addresses: impl Iterator<Item = Address>) -> World {
        let rank = |address| Rank { address, shared: OnceLock::new(), closing: AtomicBool::new(false) };
        let ranks: Vec<_> = addresses.map(rank).collect();
        World { network, agenda: Arc::new(Mutex::new(Agenda::new(ranks.len()))), ranks, cursor: AtomicUsize::new(0) }
    }

    /// Gives a rank its session.
    pub(super) fn seat(&self, rank: usize, shared: &Arc<Shared>) {
        self.ranks[rank].shared.get_or_init(|| Arc::downgrade(shared));
        shared.lock().set_poller(Arc::new(Reminder { agenda: self.agenda.clone(), rank }).into());
    }

    pub fn address_of(&self, rank: usize) -> Address {
        self.ranks[rank].address.clone()
    }

    pub(super) fn set_paused(&self, rank: usize, paused: bool) {
        self.agenda.lock().set_paused(rank, paused);
    }

    pub(super) fn start_close(&self, rank: usize, engine: &mut Guard<'_>) {
        self.ranks[rank].closing.store(true, Relaxed);
        engine.begin_close();
        engine.finish_close();
    }

    pub(super) fn deadline(&self, limit: Option<Duration>) -> Option<Time> {
        self.network.now().checked_add(limit?.as_nanos().try_into().ok()?)
    }

    /// The agenda, with the network's news in it. No session may be locked or stepped while it is held.
    fn agenda(&self) -> MutexGuard<'_, Agenda> {
        let mut agenda = self.agenda.lock();
        while let Some(node) = self.network.pop_stirred() {
            agenda.add(node);
        }
        agenda
    }

    /// Steps the lowest rank that is due, from `first` up. Gives that rank, and whether it did anything.
    fn step_next(&self, first: usize) -> Option<(usize, bool)> {
        let rank = self.agenda().take(first)?;
        let (moved, timer) = self.ranks[rank].shared.get().and_then(Weak::upgrade).map_or((false, None), |shared| {
            let mut engine = shared.lock();
            let stepped = step(&mut engine);
            if self.ranks[rank].closing.load(Relaxed) {
                engine.finish_close();
            }
            engine.release_quietly();
            stepped
        });
        let mut agenda = self.agenda.lock();
        agenda.set_timer(rank, timer);
        if moved {
            agenda.add(rank);
        }
        Some((rank, moved))
    }

    /// Moves time to the next event. Gives false if there is none before the deadline.
    fn move_time(&self, deadline: Option<Time>, timer: Option<Time>) -> bool {
        let mut agenda = self.agenda.lock();
        let next = [timer, agenda.next_timer(), self.network.next_event()].into_iter().flatten().min();
        let next = next.filter(|&next| deadline.is_none_or(|deadline| next <= deadline));
        next.or(deadline).inspect(|&time| self.network.advance_to(time));
        agenda.expire(self.network.now());
        next.is_some()
    }

    /// Steps one session that can move, each in its turn, or else moves time on.
    pub(super) fn step(&self, deadline: Option<Time>) -> bool {
        while let Some((rank, moved)) = self.step_next(self.cursor.load(Relaxed)).or_else(|| self.step_next(0)) {
            self.cursor.store(rank + 1, Relaxed);
            if moved {
                return true;
            }
        }
        self.move_time(deadline, None)
    }

    /// Steps every session that is due or, if none can move, moves time on. Gives false when there is nothing left to
    /// do before the deadline. A waiter that is paused, or being dropped, gives the `timer` of its own.
    pub(super) fn turn(&self, deadline: Option<Time>, timer: Option<Time>) -> bool {
        let (mut first, mut any_moved) = (0, false);
        while let Some((rank, moved)) = self.step_next(first) {
            (first, any_moved) = (rank + 1, any_moved || moved);
        }
        let has_due = self.agenda().has_due();
        any_moved || has_due || self.move_time(deadline, timer)
    }

    #[cold]
    pub fn wait(
        &self,
        engine: &mut Guard<'_>,
        limit: Option<Duration>,
        done: &mut dyn FnMut(&mut Engine) -> bool,
    ) -> bool {
        let deadline = self.deadline(limit);
        loop {
            let (moved, timer) = step(engine);
            if done(engine) {
                return true;
            } else if moved || engine.away(|| self.turn(deadline, timer)) {
                continue;
            } else if deadline.is_some() {
                return false;
            }
            // The wait may be what keeps a borrowed buffer alive, so the session lets go of all buffers first.
            kill(engine);
            assert!(std::thread::panicking(), "deadlock: nothing in the simulated cluster can end this wait");
        }
    }
}
