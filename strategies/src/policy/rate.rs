use super::{Message, Policy};

/// Rendezvous requests and their payloads ahead of small messages.
pub(crate) struct Rate;

impl Policy for Rate {
    fn name(&self) -> &str {
        "rate"
    }

    fn rank(&self, message: &Message) -> i64 {
        (!message.is_small()).into()
    }
}
