//! Counts by flow and by peer.

use std::collections::BTreeMap;
use std::time::Duration;

use hdrhistogram::Histogram;

use super::Message;
use crate::protocol::Time;
use crate::{Error, Flow, Peer, Result, Session};

/// What has passed on one flow, or with one peer, since the session was made. The messages of collectives count too.
///
/// A session counts only if it is [built to](crate::Builder::counters), or has `stats` or `trace` set.
///
/// ```
/// use stratos::{Qos, Session};
///
/// let session = Session::builder().drivers("shm").counters(true).build()?;
/// let (flow, peer) = (session.flow(7, Qos::fifo())?, session.peer(0)?);
/// flow.send(peer, 0, "hello")?;
///
/// assert_eq!((flow.counters()?.messages_sent, session.counters(peer)?.bytes_sent), (1, 5));
/// println!("99% waited no more than {:?}", flow.counters()?.queued_p99);
/// # Ok::<(), stratos::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// The sends that have succeeded.
    pub messages_sent: u64,
    /// Their bytes.
    pub bytes_sent: u64,
    /// The receives that have succeeded.
    pub messages_received: u64,
    /// Their bytes.
    pub bytes_received: u64,
    /// The sends that are queued or under way now.
    pub queue_depth: u64,
    /// The most that there have been.
    pub max_queue_depth: u64,
    /// The median of the time queued, to within 7%.
    ///
    /// A send is queued until the driver has it or, in a rendezvous, until its first slice starts. The wait for the
    /// receiver's first grant is left out, and so is time in a socket or a switch.
    pub queued_p50: Duration,
    /// Its 99th percentile.
    pub queued_p99: Duration,
    /// How often a message that was part sent gave way on its rail to one of another flow.
    pub preemptions: u64,
    /// How often the next message had to wait for its receiver's credit.
    pub credit_stalls: u64,
}

#[derive(Default)]
pub(super) struct Tally {
    /// All but the percentiles.
    pub counters: Counters,
    /// From the first send on.
    waits: Option<Box<Histogram<u64>>>,
    pub total_wait: Time,
}

#[derive(Default)]
pub(super) struct Tallies {
    pub flows: BTreeMap<u32, Tally>,
    /// By the peer's place in the core, so that there are no more of these than of those.
    pub peers: BTreeMap<u32, (Peer, Tally)>,
}

impl Tally {
    pub fn add_send(&mut self, len: usize, wait: Time) {
        self.counters.messages_sent += 1;
        self.counters.bytes_sent += len as u64;
        self.total_wait = self.total_wait.saturating_add(wait);
        let waits = self.waits.get_or_insert_with(|| Box::new(Histogram::new(1).expect("one digit is allowed")));
        waits.record(wait).expect("it grows as needed");
    }

    pub fn read(&self) -> Counters {
        let at = |share| Duration::from_nanos(self.waits.as_ref().map_or(0, |waits| waits.value_at_quantile(share)));
        Counters { queued_p50: at(0.5), queued_p99: at(0.99), ..self.counters }
    }
}

impl Tallies {
    /// Changes the tallies of a message's flow and of its peer.
    pub fn update(&mut self, message: &Message, change: impl Fn(&mut Tally)) {
        change(self.flows.entry(message.flow).or_default());
        let (owner, tally) = self.peers.entry(message.peer.index).or_insert_with(|| (message.peer, Tally::default()));
        // A message that was claimed may be received after a later peer has taken its sender's place.
        if message.peer.serial() > owner.serial() {
            (*owner, *tally) = (message.peer, Tally::default());
        }
        if *owner == message.peer {
            change(tally);
        }
    }
}

impl Flow {
    /// What has passed on this flow's label, with all peers. It is an error if the session does not count.
    pub fn counters(&self) -> Result<Counters> {
        let engine = self.shared.lock();
        let tallies = &engine.core.observer.as_ref().ok_or_else(not_counting)?.tallies;
        Ok(tallies.flows.get(&self.label).map(Tally::read).unwrap_or_default())
    }
}

impl Session {
    /// What has passed to and from `peer`, on all flows. It is an error if the session does not count.
    ///
    /// The counts can still be read once the session has closed, or the peer has gone: for one from outside the job,
    /// until 256 more have.
    pub fn counters(&self, peer: Peer) -> Result<Counters> {
        let engine = self.shared.lock();
        let tallies = &engine.core.observer.as_ref().ok_or_else(not_counting)?.tallies;
        let found = tallies.peers.get(&engine.core.peer_id(peer)?).filter(|(owner, _)| *owner == peer);
        Ok(found.map(|(_, tally)| tally.read()).unwrap_or_default())
    }
}

fn not_counting() -> Error {
    Error::invalid("the session does not count: turn `counters` on in its builder, or set STRATOS_STATS=on")
}
