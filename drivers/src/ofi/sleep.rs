//! Sleeping: on the side channel, on the completion queues that allow it, and on a timer while a link has work in hand.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::epoll::EventFlags;
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime};

use super::bulk::Bulk;
use super::hub::Hub;
use crate::system::Epoll;

/// The timer runs for a quarter of the time since anything moved, within these bounds. They trade the gaps in a
/// transfer against the CPU time that a peer which stands still costs.
const SHORTEST_NAP: Duration = Duration::from_micros(50);
const LONGEST_NAP: Duration = Duration::from_millis(20);

/// How soon a sleeper looks again after another thread has called the provider. Trades its wake-ups against the delay
/// of what that call left half done.
const REARM_AFTER: Duration = Duration::from_millis(1);

/// The time between looks for bells that are owed, and for copies that are stuck. Trades a wake-up, and a bell for each
/// link in use, against the time until a lost last datagram is missed.
const ROUND_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Alarm {
    /// Nothing reads this set: it is only the driver's descriptor.
    epoll: Arc<Epoll>,
    timer: OwnedFd,
    is_timing: bool,
    /// It runs while some link needs a round.
    round_timer: OwnedFd,
    round_due: Option<Instant>,
    pub is_armed: bool,
    /// When the driver was first armed after anything last moved.
    still_since: Option<Instant>,
}

/// Replaces a timer's time, and forgets its last expiry. Zero stops it.
fn set(timer: &OwnedFd, after: Duration) {
    let value = Itimerspec { it_interval: Default::default(), it_value: after.try_into().expect("the time is short") };
    timerfd_settime(timer, TimerfdTimerFlags::empty(), &value).expect("the time is valid");
}

impl Alarm {
    pub fn new(epoll: Arc<Epoll>) -> io::Result<Alarm> {
        let new_timer = || {
            let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
            epoll.add(&timer, 0, EventFlags::IN).map(|()| timer)
        };
        let (timer, round_timer) = (new_timer()?, new_timer()?);
        Ok(Alarm { epoll, timer, is_timing: false, round_timer, round_due: None, is_armed: false, still_since: None })
    }

    pub fn watch(&self, descriptor: Option<BorrowedFd<'_>>) -> io::Result<()> {
        descriptor.map_or(Ok(()), |descriptor| self.epoll.add(descriptor, 0, EventFlags::IN))
    }

    /// An endpoint that is not polled could keep the set ready.
    pub fn unwatch(&self, bulk: &mut Bulk) {
        if std::mem::take(&mut bulk.is_watched) {
            bulk.endpoint.descriptor().into_iter().for_each(|descriptor| self.epoll.remove(descriptor));
        }
    }

    fn set_timer(&mut self, after: Duration) {
        if std::mem::replace(&mut self.is_timing, !after.is_zero()) || self.is_timing {
            set(&self.timer, after);
        }
    }

    pub fn plan_round(&mut self) {
        if self.round_due.is_none() {
            self.round_due = Some(Instant::now() + ROUND_EVERY);
            set(&self.round_timer, ROUND_EVERY);
        }
    }

    /// Gives true once, when the time that was planned has come.
    pub fn take_round(&mut self) -> bool {
        self.round_due
            .take_if(|due| *due <= Instant::now())
            .inspect(|_| set(&self.round_timer, Duration::ZERO))
            .is_some()
    }

    pub fn note_progress(&mut self) {
        self.still_since = None;
    }

    /// An operation has been started, or tried.
    pub fn note_use(&mut self) {
        self.note_progress();
        self.note_poll();
    }

    /// The provider has been called. What `fi_trywait` promised a thread that is asleep holds no longer.
    pub fn note_poll(&mut self) {
        if std::mem::take(&mut self.is_armed) {
            self.set_timer(REARM_AFTER);
        }
    }
}

impl Hub {
    /// Gives false if there is something to poll for.
    pub(super) fn arm(&mut self) -> bool {
        let (alarm, mut needs_timer) = (&mut self.shared.alarm, false);
        for port in self.shared.ports.iter_mut().flatten() {
            let Some(is_watched) = port.endpoint.arm() else { return false };
            // A provider that cannot be slept on may need polls to finish a send.
            needs_timer |=
                port.is_deaf() || (!is_watched && (port.is_sending() || port.endpoint.descriptor().is_some()));
        }
        for &id in &self.shared.attended {
            let state = self.links[id].as_mut().expect("a link leaves the list as it is closed");
            let is_copying = state.is_copying();
            needs_timer |= state.needs_timer();
            match &mut state.bulk {
                Some(bulk) if is_copying => {
                    bulk.is_watched = bulk.is_watched || alarm.watch(bulk.endpoint.descriptor()).is_ok();
                    let Some(is_watched) = bulk.endpoint.arm() else { return false };
                    needs_timer |= !(bulk.is_watched && is_watched);
                }
                bulk => bulk.iter_mut().for_each(|bulk| alarm.unwatch(bulk)),
            }
        }
        let mut nap =
            || (alarm.still_since.get_or_insert_with(Instant::now).elapsed() / 4).clamp(SHORTEST_NAP, LONGEST_NAP);
        let nap = if needs_timer { nap() } else { Duration::ZERO };
        alarm.set_timer(nap);
        alarm.is_armed = true;
        true
    }
}
