//! The background thread, which advances the source only while no caller does.
//!
//! It cannot be told that a caller is *not* coming back. So a caller that leaves the source busy starts a short
//! *lease*, and the thread takes over at the end of the first lease in which no caller has been active.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::renewals::{LONGEST_RENEWAL, Renewals};
use crate::sync::{Instant, thread};
use crate::system::be_prompt;
use crate::{Guard, Interest, Look, Polled, Server, Source};

/// A lease doubles from the first to the longest while callers stay active. Trades the wait before a transfer goes on
/// against the time that the thread's wake-ups take from them.
const FIRST_LEASE: Duration = Duration::from_micros(100);
const LONGEST_LEASE: Duration = Duration::from_micros(800);

/// Active callers look whether the lease needs renewing at one sign of life in this many.
const CLOCK_EVERY: u32 = 4;

/// How long the thread polls a busy source in vain before it sleeps. Trades the program's CPU against gaps in a transfer.
const SLEEP_AFTER: Duration = Duration::from_micros(30);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Duty {
    /// There is no thread, or it is to end.
    #[default]
    Off,
    /// It sleeps on its timer.
    Leased,
    /// It sleeps on the source, which is armed.
    Watching,
    /// It sleeps on nothing, because a thread leads. The last to leave gives it another duty.
    Relieved,
    Polling,
}

#[derive(Default)]
pub(crate) struct Background {
    duty: Duty,
    /// The descriptors end its sleep.
    attends: bool,
    /// The last caller said that it is not coming back.
    left_alone: bool,
    /// The lease is a long one, since no caller has left anything behind. The first that does cuts it short.
    long: bool,
    renewals: Option<Renewals>,
}

impl Background {
    pub fn is_watching(&self) -> bool {
        self.duty == Duty::Watching
    }
}

