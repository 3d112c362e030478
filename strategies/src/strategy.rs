//! A strategy: its policies, and the rules by which they share a link.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::{Class, Message, Policy, PolicyId, Urgency, policy};

/// How much an urgent turn outweighs a normal one, and a normal one a low one. Trades the speed of the higher against
/// the starvation of the lower.
const URGENCY_STEP: f64 = 16.0;

/// The share of a policy's bytes that its lower levels keep by default, which the top level pays for.
const DEFAULT_FLOOR: f64 = 1.0 / 32.0;

/// The rules that all the schedulers of a session follow.
pub struct Strategy {
    has_qos: bool,
    policies: Vec<Box<dyn Policy>>,
    weights: [Option<f64>; PolicyId::LIMIT],
    strict_order: Option<Vec<PolicyId>>,
    floor: f64,
}

impl Strategy {
    /// The `stratos` strategy: a queue per policy, served in weighted turns.
    pub fn stratos() -> Strategy {
        Strategy {
            has_qos: true,
            policies: policy::built_in(),
            weights: [None; PolicyId::LIMIT],
            strict_order: None,
            floor: DEFAULT_FLOOR,
        }
    }

    /// The `aggregate` strategy: one queue and no QoS.
    pub fn aggregate() -> Strategy {
        Strategy { has_qos: false, ..Strategy::stratos() }
    }

    /// False for `aggregate`, under which callers give every message [`Class::PLAIN`].
    #[inline]
    pub fn has_qos(&self) -> bool {
        self.has_qos
    }

    /// Adds a user's policy. Gives `None` if its name is taken or [`PolicyId::LIMIT`] is reached.
    pub fn add_policy(&mut self, policy: Box<dyn Policy>) -> Option<PolicyId> {
        let id = PolicyId::new(self.policies.len()).filter(|_| self.find_policy(policy.name()).is_none())?;
        self.policies.push(policy);
        Some(id)
    }

    /// The policy of this name, in any letter case.
    pub fn find_policy(&self, name: &str) -> Option<PolicyId> {
        self.policy_names().position(|known| known.eq_ignore_ascii_case(name)).and_then(PolicyId::new)
    }

    /// The names of all policies.
    pub fn policy_names(&self) -> impl Iterator<Item = &str> {
        self.policies.iter().map(|policy| policy.name())
    }

    /// Gives a policy's turns a fixed, positive weight, whatever the urgency of its next message.
    pub fn set_weight(&mut self, policy: PolicyId, weight: f64) {
        self.weights[policy.index()] = Some(weight);
    }

    /// Replaces the turns with one order: by urgency, then by place in `order`. Policies not listed come last.
    pub fn set_strict_order(&mut self, order: Vec<PolicyId>) {
        self.strict_order = Some(order);
    }

    /// Sets the share of a policy's bytes, from 0 to below 1, that its lower levels keep together.
    pub fn set_floor(&mut self, floor: f64) {
        self.floor = floor;
    }

    /// Asks `policy`, which must be one of this strategy's, about a message of a flow with this weight.
    pub fn classify(&self, policy: PolicyId, weight: Option<u16>, message: &Message) -> Class {
        let judge = &self.policies[policy.index()];
        // Unwinding from here would leave the caller's queues half updated.
        let (urgency, rank) = catch_unwind(AssertUnwindSafe(|| (judge.urgency(message), judge.rank(message))))
            .unwrap_or((Urgency::Normal, 0));
        let weight = weight.unwrap_or((policy != PolicyId::FIFO).into());
        Class { policy, urgency, rank, weight }
    }

    /// The bytes due to `lower` for each byte of `higher`, which outranks it.
    pub fn share(&self, lower: &Class, higher: &Class) -> f64 {
        if lower.policy == higher.policy {
            self.floor_per_byte()
        } else if self.is_strict() {
            0.0
        } else {
            self.turn_weight(lower) / self.turn_weight(higher)
        }
    }

    /// The bytes due to a policy's lower levels for each byte of its top level.
    pub(crate) fn floor_per_byte(&self) -> f64 {
        self.floor / (1.0 - self.floor)
    }

    pub(crate) fn turn_weight(&self, class: &Class) -> f64 {
        self.weights[class.policy.index()].unwrap_or(match class.urgency {
            Urgency::Low => 1.0 / URGENCY_STEP,
            Urgency::Normal => 1.0,
            Urgency::Urgent => URGENCY_STEP,
        })
    }

    pub(crate) fn is_strict(&self) -> bool {
        self.strict_order.is_some()
    }

    /// A policy's place in the strict order; the least goes first.
    pub(crate) fn place(&self, policy: PolicyId) -> usize {
        let order = self.strict_order.as_deref().unwrap_or_default();
        order.iter().position(|&listed| listed == policy).unwrap_or(order.len() + policy.index())
    }
}
