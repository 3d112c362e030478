//! The engine as the progress layer sees it: when it needs polling, and how to sleep on it.

use std::time::Duration;

use stratos_drivers::{Lane, Wake};
use stratos_pioman::{Interest, Source};

use super::Engine;

impl Engine {
    /// Whether a lane holds frames that are waited for, and that will not make a descriptor readable again.
    fn has_unread(&self) -> bool {
        Lane::BOTH.into_iter().any(|lane| {
            self.readable[lane as usize].iter().map(|&key| &self.links[key]).any(|link| {
                // A sender on an inline link rouses this end when it runs out of room or of credit.
                (!link.inline || self.core.has_posted())
                    && link.inlets[lane as usize].as_ref().is_none_or(|inlet| inlet.receiver.holds_more())
            })
        })
    }
}

impl Source for Engine {
    #[inline]
    fn news(&self) -> u64 {
        self.core.news() + self.links_ended
    }

    fn is_over(&self, key: u64) -> bool {
        self.core.requests.is_over(key)
    }

    fn is_busy(&self) -> bool {
        let opening_or_ending = self.links.len() != self.core.open_links() || !self.ending.is_empty();
        self.core.is_busy() || opening_or_ending || self.events.roused || self.events.stuck || self.has_unread()
    }

    fn is_expecting(&self) -> bool {
        self.core.has_posted()
    }

    fn is_noisy(&self) -> bool {
        !self.core.is_all_inline()
    }

    fn arm(&mut self, interest: Interest) -> Option<Duration> {
        let (wake, has_work) = match interest {
            Interest::Pressing => (Wake::Roused, false),
            Interest::All => (Wake::Always, self.has_work() || self.core.requests.callbacks_due() > 0),
        };
        if has_work || !self.drivers.iter_mut().all(|slot| slot.driver.arm(wake)) {
            return Some(Duration::ZERO);
        }
        self.next_timer().map(|time| Duration::from_nanos(time.saturating_sub(self.core.now())))
    }

    fn disarm(&mut self) {
        self.events.roused = false;
        self.drivers.iter_mut().for_each(|slot| slot.driver.disarm());
    }
}
