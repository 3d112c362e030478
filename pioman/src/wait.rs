//! The waiting loop: poll, spin, yield, sleep.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use crate::{Guard, Source};

/// Polls between two readings of the clock, which costs as much as several of them.
const POLLS_PER_TICK: u32 = 128;

/// A poll that moved bulk data counts as this many.
const LONG_POLL: u32 = 32;

/// The most polls in a [`Guard::spin`]: a few microseconds, beside which a wait's own overhead no longer counts.
const SPINS: u32 = 256;

/// How often a poll is thorough. Trades the time to notice a new or dead peer against system calls while busy.
const THOROUGH_EVERY: Duration = Duration::from_micros(250);

/// How long the leader spins before it offers its core to others at each tick.
const YIELD_AFTER: Duration = Duration::from_micros(20);

/// How long it goes on before it sleeps. Trades CPU time against the tens of microseconds that a wake-up takes.
const SLEEP_AFTER: Duration = Duration::from_micros(200);

/// How far a poll should look.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Look {
    /// At what is cheap to look at.
    Quick,
    /// At rare events too, though they cost a system call.
    Thorough,
}

/// What a poll found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Polled {
    /// Nothing. The poll held the lock throughout, so sleeping now misses nothing.
    Idle,
    /// Some quick work.
    Short,
    /// Work that took microseconds.
    Long,
    /// What the caller waits for.
    Done,
}

impl<S: Source> Guard<'_, S> {
    /// How far a poll made outside a wait should look.
    pub fn look(&mut self) -> Look {
        self.look_at(Instant::now())
    }

    fn look_at(&mut self, now: Instant) -> Look {
        if now.saturating_duration_since(self.state.last_thorough_look) < THOROUGH_EVERY {
            return Look::Quick;
        }
        self.state.last_thorough_look = now;
        Look::Thorough
    }

    /// Before a [`wait`](Self::wait): spins for a moment on `poll`, which is told the count so far, until it breaks.
    ///
    /// It keeps the lock throughout, so it gives up as soon as another thread has a use for the server. It also declines
    /// now and then, so that a wait looks around.
    #[inline(always)]
    pub fn spin<R>(&mut self, mut poll: impl FnMut(&mut S, u32) -> ControlFlow<Option<R>>) -> Option<R> {
        if self.state.has_leader || self.state.polls >= POLLS_PER_TICK {
            return None;
        }
        self.state.polls += 1;
        for spins in 0..SPINS {
            match poll(self, spins) {
                ControlFlow::Break(found) => return found,
                ControlFlow::Continue(()) if self.is_wanted() => break,
                ControlFlow::Continue(()) => std::hint::spin_loop(),
            }
        }
        None
    }

    /// Calls `poll` until it is done, and gives true, or until the deadline. It is called at least once.
    ///
    /// `poll` may release the lock for a while, but must not wait on this server.
    #[inline]
    pub fn wait(&mut self, deadline: Option<Instant>, mut poll: impl FnMut(&mut Self, Look) -> Polled) -> bool {
        while self.state.has_leader {
            match poll(self, Look::Quick) {
                Polled::Done => return true,
                _ if deadline.is_some_and(|deadline| Instant::now() >= deadline) => return false,
                // The poll may have let the leader finish.
                _ if self.state.has_leader => self.follow(deadline),
                _ => {}
            }
        }
        self.state.has_leader = true;
        Leader(self).lead(deadline, poll)
    }
}

/// Gives up the lead when dropped, so that a panic does not strand the followers.
struct Leader<'g, 'a, S: Source>(&'g mut Guard<'a, S>);

impl<'a, S: Source> Leader<'_, 'a, S> {
    #[inline]
    fn lead(self, deadline: Option<Instant>, mut poll: impl FnMut(&mut Guard<'a, S>, Look) -> Polled) -> bool {
        let guard = &mut *self.0;
        let mut look = Look::Quick;
        if guard.state.polls >= POLLS_PER_TICK || deadline.is_some() {
            // Waits that all end at their first poll must look around now and then too.
            guard.state.polls = 0;
            look = guard.look();
        }
        let mut idle_since = None;
        loop {
            let polled = poll(guard, std::mem::replace(&mut look, Look::Quick));
            match polled {
                Polled::Done => {
                    guard.state.polls += 1;
                    return true;
                }
                Polled::Idle => std::hint::spin_loop(),
                Polled::Short | Polled::Long => idle_since = None,
            }
            guard.share_news();
            guard.state.polls += if polled == Polled::Long { LONG_POLL } else { 1 };
            if guard.state.polls < POLLS_PER_TICK && deadline.is_none() {
                guard.give_way();
                continue;
            }
            guard.state.polls = 0;
            let now = Instant::now();
            if deadline.is_some_and(|deadline| now >= deadline) {
                return false;
            }
            look = guard.look_at(now);
            let idle = if polled == Polled::Idle { now - *idle_since.get_or_insert(now) } else { Duration::ZERO };
            if idle >= SLEEP_AFTER {
                guard.sleep(deadline.map(|deadline| deadline - now));
                look = Look::Thorough;
            } else if idle >= YIELD_AFTER {
                guard.unlocked(std::thread::yield_now);
            } else {
                guard.give_way();
            }
        }
    }
}

impl<S: Source> Drop for Leader<'_, '_, S> {
    #[inline]
    fn drop(&mut self) {
        self.0.state.has_leader = false;
        self.0.wake_followers();
    }
}
