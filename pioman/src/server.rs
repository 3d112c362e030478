//! The lock, and the rule that whoever releases it wakes those who must know what was done under it.

use std::io;
use std::ops::{Deref, DerefMut};
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use rustix::event::{EventfdFlags, PollFd, PollFlags};
use smallvec::SmallVec;

use crate::Source;

/// How long a spinning leader stands aside for threads that want the lock, in spins.
const COURTESY: u32 = 64;

/// A [`Source`] that threads share and wait on.
pub struct Server<S> {
    state: Mutex<State<S>>,
    /// Threads that want the lock, which a spinning leader holds. Only a hint, so it needs no ordering.
    contenders: AtomicU32,
    descriptors: Vec<OwnedFd>,
    /// An `eventfd` that ends the leader's sleep.
    alarm: OwnedFd,
}

pub(crate) struct State<S> {
    source: S,
    pub has_leader: bool,
    leader_asleep: bool,
    /// The followers that are asleep, and the news that they have seen.
    followers: Vec<Thread>,
    followed: u64,
    /// Polling done since the clock was last read.
    pub polls: u32,
    pub last_thorough_look: Instant,
}

impl<S: Source> Server<S> {
    /// Serves `source`, which once armed makes one of `descriptors` readable when it has work.
    pub fn new(source: S, descriptors: Vec<OwnedFd>) -> io::Result<Server<S>> {
        let state = State {
            source,
            has_leader: false,
            leader_asleep: false,
            followers: Vec::new(),
            followed: 0,
            polls: 0,
            last_thorough_look: Instant::now(),
        };
        Ok(Server {
            state: Mutex::new(state),
            contenders: AtomicU32::new(0),
            descriptors,
            alarm: rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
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
    server: &'a Server<S>,
    pub(crate) state: MutexGuard<'a, State<S>>,
    quiet: bool,
}

impl<S: Source> Guard<'_, S> {
    /// Releases the lock and wakes nobody: nothing done under it needs polling for, or is news.
    #[inline]
    pub fn release_quietly(mut self) {
        self.quiet = true;
    }

    /// Runs `work` without the lock.
    pub fn unlocked<R>(&mut self, work: impl FnOnce() -> R) -> R {
        self.wake_sleepers();
        self.outside(work)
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
    fn wake_sleepers(&mut self) {
        if self.state.leader_asleep || !self.state.followers.is_empty() {
            self.wake_sleepers_now();
        }
    }

    #[cold]
    fn wake_sleepers_now(&mut self) {
        self.wake_leader();
        self.share_news();
    }

    /// The leader armed the source as it was then. It may since have been polled, or given work or a timer.
    fn wake_leader(&mut self) {
        if std::mem::take(&mut self.state.leader_asleep) {
            // Only a full counter refuses, and then the leader is waking anyway.
            let _ = rustix::io::write(&self.server.alarm, &1_u64.to_ne_bytes());
        }
    }

    /// Wakes the followers if they have missed anything.
    #[inline]
    pub(crate) fn share_news(&mut self) {
        if !self.state.followers.is_empty() && self.state.followed != self.state.source.news() {
            self.wake_followers();
        }
    }

    #[inline]
    pub(crate) fn wake_followers(&mut self) {
        while let Some(follower) = self.state.followers.pop() {
            follower.unpark();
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
        let contenders = &self.server.contenders;
        MutexGuard::unlocked_fair(&mut self.state, || {
            (0..COURTESY).take_while(|_| contenders.load(Ordering::Relaxed) != 0).for_each(|_| std::hint::spin_loop());
        });
    }

    /// Sleeps until there is news, the lead is free, or the deadline.
    pub(crate) fn follow(&mut self, deadline: Option<Instant>) {
        self.wake_sleepers();
        let this = thread::current();
        self.state.followed = self.state.source.news();
        self.state.followers.push(this.clone());
        self.outside(|| match deadline {
            Some(deadline) => thread::park_timeout(deadline.saturating_duration_since(Instant::now())),
            None => thread::park(),
        });
        self.state.followers.retain(|follower| follower.id() != this.id());
    }

    /// Sleeps on the source until it has work, another thread uses it, or `limit` passes.
    pub(crate) fn sleep(&mut self, limit: Option<Duration>) {
        let limit = self.state.source.arm().into_iter().chain(limit).min();
        if limit != Some(Duration::ZERO) {
            let server = self.server;
            self.state.leader_asleep = true;
            self.outside(|| {
                let all = server.descriptors.iter().chain([&server.alarm]);
                let mut watched: SmallVec<[PollFd<'_>; 8]> = all.map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
                // A signal only ends the sleep early.
                let _ = rustix::event::poll(&mut watched, limit.and_then(|limit| limit.try_into().ok()).as_ref());
            });
            if !std::mem::take(&mut self.state.leader_asleep) {
                let _ = rustix::io::read(&server.alarm, &mut [0; 8]);
            }
        }
        self.state.source.disarm();
    }
}

impl<S: Source> Drop for Guard<'_, S> {
    #[inline]
    fn drop(&mut self) {
        if !self.quiet {
            self.wake_sleepers();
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