impl<S: Source> Server<S> {
    /// Runs the background thread, from [`Guard::start_background`] until [`Guard::stop_background`].
    ///
    /// `poll` is as for [`Guard::wait`], but is never done. `chores` follows it, and gives whether it did anything: it
    /// may use the server as any caller would, inside [`Guard::away`], but keeps the lock if it does nothing.
    pub fn serve(
        &self,
        mut poll: impl FnMut(&mut Guard<'_, S>, Look) -> Polled,
        mut chores: impl FnMut(&mut Guard<'_, S>) -> bool,
    ) {
        be_prompt();
        let (mut lease, mut seen, mut leased) = (FIRST_LEASE, 0, false);
        let renew = |lease: &mut Duration| {
            self.sleep.set_timer(*lease);
            *lease = LONGEST_LEASE.min(2 * *lease);
        };
        loop {
            let expired = self.sleep.in_background();
            let active = std::mem::replace(&mut seen, self.activity.load(Relaxed)) != seen;
            // Callers are not disturbed by a request for the lock. If the duty has changed, the next expiry will tell.
            if leased && expired && active {
                renew(&mut lease);
                continue;
            }
            let mut guard = self.lock();
            guard.quiet = true;
            let Background { duty, left_alone, .. } = guard.state.background;
            let lease_holds = duty == Duty::Leased && !left_alone && (active || !expired);
            leased = match duty {
                Duty::Off => return,
                Duty::Relieved => false,
                Duty::Leased if guard.state.leader.is_some() && !lease_holds => {
                    guard.take_duty(Duty::Relieved);
                    false
                }
                _ if guard.state.leader.is_some() || lease_holds => true,
                _ => {
                    let (worked, displaced) = guard.poll_alone(&mut poll, &mut chores);
                    lease = if worked && !displaced { FIRST_LEASE } else { lease };
                    displaced
                }
            };
            if guard.state.background.duty == Duty::Off {
                return;
            } else if leased {
                guard.take_duty(Duty::Leased);
                if guard.state.leader.is_some() { guard.start_lease(true) } else { renew(&mut lease) }
            }
            seen = self.activity.load(Relaxed);
        }
    }
}

impl<S: Source> Guard<'_, S> {
    /// Says that a thread is about to [`serve`](Server::serve).
    pub fn start_background(&mut self) {
        self.watch();
    }

    /// Has [`serve`](Server::serve) return soon.
    pub fn stop_background(&mut self) {
        if self.state.background.duty != Duty::Off {
            self.take_duty(Duty::Off);
            self.server.sleep.set_timer(Duration::ZERO);
        }
    }

    /// Releases the lock for a caller that will not poll again, so that the background thread waits for no lease.
    ///
    /// Gives false if there is no such thread.
    pub fn release_to_background(mut self) -> bool {
        self.wake_sleepers();
        self.quiet = true;
        self.state.background.left_alone = true;
        match self.state.background.duty {
            Duty::Off => return false,
            Duty::Leased | Duty::Watching | Duty::Relieved if self.state.leader.is_none() => self.watch(),
            _ => {}
        }
        true
    }

    /// A caller leaves. Unless a leader stays, the background thread has to know of what it leaves behind.
    #[inline]
    pub(crate) fn hand_over(&mut self) {
        if self.state.background.duty != Duty::Off && self.state.leader.is_none() {
            self.hand_over_now();
        }
    }

    fn hand_over_now(&mut self) {
        // A call that has not polled is no reason for the thread to stay away.
        let has_polled = std::mem::take(&mut self.state.has_polled);
        match (self.state.background.duty, self.is_busy()) {
            (Duty::Watching | Duty::Relieved, true) => {
                // The descriptors are left as they are, to spare the caller the system calls.
                self.disarm();
                self.state.background = Background { duty: Duty::Leased, left_alone: false, ..self.state.background };
                self.start_lease(false);
            }
            (Duty::Relieved, false) => self.watch(),
            // Each event would wake the thread in the kernel, only to find that this caller has taken it.
            (Duty::Watching, false) if has_polled && self.is_noisy() => {
                self.take_duty(Duty::Leased);
                self.start_lease(!self.is_expecting());
            }
            (Duty::Leased, busy) if self.state.background.long && (busy || self.is_expecting()) => {
                self.start_lease(false)
            }
            (Duty::Leased | Duty::Polling, busy) if has_polled && (busy || self.is_noisy()) => {
                self.note_activity(false)
            }
            _ => {}
        }
    }

    fn start_lease(&mut self, long: bool) {
        (self.state.background.long, self.state.background.renewals) = (long, None);
        self.server.sleep.set_timer(if long { LONGEST_RENEWAL } else { FIRST_LEASE });
    }

    /// After work that `was_long` it always reads the clock, so that several such are not taken for an absence.
    #[inline]
    pub(crate) fn note_activity(&mut self, was_long: bool) {
        self.state.background.left_alone = false;
        let activity = self.server.activity.load(Relaxed).wrapping_add(1);
        self.server.activity.store(activity, Relaxed);
        if (was_long || activity.is_multiple_of(CLOCK_EVERY)) && self.state.background.duty == Duty::Leased {
            self.renew_lease();
        }
    }

    /// Putting the timer off costs a caller less than the thread's waking would.
    #[cold]
    fn renew_lease(&mut self) {
        let now = Instant::now();
        let least = if self.state.background.long { LONGEST_RENEWAL } else { FIRST_LEASE };
        if let Some(lease) = self.state.background.renewals.get_or_insert(Renewals::new(now, least)).note(now) {
            self.take_duty(Duty::Leased);
            self.server.sleep.set_timer(lease);
        }
    }

    /// The leader is about to sleep on the source, which should then wake no other thread.
    pub(crate) fn relieve_background(&mut self) {
        if matches!(self.state.background.duty, Duty::Watching | Duty::Leased) {
            self.take_duty(Duty::Relieved);
        }
    }

    fn take_duty(&mut self, duty: Duty) {
        match std::mem::replace(&mut self.state.background.duty, duty) {
            Duty::Watching => self.disarm(),
            Duty::Leased if duty != Duty::Leased => {
                (self.state.background.long, self.state.background.renewals) = (false, None)
            }
            _ => {}
        }
        let attends = duty == Duty::Watching;
        if std::mem::replace(&mut self.state.background.attends, attends) != attends {
            self.server.sleep.attend(attends);
        }
    }

    /// No thread may lead.
    fn watch(&mut self) {
        self.take_duty(Duty::Watching);
        if let Some(limit) = self.arm(if self.is_busy() { Interest::All } else { Interest::Pressing }) {
            self.server.sleep.set_timer(limit);
        }
    }

    /// Polls until it is time to sleep. Gives whether there was work, and whether a caller has taken it over.
    fn poll_alone(
        &mut self,
        mut poll: impl FnMut(&mut Self, Look) -> Polled,
        mut chores: impl FnMut(&mut Self) -> bool,
    ) -> (bool, bool) {
        self.take_duty(Duty::Polling);
        let (mut look, mut worked, mut last_work) = (Look::Thorough, false, Instant::now());
        loop {
            let activity = self.server.activity.load(Relaxed);
            let polled = poll(self, look);
            let now = Instant::now();
            if polled != Polled::Idle {
                // A leader that came while the lock was released may be asleep by now.
                self.wake_sleepers();
                (worked, last_work) = (true, now);
            }
            let undisturbed = self.state.leader.is_none() && self.state.background.duty == Duty::Polling;
            let rests = polled == Polled::Idle && undisturbed && (!self.is_busy() || now - last_work >= SLEEP_AFTER);
            if polled == Polled::Held {
                self.unlocked(thread::yield_now);
            } else if !rests {
                self.give_way();
            }
            let active = self.server.activity.load(Relaxed) != activity && !self.state.background.left_alone;
            if chores(self) {
                // They too may have released the lock, and done under it since what a leader is asleep for.
                self.wake_sleepers();
                last_work = Instant::now();
            } else if rests {
                self.watch();
                return (worked, false);
            }
            if active || self.state.leader.is_some() || self.state.background.duty != Duty::Polling {
                return (worked, true);
            }
            look = self.look_at(now);
        }
    }
}
