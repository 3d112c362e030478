//! Whether others want a waiter's core, as told by how long it is kept off it.

use std::time::Duration;

use crate::sync::Instant;

use crate::Grade;

/// A yield that takes longer has run another thread.
const EMPTY_YIELD: Duration = Duration::from_micros(2);

/// A thread that keeps the core for longer is computing, not waiting.
const STALL: Duration = Duration::from_micros(700);

/// One stall may be the hypervisor's or a daemon's. Another within this time is not taken to be.
const SOON: Duration = Duration::from_millis(50);

/// How long the core then counts as taken. Finding out again costs a stall, so the time grows while it stays so.
const FIRST_SPELL: Duration = Duration::from_millis(50);
const LONGEST_SPELL: Duration = Duration::from_millis(3200);

#[derive(Default)]
pub(crate) struct Crowding {
    /// Other waiters share the core, and one may be the peer: yield at once.
    pub shared: bool,
    /// The host had more runnable threads than CPUs when a high-grade waiter last asked.
    pub overloaded: bool,
    /// The time of the last stall, or the end of the spell that it started.
    until: Option<Instant>,
    spell: Duration,
}

impl Crowding {
    /// Whether threads compute on the core. A yield then loses it for a whole time slice, where a sleeper gets it back.
    pub fn is_taken(&self, now: Instant) -> bool {
        self.until.is_some_and(|until| now < until)
    }

    /// Whether a waiter of this grade should not spin at all.
    #[inline]
    pub fn forbids_spinning(&self, grade: Grade) -> bool {
        self.shared || grade == Grade::Low || (grade == Grade::High && self.overloaded)
    }

    pub fn note_yield(&mut self, start: Instant, end: Instant) {
        self.shared = end - start > EMPTY_YIELD;
    }

    /// Notes two readings of the clock between which the waiter only spun or yielded.
    pub fn note_gap(&mut self, start: Instant, end: Instant) {
        if end - start > STALL && !self.is_taken(end) {
            let again = self.until.is_some_and(|until| start < until + SOON);
            self.spell = if again { (4 * self.spell).clamp(FIRST_SPELL, LONGEST_SPELL) } else { Duration::ZERO };
            self.until = Some(end + self.spell);
        }
    }
}

#[cfg(test)]
mod tests {
    use ntest::timeout;

    use super::*;

    #[test]
    #[timeout(10_000)]
    fn only_stalls_that_recur_make_the_core_count_as_taken_and_then_for_longer() {
        let (start, mut crowding) = (Instant::now(), Crowding::default());
        let at = |ms| start + Duration::from_millis(ms);
        let spell_after_stall_at = |ms| {
            crowding.note_gap(at(ms), at(ms + 3));
            (0..).take_while(|later| crowding.is_taken(at(ms + 3 + later))).count()
        };
        assert_eq!([0, 100, 110, 170, 380, 5000].map(spell_after_stall_at), [0, 0, 50, 200, 800, 0]);
    }
}
