//! The waiting loop: poll, spin, yield, sleep.

use std::ops::ControlFlow;
use std::time::Duration;

use crate::server::Seat;
use crate::sync::{Instant, spins, thread};
use crate::system::be_prompt;
use crate::{Guard, Source};

/// Polls between two readings of the clock, which costs as much as several of them.
const POLLS_PER_TICK: u32 = spins(128);

/// A poll that moved bulk data counts as this many.
const LONG_POLL: u32 = 32;

/// The most polls in a [`Guard::spin`]: a few microseconds, beside which a wait's own overhead no longer counts.
const SPINS: u32 = spins(256);

/// How often a poll is thorough. Trades the time to notice a new or dead peer against system calls while busy.
const THOROUGH_EVERY: Duration = Duration::from_micros(250);

/// How long the leader spins before it offers its core to others at each tick.
const YIELD_AFTER: Duration = Duration::from_micros(20);

/// How long it goes on before it sleeps. Trades CPU time against the tens of microseconds that a wake-up takes.
const SLEEP_AFTER: Duration = Duration::from_micros(200);
const HIGH_SLEEP_AFTER: Duration = Duration::from_millis(1);

/// After this many yields to a thread that holds its work, a leader sleeps: under a real-time policy, a yield gives no
/// time to an ordinary thread.
const HELD_YIELDS: u32 = 256;

/// How much CPU time a waiter may spend on being prompt. A higher grade takes the lead, and is woken first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grade {
    /// It sleeps as soon as there is nothing to do.
    Low,
    /// It spins first.
    #[default]
    Normal,
    /// It spins for longer, and asks Linux to wake it ahead of threads that compute.
    High,
}

/// The terms of a wait.
#[derive(Clone, Copy, Debug, Default)]
pub struct Waiter {
    /// How prompt it should be.
    pub grade: Grade,
    /// When it gives up.
    pub deadline: Option<Instant>,
    /// What it waits for, as [`Source::is_over`] knows it. With none, a follower is woken by any news.
    pub key: Option<u64>,
}

/// How far a poll should look.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Look {
    /// At what is cheap to look at.
    Quick,
    /// At rare events too, though they cost a system call.
    Thorough,
}

/// What a poll found, the most telling last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Polled {
    /// Nothing. The poll held the lock throughout, so sleeping now misses nothing.
    Idle,
    /// Work that another thread has in hand. That thread may need this core.
    Held,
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
        self.state.has_polled = true;
        self.look_at(Instant::now())
    }

    pub(crate) fn look_at(&mut self, now: Instant) -> Look {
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
    pub fn spin<R>(&mut self, grade: Grade, mut poll: impl FnMut(&mut S, u32) -> ControlFlow<Option<R>>) -> Option<R> {
        if self.state.leader.is_some() || self.state.polls >= POLLS_PER_TICK {
            return None;
        }
        self.state.polls += 1;
        for spins in 0..SPINS {
            match poll(self, spins) {
                ControlFlow::Break(found) => return found,
                _ if self.state.crowding.forbids_spinning(grade) || self.is_wanted() => break,
                _ => std::hint::spin_loop(),
            }
        }
        None
    }

    /// Calls `poll` until it is done, and gives true, or until the deadline. It is called at least once.
    ///
    /// `poll` may release the lock for a while, but must not wait on this server.
    #[inline]
    pub fn wait(&mut self, waiter: Waiter, mut poll: impl FnMut(&mut Self, Look) -> Polled) -> bool {
        self.state.tickets += 1;
        let seat = Seat { ticket: self.state.tickets, grade: waiter.grade };
        let mut wait = Wait { guard: self, seat, waiter, held: 0 };
        loop {
            let leads = wait.guard.state.leader.is_none_or(|leader| leader.grade < seat.grade);
            if let Some(done) = if leads { wait.lead(&mut poll) } else { wait.follow(&mut poll) } {
                return done;
            }
        }
    }
}

/// A wait under way. It passes the lead on when dropped, so that a panic does not strand the followers.
struct Wait<'g, 'a, S: Source> {
    guard: &'g mut Guard<'a, S>,
    seat: Seat,
    waiter: Waiter,
    /// How often in a row the work has been in another thread's hands.
    held: u32,
}

/// When a leader's polls began to find nothing, and when it last read the clock since.
#[derive(Clone, Copy)]
struct Lull {
    since: Instant,
    seen: Instant,
    /// Whether the load has been read.
    asked: bool,
}

