//! What the scheduler knows of a message once its policy has looked at it.

use crate::PolicyId;

/// How a message stands against those of other policies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Urgency {
    /// Yields to a flow with no QoS.
    Low,
    /// Level with a flow with no QoS.
    Normal,
    /// Beats a flow with no QoS. Takes the express lane if it is small.
    Urgent,
}

/// A policy's verdict on one message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Class {
    /// The policy whose queue the message waits in.
    pub policy: PolicyId,
    /// Sets the weight of that policy's turn.
    pub urgency: Urgency,
    /// Inside the policy, the highest rank goes first.
    pub rank: i64,
    /// The flow's share among flows of equal rank. Flows of weight 0 have one share together, in order of arrival.
    pub weight: u16,
}

impl Class {
    /// The class of a message with no QoS.
    pub const PLAIN: Class = Class { policy: PolicyId::FIFO, urgency: Urgency::Normal, rank: 0, weight: 0 };

    /// Whether the message is urgent.
    #[inline]
    pub fn is_urgent(&self) -> bool {
        self.urgency == Urgency::Urgent
    }

    /// Where the class stands among those of all policies.
    #[inline]
    pub fn standing(&self) -> Standing {
        // Only PRIORITY's ranks mean something outside their own queue.
        let priority = if self.policy == PolicyId::PRIORITY { self.rank as i32 } else { 0 };
        Standing { urgency: self.urgency, priority }
    }
}

/// A total order over the classes of all policies, which says what can outrank what.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Standing {
    /// Compared first.
    pub urgency: Urgency,
    /// The priority under PRIORITY, and 0 under any other policy.
    pub priority: i32,
}

impl Standing {
    /// Nothing stands above this.
    pub const TOP: Standing = Standing { urgency: Urgency::Urgent, priority: i32::MAX };
}
