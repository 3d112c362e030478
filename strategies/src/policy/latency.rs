use super::{Message, Policy};
use crate::Urgency;

/// Small messages ahead of rendezvous requests and payloads.
pub(crate) struct Latency;

impl Policy for Latency {
    fn name(&self) -> &str {
        "latency"
    }

    fn rank(&self, message: &Message) -> i64 {
        message.is_small().into()
    }

    fn urgency(&self, message: &Message) -> Urgency {
        if message.is_small() { Urgency::Urgent } else { Urgency::Normal }
    }
}
