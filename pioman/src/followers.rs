//! The threads that sleep while another leads, in the order in which they are woken.

use crate::Grade;

struct Follower<T> {
    thread: T,
    ticket: u64,
    grade: Grade,
    key: Option<u64>,
}

/// The highest grade first, and within a grade the one that has waited longest.
pub(crate) struct Followers<T>(Vec<Follower<T>>);

impl<T> Followers<T> {
    pub fn new() -> Self {
        Followers(Vec::new())
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Tickets grow with the start of the wait.
    pub fn add(&mut self, thread: T, ticket: u64, grade: Grade, key: Option<u64>) {
        let place =
            self.0.partition_point(|other| other.grade > grade || (other.grade == grade && other.ticket < ticket));
        self.0.insert(place, Follower { thread, ticket, grade, key });
    }

    pub fn remove(&mut self, ticket: u64) {
        self.0.retain(|follower| follower.ticket != ticket);
    }

    /// Takes out those that news may concern.
    pub fn take_due(&mut self, is_over: impl Fn(u64) -> bool) -> impl Iterator<Item = T> {
        self.0.extract_if(.., move |follower| follower.key.is_none_or(&is_over)).map(|follower| follower.thread)
    }

    /// Takes out the one that should lead next.
    pub fn take_heir(&mut self) -> Option<T> {
        (!self.is_empty()).then(|| self.0.remove(0).thread)
    }
}

#[cfg(test)]
mod tests {
    use ntest::timeout;

    use super::*;

    fn followers() -> Followers<&'static str> {
        let mut followers = Followers::new();
        followers.add("low", 1, Grade::Low, Some(1));
        followers.add("second normal", 3, Grade::Normal, None);
        followers.add("high", 4, Grade::High, Some(4));
        followers.add("first normal", 2, Grade::Normal, Some(2));
        followers
    }

    #[test]
    #[timeout(10_000)]
    fn those_that_finish_together_are_woken_by_grade_and_then_by_age() {
        assert_eq!(Vec::from_iter(followers().take_due(|_| true)), ["high", "first normal", "second normal", "low"]);
    }

    #[test]
    #[timeout(10_000)]
    fn one_whose_key_is_not_over_sleeps_on_and_the_highest_of_those_leads_next() {
        let mut followers = followers();
        assert_eq!(Vec::from_iter(followers.take_due(|key| key == 1)), ["second normal", "low"]);
        assert_eq!([(); 3].map(|()| followers.take_heir()), [Some("high"), Some("first normal"), None]);
    }
}
