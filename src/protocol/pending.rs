//! What the core has yet to do, for those who decide whether to poll it, and when.

use super::{Core, PeerId, Time};

impl Core {
    /// Whether a `poll_*` could find anything.
    #[inline(always)]
    pub fn has_backlog(&self) -> bool {
        !self.attention.is_empty()
            || !self.region_ops.is_empty()
            || !self.flows.pacing.is_empty()
            || self.rails.iter().any(|rail| !rail.senders.is_empty() || !rail.receivers.is_empty())
    }

    /// Whether there is work that nothing holds back, and that a `poll_*` will therefore find.
    pub fn has_control(&self) -> bool {
        !self.attention.is_empty() || !self.region_ops.is_empty()
    }

    /// Whether a rail has a job that no timer stands for: one that has not been tried since it came to the front.
    pub fn has_untried_jobs(&self) -> bool {
        self.rails.iter().any(|rail| {
            let waiting = [!rail.senders.is_empty(), !rail.receivers.is_empty() && !rail.pulling];
            rail.retry_at.into_iter().zip(waiting).any(|(time, waiting)| waiting && time.is_none())
        })
    }

    /// When time alone will let something go that could not when it was last polled for.
    pub fn next_timer(&self) -> Option<Time> {
        let of_rails = self.rails.iter().flat_map(|rail| {
            let waiting = [!rail.senders.is_empty(), !rail.receivers.is_empty()];
            rail.retry_at.into_iter().zip(waiting).filter_map(|(time, waiting)| time.filter(|_| waiting))
        });
        of_rails.chain(self.flows.next_due()).min()
    }

    /// Whether anything is under way, besides receives for which nothing has come and that wake nobody.
    #[inline]
    pub fn is_busy(&self) -> bool {
        self.requests.is_busy(self.posted.len())
            || !self.inbound.is_empty()
            || self.has_packets()
            || self.has_needed()
            || self.has_backlog()
    }

    /// Whether the engine holds a packet that its driver has not taken.
    #[inline]
    pub fn has_packets(&self) -> bool {
        self.busy_lanes > 0
    }

    #[inline]
    pub fn has_posted(&self) -> bool {
        !self.posted.is_empty()
    }

    /// How many receives wait for a message.
    #[inline]
    pub fn posted(&self) -> usize {
        self.posted.len()
    }

    #[inline]
    pub fn open_links(&self) -> usize {
        self.open_links
    }

    pub fn is_all_inline(&self) -> bool {
        self.rails.iter().all(|rail| rail.profile.inline)
    }

    /// Whether a send waits for credit from `peer`.
    #[inline]
    pub fn lacks_credit(&self, peer: PeerId) -> bool {
        self.peers[peer as usize].lacking.iter().any(|streams| !streams.is_empty())
    }

    /// Notes that `peer` has to read its link, even if its program is away.
    pub fn note_needed(&mut self, peer: PeerId) {
        if !std::mem::replace(&mut self.peers[peer as usize].needed, true) {
            self.needed.push(peer);
        }
    }

    #[inline]
    pub fn has_needed(&self) -> bool {
        !self.needed.is_empty()
    }

    /// The next such peer.
    pub fn poll_needed(&mut self) -> Option<PeerId> {
        self.needed.pop().inspect(|&peer| self.peers[peer as usize].needed = false)
    }
}
