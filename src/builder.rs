//! The settings that a program gives its session.

use std::fmt;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use stratos_strategies::Policy;

use crate::launch::Launcher;
use crate::setup::{Given, Parts, Settings};
use crate::{Key, ProgressThread, Result, Session, Survey};

/// How a session schedules its messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Strategy {
    /// Each flow gets the QoS that it asks for.
    #[default]
    Stratos,
    /// One queue, and every QoS is ignored. It is the baseline to measure against.
    Aggregate,
}

/// Makes a [`Session`]. Settings are checked when it is made.
///
/// What is set here overrides the variable of the same name, such as `STRATOS_MAX_RAILS`, and that overrides the file
/// that `STRATOS_CONFIG` names. So leave unset what the program's users may want to choose.
#[derive(Default)]
#[must_use]
pub struct Builder {
    policies: Vec<Box<dyn Policy>>,
    given: Given,
}

impl Builder {
    /// Chooses the strategy.
    pub fn strategy(self, strategy: Strategy) -> Builder {
        self.with("strategy", format_args!("{strategy:?}"))
    }

    /// Adds a policy of your own, which flows then choose with [`Qos::policy`](crate::Qos::policy). There can be 12.
    ///
    /// Give the sessions at both ends the same policies in the same order.
    pub fn policy(mut self, policy: impl Policy) -> Builder {
        self.policies.push(Box::new(policy));
        self
    }

    /// Fixes the weight of a policy's turns, from 1/65536 to 65536.
    ///
    /// By default a policy weighs 16 while its next message is urgent, 1/16 while that is below normal, and else 1.
    pub fn policy_weight(self, policy: &str, weight: f64) -> Builder {
        self.with("policy_weight", format_args!("{policy}={weight}"))
    }

    /// Replaces the turns with one strict order: urgent messages, then normal ones, then low ones, and within each the
    /// policies as listed. Those not listed come last. An empty list restores the turns.
    pub fn strict_order<'a>(self, policies: impl IntoIterator<Item = &'a str>) -> Builder {
        self.with("strict_order", Vec::from_iter(policies).join(","))
    }

    /// Sets the share of a policy's bytes that its lower levels keep together, from 0 to 0.5. The default is 1/32.
    pub fn floor(self, share: f64) -> Builder {
        self.with("floor", share)
    }

    /// Caps the bytes held for messages that no receive has asked for yet. The default is 64 MiB.
    ///
    /// Each link may hold 80 KiB more of its own. Past the cap, messages wait at their senders for their receives.
    pub fn unexpected_limit(self, bytes: usize) -> Builder {
        self.with("unexpected_limit", bytes)
    }

    /// Caps the number of such messages, whatever their size. The default is 1,200,000.
    ///
    /// Each link may hold 512 more of its own. Past the cap, sends stay queued until earlier ones are received.
    pub fn envelope_limit(self, envelopes: usize) -> Builder {
        self.with("envelope_limit", envelopes)
    }

    /// Caps the length of a message for which [`recv_vec`](crate::Flow::recv_vec) allocates. The default is 1 GiB.
    pub fn allocation_limit(self, bytes: usize) -> Builder {
        self.with("allocation_limit", bytes)
    }

    /// Chooses the drivers, by a list such as `"shm,ofi,tcp"`.
    ///
    /// The default is `shm` and `tcp`, and `ofi` if the host has a fabric card or the variable `FI_PROVIDER` is set.
    pub fn drivers(self, names: &str) -> Builder {
        self.with("drivers", names)
    }

    /// Keeps to the interfaces and fabric devices in a list such as `"ib0,ib1"`. The default is all.
    pub fn interfaces(self, names: &str) -> Builder {
        self.with("interfaces", names)
    }

    /// Sets where the session listens for other hosts. The default is a free port on every IPv4 interface.
    ///
    /// An unspecified address stands for the [interfaces](Builder::interfaces) that are listed, if any are. If
    /// both `tcp` and `ofi` run, the port is `tcp`'s, and `ofi` takes a free one.
    pub fn listen(self, address: SocketAddr) -> Builder {
        self.with("listen", address)
    }

    /// Sets the most links to one peer, each on a card of its own, from 1 to 4. The default is 2.
    pub fn max_rails(self, count: usize) -> Builder {
        self.with("max_rails", count)
    }

    /// Sets the key that peers must have. The default is the one in the file that the variable `STRATOS_KEY_FILE`
    /// names, or else the job's under a launcher, or else a new one.
    pub fn key(mut self, key: Key) -> Builder {
        self.given.key = Some(key);
        self
    }

    /// Sets how long closing waits for unfinished transfers. The default is 30 s.
    pub fn close_timeout(self, limit: Duration) -> Builder {
        self.with("close_timeout", limit.as_secs_f64())
    }

    /// Sets the time within which a peer fails once its host has fallen silent, from 2 s to a day. The default is 30 s.
    ///
    /// It is the host's kernel that answers, so a peer that is busy or stopped does not fail.
    pub fn peer_timeout(self, limit: Duration) -> Builder {
        self.with("peer_timeout", limit.as_secs_f64())
    }

    /// Places the progress thread, or turns it off.
    pub fn progress(self, thread: ProgressThread) -> Builder {
        self.with("progress", thread.text())
    }

    /// Keeps [`Counters`](crate::Counters) for the program to read. They are off by default.
    pub fn counters(mut self, on: bool) -> Builder {
        self.given.counters = on;
        self
    }

    /// Keeps counters, and prints a table of them on stderr when the session closes.
    pub fn stats(self, on: bool) -> Builder {
        self.with("stats", on)
    }

    /// Traces each message's life, and writes that when the session closes. All the ranks of a job share the file.
    ///
    /// A path that ends in `.json` gets Chrome's format, for Perfetto, and one that ends in `.paje` gets Pajé, for ViTE.
    pub fn trace(mut self, path: impl AsRef<Path>) -> Builder {
        self.given.set("trace", path.as_ref());
        self
    }

    /// Caps the events that a trace keeps, which are the latest. The default is 100,000.
    pub fn trace_limit(self, events: usize) -> Builder {
        self.with("trace_limit", events)
    }

    fn with(mut self, name: &'static str, value: impl fmt::Display) -> Builder {
        self.given.set(name, value.to_string());
        self
    }

    /// Makes a session that stands alone, as rank 0 of 1, whatever started the process.
    pub fn build(self) -> Result<Session> {
        Settings::read(self.given).start(self.policies, None)
    }

    /// Makes this rank's session of the launcher's job: see [`Session::from_env`].
    pub fn build_from_env(self) -> Result<Session> {
        Settings::read(self.given).start(self.policies, Launcher::get()?)
    }

    /// Makes a session of parts that stand in for a host's. It reads no variable and no file.
    pub(crate) fn build_on(self, parts: Parts) -> Result<Session> {
        Settings::only(self.given).start_on(self.policies, parts)
    }

    /// Tells what [`build`](Builder::build) would use, and why it would not use the rest. No launcher is involved.
    ///
    /// It starts the drivers and stops them again, and it loads libfabric even if the session would not.
    pub fn survey(self) -> Survey {
        Survey::new(Settings::read(self.given), self.policies)
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Builder");
        self.given.entries.iter().for_each(|entry| _ = fields.field(entry.name, &entry.value));
        fields.finish_non_exhaustive()
    }
}
