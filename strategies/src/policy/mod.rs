//! Policies: each ranks the messages of the flows that chose it.

mod fifo;
mod latency;
mod priority;
mod rate;

use crate::Urgency;

/// The largest small message, in bytes.
///
/// An urgent small message takes the express lane, where nothing can overtake it. So this trades the size that can go
/// without a rendezvous against the longest wait on that lane.
pub const SMALL_MESSAGE: usize = 8 * 1024;

/// Orders the messages of the flows that chose it.
///
/// A policy only ranks. The strategy keeps the queues, gives the policy its turns, and applies weights, rate caps and
/// the floor. Whatever the ranks, the messages of one flow are matched in the order sent.
///
/// The methods run under the session's lock: they must be quick, and must not call the session. A message whose
/// policy panics gets rank 0 and normal urgency.
pub trait Policy: Send + Sync + 'static {
    /// The name by which flows and settings choose this policy, in any letter case.
    fn name(&self) -> &str;

    /// The highest rank is served first. Flows of equal rank share bytes by weight.
    fn rank(&self, message: &Message) -> i64;

    /// How the message stands against those of other policies.
    fn urgency(&self, _message: &Message) -> Urgency {
        Urgency::Normal
    }
}

/// What a [`Policy`] may know of a message.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Message {
    /// The label of its flow.
    pub flow: u32,
    /// Its tag.
    pub tag: u64,
    /// Its length in bytes.
    pub len: usize,
    /// Its own priority if it has one, or else its flow's.
    pub priority: i32,
}

impl Message {
    /// Describes a message, to test a policy with for example.
    pub fn new(flow: u32, tag: u64, len: usize, priority: i32) -> Message {
        Message { flow, tag, len, priority }
    }

    /// Whether the message is of 8 KiB or less.
    pub fn is_small(&self) -> bool {
        self.len <= SMALL_MESSAGE
    }
}

/// A policy's place in its strategy. The built-in policies have the same places in every session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PolicyId(u8);

impl PolicyId {
    /// Order of arrival.
    pub const FIFO: PolicyId = PolicyId(0);
    /// Highest level first.
    pub const PRIORITY: PolicyId = PolicyId(1);
    /// Small messages first.
    pub const LATENCY: PolicyId = PolicyId(2);
    /// Large messages first.
    pub const RATE: PolicyId = PolicyId(3);
    /// How many policies a strategy can hold, the built-in ones included.
    pub const LIMIT: usize = 16;

    /// The policy at `index`, if a strategy can have one there.
    pub fn new(index: usize) -> Option<PolicyId> {
        (index < Self::LIMIT).then_some(PolicyId(index as u8))
    }

    /// The inverse of [`PolicyId::new`].
    pub fn index(self) -> usize {
        self.0.into()
    }

    /// Whether this is a user's policy.
    pub fn is_custom(self) -> bool {
        self.0 > Self::RATE.0
    }
}

/// The built-in policies, in the order of their ids.
pub(crate) fn built_in() -> Vec<Box<dyn Policy>> {
    vec![Box::new(fifo::Fifo), Box::new(priority::Priority), Box::new(latency::Latency), Box::new(rate::Rate)]
}
