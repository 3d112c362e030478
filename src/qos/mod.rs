//! What a flow asks of the scheduler.

mod text;

use std::borrow::Cow;

/// A level under the PRIORITY policy: any `i32`, the highest first.
///
/// Above [`NORMAL`](Self::NORMAL) a message is urgent. Below, it yields to flows that have no QoS.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Priority(pub i32);

impl Priority {
    /// For bulk data: -100.
    pub const LOW: Priority = Priority(-100);
    /// Level with flows that have no QoS: 0.
    pub const NORMAL: Priority = Priority(0);
    /// For control messages: 100.
    pub const HIGH: Priority = Priority(100);
}

impl From<i32> for Priority {
    fn from(level: i32) -> Priority {
        Priority(level)
    }
}

/// A hint on how to move a flow's large messages. Results are the same whichever is given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Copying {
    /// Whichever way is best for the size and the link.
    #[default]
    Auto,
    /// Through the link's own buffers: the peer never touches the program's memory, whatever its own hint.
    Copy,
    /// Straight from buffer to buffer for every message over 8 KiB, where the link can.
    ZeroCopy,
}

/// How much CPU time the threads that wait on a flow spend on being prompt. It does not change how messages are
/// scheduled.
///
/// When several requests end together, their threads are woken by grade, and then their tasks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Reactivity {
    /// A waiter never spins.
    Low,
    /// A waiter spins for up to 200 µs, and then sleeps.
    #[default]
    Normal,
    /// A waiter spins for up to 1 ms, or not at all on an overloaded host, and asks Linux to wake it ahead of threads
    /// that compute. For that its thread gets short time slices, which it keeps, and which its new threads inherit.
    High,
}

/// A flow's quality of service. The default is FIFO.
///
/// ```
/// use stratos::{Priority, Qos};
///
/// let control = Qos::priority(Priority::HIGH);
/// let checkpoints = Qos::priority(Priority::LOW).with_weight(3).with_rate_cap(100_000_000);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Qos {
    pub(crate) policy: Cow<'static, str>,
    pub(crate) priority: Priority,
    pub(crate) weight: Option<u16>,
    pub(crate) rate_cap: Option<u64>,
    pub(crate) copying: Copying,
    pub(crate) reactivity: Reactivity,
    pub(crate) rail: Option<Cow<'static, str>>,
}

impl Default for Qos {
    fn default() -> Qos {
        Qos::fifo()
    }
}

impl Qos {
    /// Order of arrival. This is no QoS at all, and costs nothing.
    pub fn fifo() -> Qos {
        Qos::policy("fifo")
    }

    /// Highest level first.
    pub fn priority(level: impl Into<Priority>) -> Qos {
        Qos::policy("priority").with_priority(level)
    }

    /// Messages of up to 8 KiB are urgent, and go ahead of larger ones.
    pub fn latency() -> Qos {
        Qos::policy("latency")
    }

    /// Messages over 8 KiB go ahead of smaller ones.
    pub fn rate() -> Qos {
        Qos::policy("rate")
    }

    /// The policy of this name: a built-in one, or one given to [`Builder::policy`](crate::Builder::policy).
    pub fn policy(name: impl Into<Cow<'static, str>>) -> Qos {
        Qos {
            policy: name.into(),
            priority: Priority::NORMAL,
            weight: None,
            rate_cap: None,
            copying: Copying::Auto,
            reactivity: Reactivity::Normal,
            rail: None,
        }
    }

    /// Sets the level that PRIORITY, or a policy of your own, ranks by. The other built-in policies ignore it.
    pub fn with_priority(self, level: impl Into<Priority>) -> Qos {
        Qos { priority: level.into(), ..self }
    }

    /// Sets the flow's share of the bytes, against flows that are level with it. The default is 1, and 0 is an error.
    ///
    /// FIFO flows that have no weight of their own count as one flow of weight 1.
    pub fn with_weight(self, weight: u16) -> Qos {
        Qos { weight: Some(weight), ..self }
    }

    /// Caps the bytes per second that the flow sends, to all peers together. 0 is an error.
    ///
    /// The same cap applies, separately, to the messages that the flow receives by rendezvous.
    pub fn with_rate_cap(self, bytes_per_second: u64) -> Qos {
        Qos { rate_cap: Some(bytes_per_second), ..self }
    }

    /// Sets the grade of the flow's requests, from those posted next.
    pub fn with_reactivity(self, reactivity: Reactivity) -> Qos {
        Qos { reactivity, ..self }
    }

    /// Sets the hint on how to move large messages.
    pub fn with_copying(self, copying: Copying) -> Qos {
        Qos { copying, ..self }
    }

    /// Pins the flow to one of the session's [rails](crate::Session::rails), such as `"ib1"`. Another name is an error.
    ///
    /// The pin holds for each peer to which a link is open on that rail. It covers what the flow sends, and the
    /// payloads that it receives by rendezvous, for which the receiver's pin counts before the sender's.
    pub fn with_rail(self, name: impl Into<Cow<'static, str>>) -> Qos {
        Qos { rail: Some(name.into()), ..self }
    }
}
