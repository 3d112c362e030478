use super::{Message, Policy};
use crate::Urgency;

/// Highest level first.
pub(crate) struct Priority;

impl Policy for Priority {
    fn name(&self) -> &str {
        "priority"
    }

    fn rank(&self, message: &Message) -> i64 {
        message.priority.into()
    }

    fn urgency(&self, message: &Message) -> Urgency {
        match message.priority {
            ..0 => Urgency::Low,
            0 => Urgency::Normal,
            1.. => Urgency::Urgent,
        }
    }
}
