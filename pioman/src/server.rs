//! The lock, and the rule that whoever releases it wakes those who must know what was done under it.

use std::io;
use std::ops::{Deref, DerefMut};
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering;
use std::task::Waker;
use std::time::Duration;

use crate::background::Background;
use crate::crowding::Crowding;
use crate::followers::Followers;
use crate::sync::thread::{self, Thread};
use crate::sync::{AtomicU32, Instant, Mutex, MutexGuard, spins};
use crate::system::{Load, Sleep};
use crate::{Grade, Interest, Source, Waiter};

/// How long a spinning leader stands aside for threads that want the lock, in spins.
const COURTESY: u32 = spins(16);

/// A [`Source`] that threads share and wait on.
pub struct Server<S> {
    state: Mutex<State<S>>,
    /// Threads that want the lock, which a spinning leader holds. Only a hint, so it needs no ordering.
    contenders: AtomicU32,
    /// Changes while callers are advancing the source. It is written under the lock, and read without it as a hint.
    pub(crate) activity: AtomicU32,
    pub(crate) sleep: Sleep,
    pub(crate) load: Load,
}

/// A thread in a wait.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Seat {
    pub ticket: u64,
    pub grade: Grade,
}

pub(crate) struct State<S> {
    source: S,
    armed: bool,
    pub tickets: u64,
    pub leader: Option<Seat>,
    /// The leader, while it sleeps and its alarm has not been rung.
    asleep: Option<Seat>,
    /// The followers that are asleep, and the news that they have been checked against.
    pub followers: Followers<Thread>,
    followed: u64,
    pub background: Background,
    /// Stands for whoever polls in place of a background thread.
    poller: Option<Waker>,
    pub crowding: Crowding,
    /// A caller has polled since one last handed over.
    pub has_polled: bool,
    /// Polling done since the clock was last read.
    pub polls: u32,
    pub last_thorough_look: Instant,
}

impl<S: Source> Server<S> {
    /// Serves `source`, which once armed makes one of `descriptors` readable when it has work.
    ///
    /// If there are none, the server opens none of its own until a thread sleeps on it, which panics if it cannot.
    pub fn new(source: S, descriptors: Vec<OwnedFd>) -> io::Result<Server<S>> {
        let state = State {
            source,
            armed: false,
            tickets: 0,
            leader: None,
            asleep: None,
            followers: Followers::new(),
            followed: 0,
            background: Background::default(),
            poller: None,
            crowding: Crowding::default(),
            has_polled: false,
            polls: 0,
            last_thorough_look: Instant::now(),
        };
        let (contenders, activity) = (AtomicU32::new(0), AtomicU32::new(0));
        Ok(Server {
            state: Mutex::new(state),
            contenders,
            activity,
            sleep: Sleep::new(descriptors)?,
            load: Load::default(),
        })
    }

    /// Takes the lock.
    #[inline]
    pub fn lock(&self) -> Guard<'_, S> {
        let state = self.state.try_lock().unwrap_or_else(|| self.contend());
        Guard { server: self, state, quiet: false }
    }

    #[cold]
    fn contend(&self) -> MutexGuard<'_, State<S>> {
        self.contenders.fetch_add(1, Ordering::Relaxed);
        let state = self.state.lock();
        self.contenders.fetch_sub(1, Ordering::Relaxed);
        state
    }
}

/// Holds a [`Server`]'s lock.
pub struct Guard<'a, S: Source> {
    pub(crate) server: &'a Server<S>,
    pub(crate) state: MutexGuard<'a, State<S>>,
    pub(crate) quiet: bool,
}