/// Each method that polls gives the wait's result, or `None` if the thread's part may have changed.
impl<'a, S: Source> Wait<'_, 'a, S> {
    #[cold]
    fn follow(&mut self, poll: &mut impl FnMut(&mut Guard<'a, S>, Look) -> Polled) -> Option<bool> {
        if poll(self.guard, Look::Quick) == Polled::Done {
            return Some(true);
        } else if self.waiter.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Some(false);
        }
        // The poll may have let the leader finish.
        if self.guard.state.leader.is_some_and(|leader| leader.grade >= self.seat.grade) {
            self.prepare_to_sleep();
            self.guard.follow(self.seat, &self.waiter);
        }
        None
    }

    #[inline]
    fn lead(&mut self, poll: &mut impl FnMut(&mut Guard<'a, S>, Look) -> Polled) -> Option<bool> {
        if self.guard.state.leader.replace(self.seat).is_some() {
            self.guard.depose();
        }
        let Waiter { deadline, grade, .. } = self.waiter;
        let (mut look, mut lull) = (Look::Quick, None);
        if self.guard.state.polls >= POLLS_PER_TICK || deadline.is_some() {
            // Waits that all end at their first poll must look around now and then too.
            self.guard.state.polls = 0;
            look = self.guard.look();
        }
        while self.guard.state.leader == Some(self.seat) {
            let guard = &mut *self.guard;
            let polled = poll(guard, std::mem::replace(&mut look, Look::Quick));
            guard.state.polls += if polled == Polled::Long { LONG_POLL } else { 1 };
            match polled {
                Polled::Done => return Some(true),
                Polled::Idle => std::hint::spin_loop(),
                Polled::Held | Polled::Short => lull = None,
                Polled::Long => {
                    lull = None;
                    guard.note_activity(true);
                }
            }
            if polled != Polled::Idle {
                // The poll may have released the lock, and the lead been taken by a thread that is asleep by now.
                guard.wake_sleepers();
            } else {
                guard.share_news();
            }
            let rests =
                polled == Polled::Held || (polled == Polled::Idle && guard.state.crowding.forbids_spinning(grade));
            if guard.state.polls < POLLS_PER_TICK && deadline.is_none() && !rests {
                guard.give_way();
                continue;
            }
            guard.state.polls = 0;
            let now = Instant::now();
            if deadline.is_some_and(|deadline| now >= deadline) {
                return Some(false);
            }
            look = self.rest(polled, &mut lull, now);
        }
        None
    }

    /// Spins on, yields or sleeps, by how long there has been nothing to do. Gives how far to look next.
    #[inline(never)]
    fn rest(&mut self, polled: Polled, lull: &mut Option<Lull>, now: Instant) -> Look {
        let (look, crowding) = (self.guard.look_at(now), &mut self.guard.state.crowding);
        self.held = if polled == Polled::Held { self.held + 1 } else { 0 };
        if polled != Polled::Idle {
            match self.held {
                0 => self.guard.give_way(),
                1..=HELD_YIELDS => self.guard.unlocked(thread::yield_now),
                _ => self.guard.unlocked(|| thread::park_timeout(YIELD_AFTER)),
            }
            return look;
        }
        let Lull { since, seen, asked } = lull.get_or_insert(Lull { since: now, seen: now, asked: false });
        crowding.note_gap(std::mem::replace(seen, now), now);
        let (idle, taken) = (now - *since, crowding.is_taken(now));
        // The high grade cannot afford to find out by a stall, so it asks before its first yield.
        let asks = self.seat.grade == Grade::High && (crowding.forbids_spinning(Grade::High) || idle >= YIELD_AFTER);
        if asks && !std::mem::replace(asked, true) {
            crowding.overloaded = self.guard.server.load.is_excessive();
        }
        let spin_time = match self.seat.grade {
            Grade::Low => Duration::ZERO,
            // Time spent spinning counts against it when it next wakes.
            Grade::High if crowding.overloaded => Duration::ZERO,
            _ if taken => YIELD_AFTER,
            Grade::Normal => SLEEP_AFTER,
            Grade::High => HIGH_SLEEP_AFTER,
        };
        if idle >= spin_time {
            self.prepare_to_sleep();
            self.guard.sleep(self.seat, self.waiter.deadline.map(|deadline| deadline - now));
            *seen = Instant::now();
            return Look::Thorough;
        } else if !taken && (crowding.shared || idle >= YIELD_AFTER) {
            self.guard.unlocked(thread::yield_now);
            *seen = Instant::now();
            self.guard.state.crowding.note_yield(now, *seen);
            self.guard.state.crowding.note_gap(now, *seen);
        } else {
            self.guard.give_way();
        }
        look
    }

    fn prepare_to_sleep(&mut self) {
        if self.seat.grade == Grade::High {
            be_prompt();
        }
    }
}

impl<S: Source> Drop for Wait<'_, '_, S> {
    #[inline]
    fn drop(&mut self) {
        let state = &mut *self.guard.state;
        state.has_polled = true;
        state.leader.take_if(|leader| *leader == self.seat);
        if state.leader.is_none() && !state.followers.is_empty() {
            self.guard.share_news();
            // If the heir leaves without leading, it comes through here too.
            self.guard.state.followers.take_heir().inspect(thread::Thread::unpark);
        }
    }
}
