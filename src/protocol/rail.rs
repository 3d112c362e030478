//! What the links that share a card, or the CPU, have in common.

use std::sync::Arc;

use stratos_drivers::Profile;
use stratos_strategies::{Class, Job, Scheduler, Strategy};

use super::window::{Admission, Window};
use super::{InboundId, PeerId, SLICE_SIZED, Time};

/// A pause lasts while its payload gets one part in this many of the rail. Below that, the rail has room for others.
const PAUSE_SLACK: f64 = 2.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Way {
    Out = 0,
    In = 1,
}

pub(crate) struct Rail {
    pub profile: Profile,
    /// The links that have work for their main lanes, each standing for its foremost job.
    pub senders: Scheduler<PeerId>,
    /// The matched messages that have bytes still to be granted or pulled.
    pub receivers: Scheduler<InboundId>,
    /// By [`Way`].
    pub windows: [Window; 2],
    pauses: [Option<Pause>; 2],
    /// By [`Way`]: when to try again the job that could not go.
    pub retry_at: [Option<Time>; 2],
    /// A pull has been handed to the driver, and has not started yet.
    pub pulling: bool,
    strategy: Arc<Strategy>,
}

/// Holds back lower traffic for the sake of a payload that it does not meet in a scheduler: one that is granted whole,
/// that waits for its grant, or that goes the other way on a rail whose two directions share the CPU.
struct Pause {
    class: Class,
    until: Time,
    /// Bytes that the payload has moved, and that lower traffic has not yet had its share of.
    moved: f64,
}

impl Rail {
    pub fn new(profile: Profile, strategy: &Arc<Strategy>) -> Rail {
        Rail {
            senders: Scheduler::new(strategy.clone()),
            receivers: Scheduler::new(strategy.clone()),
            windows: [Window::new(&profile), Window::new(&profile)],
            pauses: [None, None],
            retry_at: [None, None],
            pulling: false,
            strategy: strategy.clone(),
            profile,
        }
    }

    #[inline]
    pub fn window(&mut self, way: Way) -> &mut Window {
        &mut self.windows[way as usize]
    }

    pub fn slice(&self, way: Way, tight: bool, through_regions: bool) -> usize {
        match (tight, through_regions) {
            (true, _) => self.windows[way as usize].slice(),
            (false, true) => self.profile.region_slice,
            (false, false) => self.profile.loose_slice,
        }
    }

    /// Starts, renews or ends the pause for a payload that has just moved `moved` bytes and has `left` to go.
    pub fn pause_for(&mut self, way: Way, peer: PeerId, class: Class, moved: usize, left: usize, now: Time) {
        let (profile, window) = (&self.profile, &self.windows[way as usize]);
        // On a network, what is let go now arrives a window later, and should not find the rail idle.
        let goes_on = left > if profile.cpu_bound { 0 } else { window.size(peer) };
        let bandwidth = window.bandwidth().filter(|_| !profile.cpu_bound).unwrap_or(profile.bandwidth);
        let step = left.min(profile.loose_slice.max(profile.region_slice));
        let until = now + profile.round_trip + (PAUSE_SLACK * 1e9 * step as f64 / bandwidth) as Time;
        let ways = if profile.cpu_bound { 0..2 } else { way as usize..way as usize + 1 };
        for slot in &mut self.pauses[ways] {
            let present = slot.as_ref().filter(|pause| now < pause.until);
            if present.is_none_or(|pause| pause.class.standing() <= class.standing()) {
                let moved = present.map_or(0.0, |pause| pause.moved) + moved as f64;
                *slot = goes_on.then_some(Pause { class, until, moved });
            }
        }
    }

    /// Whether a pause lets `job`, which its scheduler has picked, move `bytes` now. If so they are counted.
    pub fn passes_pause(&mut self, way: Way, job: &Job, bytes: usize, now: Time) -> bool {
        let Some(pause) = self.pauses[way as usize].as_mut().filter(|pause| now < pause.until) else { return true };
        let foremost = if way == Way::Out { self.senders.foremost() } else { self.receivers.foremost() };
        // If the scheduler holds something as high, it has done the sharing already.
        if bytes < SLICE_SIZED || foremost.is_none_or(|top| top.class.standing() >= pause.class.standing()) {
            return true;
        }
        let price = bytes as f64 / self.strategy.share(&job.class, &pause.class);
        if pause.moved < price {
            self.retry_at[way as usize] = Some(pause.until);
            return false;
        }
        pause.moved -= price;
        true
    }

    /// Asks the window, and notes when to ask again.
    pub fn admit(&mut self, way: Way, peer: PeerId, job: &Job, bytes: usize, now: Time) -> Admission {
        let admission = self.window(way).admit(peer, bytes, job.class.is_urgent(), now);
        if let Admission::Full(time) = admission {
            self.retry_at[way as usize] = Some(time);
        }
        admission
    }
}