impl<S: Source> Guard<'_, S> {
    /// Releases the lock and wakes nobody: nothing done under it needs polling for, or is news.
    #[inline(always)]
    pub fn release_quietly(mut self) {
        self.quiet = true;
    }

    /// Has `poller` woken, under the lock, whenever a caller leaves other than quietly. One thread can then poll any
    /// number of servers, and pass over those that nobody has used.
    pub fn set_poller(&mut self, poller: Waker) {
        self.state.poller = Some(poller);
    }

    /// Runs a short piece of `work` without the lock.
    pub fn unlocked<R>(&mut self, work: impl FnOnce() -> R) -> R {
        self.wake_sleepers();
        self.outside(work)
    }

    /// Runs `work`, which may take any time, as if the lock had been dropped. Not for use inside a poll.
    pub fn away<R>(&mut self, work: impl FnOnce() -> R) -> R {
        self.leave();
        MutexGuard::unlocked(&mut self.state, work)
    }

    /// It is out of line so that a quiet release is only an unlock.
    #[inline(never)]
    fn leave(&mut self) {
        self.wake_sleepers();
        self.hand_over();
        if let Some(poller) = &self.state.poller {
            poller.wake_by_ref();
        }
    }

    fn outside<R>(&mut self, work: impl FnOnce() -> R) -> R {
        /// Counts this thread as a contender from the end of the work, even if that panics, until it has the lock.
        struct Add<'a>(&'a AtomicU32, u32);
        impl Drop for Add<'_> {
            fn drop(&mut self) {
                self.0.fetch_add(self.1, Ordering::Relaxed);
            }
        }
        let contenders = &self.server.contenders;
        let _served = Add(contenders, 1_u32.wrapping_neg());
        MutexGuard::unlocked(&mut self.state, || {
            let _waiting = Add(contenders, 1);
            work()
        })
    }

    #[inline]
    pub(crate) fn wake_sleepers(&mut self) {
        if self.state.asleep.is_some() || !self.state.followers.is_empty() {
            self.wake_sleepers_now();
        }
    }

    /// No follower has a higher grade than the leader, so this wakes them all in order.
    #[cold]
    fn wake_sleepers_now(&mut self) {
        // The leader armed the source as it was then. It may since have been polled, or given work or a timer.
        if let Some(leader) = self.state.asleep.take() {
            self.server.sleep.ring(leader.grade);
        }
        self.share_news();
    }

    /// Wakes the followers that have missed anything of theirs.
    #[inline]
    pub(crate) fn share_news(&mut self) {
        let State { source, followers, followed, .. } = &mut *self.state;
        if !followers.is_empty() && std::mem::replace(followed, source.news()) != *followed {
            followers.take_due(|key| source.is_over(key)).for_each(|follower| follower.unpark());
        }
    }

    /// Whether other threads want the lock.
    #[inline]
    pub(crate) fn is_wanted(&self) -> bool {
        self.server.contenders.load(Ordering::Relaxed) != 0
    }

    /// Lets in the threads that want the lock, if there are any.
    #[inline]
    pub(crate) fn give_way(&mut self) {
        if self.is_wanted() {
            self.stand_aside();
        }
    }

    #[cold]
    fn stand_aside(&mut self) {
        let is_wanted = || self.server.contenders.load(Ordering::Relaxed) != 0;
        let may_yield = !self.state.crowding.is_taken(Instant::now());
        MutexGuard::unlocked_fair(&mut self.state, || {
            (0..COURTESY).take_while(|_| is_wanted()).for_each(|_| std::hint::spin_loop());
            // One that has not come in by now is probably waiting for this core.
            if may_yield && is_wanted() {
                thread::yield_now();
            }
        });
    }

    pub(crate) fn arm(&mut self, interest: Interest) -> Option<Duration> {
        self.disarm();
        self.state.armed = true;
        self.state.source.arm(interest)
    }

    pub(crate) fn disarm(&mut self) {
        if std::mem::take(&mut self.state.armed) {
            self.state.source.disarm();
        }
    }

    /// The lead has been taken from a thread, which goes on as a follower.
    #[cold]
    pub(crate) fn depose(&mut self) {
        self.wake_sleepers();
        if !self.state.background.is_watching() {
            self.disarm();
        }
    }

    /// Sleeps until the wait may be over, the lead is free, or the deadline.
    pub(crate) fn follow(&mut self, seat: Seat, waiter: &Waiter) {
        self.wake_sleepers();
        self.state.followed = self.state.source.news();
        self.state.followers.add(thread::current(), seat.ticket, seat.grade, waiter.key);
        self.outside(|| match waiter.deadline {
            Some(deadline) => thread::park_timeout(deadline.saturating_duration_since(Instant::now())),
            None => thread::park(),
        });
        self.state.followers.remove(seat.ticket);
    }

    /// Has the leader sleep on the source until that has work, another thread uses it, or `limit` passes.
    pub(crate) fn sleep(&mut self, seat: Seat, limit: Option<Duration>) {
        self.relieve_background();
        let limit = self.arm(Interest::All).into_iter().chain(limit).min();
        if limit != Some(Duration::ZERO) {
            let sleep = &self.server.sleep;
            self.state.asleep = Some(seat);
            self.outside(|| sleep.as_leader(seat.grade, limit));
            if self.state.asleep.take_if(|asleep| *asleep == seat).is_none() {
                sleep.silence(seat.grade);
            }
        }
        // A thread that has taken the lead meanwhile has disarmed the source, and may have armed it again.
        if self.state.leader == Some(seat) {
            self.disarm();
        }
    }
}

impl<S: Source> Drop for Guard<'_, S> {
    #[inline(always)]
    fn drop(&mut self) {
        if !self.quiet {
            self.leave();
        }
    }
}

impl<S: Source> Deref for Guard<'_, S> {
    type Target = S;

    #[inline]
    fn deref(&self) -> &S {
        &self.state.source
    }
}

impl<S: Source> DerefMut for Guard<'_, S> {
    #[inline]
    fn deref_mut(&mut self) -> &mut S {
        &mut self.state.source
    }
}
