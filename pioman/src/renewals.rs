//! When active callers put off the background thread's timer, and by how much.

use std::time::Duration;

use crate::sync::Instant;

/// Callers renew a lease for half as long as they have been active, up to this. Each renewal delays a message or two.
pub(crate) const LONGEST_RENEWAL: Duration = Duration::from_millis(4);

/// A gap this long between signs of life ends a run of activity: the program has other work, behind which its transfers
/// should go on.
const ABSENCE: Duration = Duration::from_micros(400);

/// When a run of activity began, when it was last seen to go on, and when it is to renew the lease.
#[derive(Clone, Copy)]
pub(crate) struct Renewals {
    since: Instant,
    seen: Instant,
    due: Instant,
    least: Duration,
}

impl Renewals {
    /// No lease will be shorter than `least`, which is the length of the one that is running.
    pub fn new(now: Instant, least: Duration) -> Renewals {
        Renewals { since: now, seen: now, due: now + least / 2, least }
    }

    /// Takes in a sign of life, and gives the new lease if one is due.
    pub fn note(&mut self, now: Instant) -> Option<Duration> {
        if now - std::mem::replace(&mut self.seen, now) >= ABSENCE && self.least < LONGEST_RENEWAL {
            (self.since, self.due) = (now, now);
        }
        let lease = (now >= self.due).then(|| ((now - self.since) / 2).clamp(self.least, LONGEST_RENEWAL))?;
        self.due = now + lease * 3 / 4;
        Some(lease)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    const STEP: Duration = Duration::from_micros(50);

    #[test]
    #[ntest::timeout(10_000)]
    fn leases_grow_with_a_run_of_activity_and_start_again_after_an_absence() {
        let start = Instant::now();
        let mut renewals = Renewals::new(start, 2 * STEP);
        let leases: Vec<_> = (0..=400).filter_map(|step| renewals.note(start + step * STEP)).collect();
        assert!(leases.is_sorted() && leases.len() < 25, "{leases:?}");
        assert_eq!((leases[0], leases[leases.len() - 1]), (2 * STEP, LONGEST_RENEWAL));
        assert_eq!(renewals.note(start + 400 * STEP + ABSENCE), Some(2 * STEP));
    }
}
