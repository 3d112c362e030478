//! The ways in which Linux lets a thread sleep, and be woken promptly.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;
use std::time::Duration;

use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd};
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime};
use smallvec::SmallVec;

use crate::Grade;

/// The descriptors of a source, and what else ends a sleep on them.
pub(crate) struct Sleep {
    descriptors: Vec<OwnedFd>,
    /// A source with no descriptors may never be slept on, and gets these at first need.
    own: OnceLock<Own>,
}

struct Own {
    /// A leader's, by grade, so that one which is losing the lead does not share it with the next.
    alarms: [OwnedFd; 3],
    /// The background thread's: the timer, and the descriptors while it attends to them.
    epoll: OwnedFd,
    timer: OwnedFd,
}

const TIMER: u64 = 0;
const SOURCE: u64 = 1;

impl Own {
    fn new(descriptors: &[OwnedFd]) -> io::Result<Own> {
        let alarm = || eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK | EventfdFlags::SEMAPHORE);
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        // Each expiry is reported once, so it need not be read.
        epoll::add(&epoll, &timer, EventData::new_u64(TIMER), EventFlags::IN | EventFlags::ET)?;
        for descriptor in descriptors {
            epoll::add(&epoll, descriptor, EventData::new_u64(SOURCE), EventFlags::ONESHOT)?;
        }
        Ok(Own { alarms: [alarm()?, alarm()?, alarm()?], epoll, timer })
    }
}

impl Sleep {
    pub fn new(descriptors: Vec<OwnedFd>) -> io::Result<Sleep> {
        let own = if descriptors.is_empty() { OnceLock::new() } else { Own::new(&descriptors)?.into() };
        Ok(Sleep { descriptors, own })
    }

    fn own(&self) -> &Own {
        self.own.get_or_init(|| Own::new(&[]).expect("a sleep needs five descriptors; see `ulimit -n`"))
    }

    /// Sleeps until a descriptor is readable, the grade's alarm rings, or `limit` passes. It may end sooner.
    pub fn as_leader(&self, grade: Grade, limit: Option<Duration>) {
        let all = self.descriptors.iter().chain([&self.own().alarms[grade as usize]]);
        let mut watched: SmallVec<[PollFd<'_>; 8]> = all.map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
        let _ = rustix::event::poll(&mut watched, limit.and_then(|limit| limit.try_into().ok()).as_ref());
    }

    /// Rings an alarm, until it has been silenced as often.
    pub fn ring(&self, grade: Grade) {
        // Only a full counter refuses, and then the alarm is ringing anyway.
        let _ = rustix::io::write(&self.own().alarms[grade as usize], &1_u64.to_ne_bytes());
    }

    pub fn silence(&self, grade: Grade) {
        let _ = rustix::io::read(&self.own().alarms[grade as usize], &mut [0; 8]);
    }

    /// Sleeps until the timer expires or an attended descriptor is readable. Gives whether it was the timer alone.
    pub fn in_background(&self) -> bool {
        let mut space = [const { std::mem::MaybeUninit::uninit() }; 8];
        let events = epoll::wait(&self.own().epoll, &mut space, None);
        events.is_ok_and(|(events, _)| events.iter().all(|event| event.data.u64() == TIMER))
    }

    /// Sets whether the descriptors end the background thread's sleep, even one that has begun.
    pub fn attend(&self, attends: bool) {
        let flags = if attends { EventFlags::IN } else { EventFlags::ONESHOT };
        for descriptor in &self.descriptors {
            epoll::modify(&self.own().epoll, descriptor, EventData::new_u64(SOURCE), flags).expect("it is in the set");
        }
    }

    /// Replaces the background thread's timer, which expires once.
    pub fn set_timer(&self, after: Duration) {
        // A time of zero would stop the timer.
        let it_value = after.clamp(Duration::from_nanos(1), Duration::from_secs(u32::MAX.into())).try_into();
        let value = Itimerspec { it_interval: Timespec::default(), it_value: it_value.expect("it is clamped") };
        timerfd_settime(&self.own().timer, TimerfdTimerFlags::empty(), &value).expect("the time is valid");
    }
}

/// Tells whether the host has more threads that could run than it has CPUs.
#[derive(Default)]
pub(crate) struct Load(OnceLock<Option<(File, usize)>>);

impl Load {
    pub fn is_excessive(&self) -> bool {
        #[allow(unsafe_code)]
        // SAFETY: it has no conditions.
        let cpus = || usize::try_from(unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }).ok();
        let Some((file, cpus)) = self.0.get_or_init(|| File::open("/proc/loadavg").ok().zip(cpus())) else {
            return false;
        };
        let mut line = [0; 128];
        let line = file.read_at(&mut line, 0).ok().and_then(|len| str::from_utf8(&line[..len]).ok());
        let runnable = line.and_then(|line| line.split([' ', '/']).nth(3)?.parse::<usize>().ok());
        runnable.is_some_and(|runnable| runnable > *cpus)
    }
}

/// The shortest time slice that Linux allows, in nanoseconds.
const SHORT_SLICE: u64 = 100_000;

/// Asks for short time slices for this thread, once. It keeps them: going back would let it be preempted as it woke.
///
/// From Linux 6.12, such a thread preempts those with longer ones when it wakes, though it gets no more of the CPU in
/// all. That needs no privilege, and earlier kernels ignore it.
#[allow(unsafe_code)]
pub(crate) fn be_prompt() {
    thread_local!(static ASKED: Cell<bool> = const { Cell::new(false) });
    if ASKED.replace(true) {
        return;
    }
    // SAFETY: the fields are numbers, and the kernel writes, and then reads, at most the size that it is given.
    unsafe {
        let mut now: libc::sched_attr = std::mem::zeroed();
        let known = libc::syscall(libc::SYS_sched_getattr, 0, &mut now, size_of::<libc::sched_attr>(), 0) == 0;
        if known && now.sched_policy == libc::SCHED_OTHER as u32 {
            libc::syscall(libc::SYS_sched_setattr, 0, &libc::sched_attr { sched_runtime: SHORT_SLICE, ..now }, 0);
        }
    }
}
