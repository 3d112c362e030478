use super::{Message, Policy};

/// Order of arrival: every message has the same rank.
pub(crate) struct Fifo;

impl Policy for Fifo {
    fn name(&self) -> &str {
        "fifo"
    }

    fn rank(&self, _: &Message) -> i64 {
        0
    }
}
