//! The receives that get no grant until their peer uses those that it has.
//!
//! A scheduler serves one flow's transfers of one class in order, so these wait in a line, and only the head of each
//! line goes back to it. To put all back at each arrival would cost time in proportion to the backlog.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;
use stratos_strategies::{Job, PolicyId, Urgency};

use super::InboundId;

/// By order of arrival.
type Line = BinaryHeap<Reverse<(u64, InboundId)>>;

#[derive(Default)]
pub(super) struct Stalled(FxHashMap<(u64, PolicyId, Urgency, i64), Line>);

impl Stalled {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn push(&mut self, id: InboundId, job: &Job) {
        let line = (job.account, job.class.policy, job.class.urgency, job.class.rank);
        self.0.entry(line).or_default().push(Reverse((job.order, id)));
    }

    /// Offers each line's transfers to `resume`, until it says that one has a use for its turn.
    pub fn resume_heads(&mut self, mut resume: impl FnMut(InboundId) -> bool) {
        self.0.retain(|_, line| {
            while line.pop().is_some_and(|Reverse((_, id))| !resume(id)) {}
            !line.is_empty()
        });
    }
}
