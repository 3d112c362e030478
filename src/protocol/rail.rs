//! What the links that share a card, or the CPU, have in common.

use std::sync::Arc;

use stratos_drivers::Profile;
use stratos_strategies::{Class, Job, Scheduler, Standing, Strategy};

use super::link::Via;
use super::window::{Admission, Margin, Window};
use super::{InboundId, PeerId, SLICE_SIZED, Time};

/// A pause lasts while its payload gets one part in this many of the rail. Below that, the rail has room for others.
const PAUSE_SLACK: f64 = 2.0;

/// A pause counts on at least one part in this many of the profile's bandwidth, since what was measured may be only a
/// peer's lateness. Trades the pauses of a very slow rail against how long a silent peer can hold up the others.
const SLOWEST: f64 = 100.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Way {
    Out = 0,
    In = 1,
}

/// An index into the core's names of rails.
pub(crate) type RailName = u16;

pub(crate) struct Rail {
    pub profile: Profile,
    pub name: RailName,
    /// The links that have work for their main lanes, each standing for its foremost job.
    pub senders: Scheduler<Via>,
    /// The matched messages that have bytes still to be granted or pulled.
    pub receivers: Scheduler<InboundId>,
    /// By [`Way`].
    pub windows: [Window; 2],
    pauses: [Option<Pause>; 2],
    /// By [`Way`]: when to try again the job that could not go.
    pub retry_at: [Option<Time>; 2],
    /// A pull has been handed to the driver, and has not started yet.
    pub pulling: bool,
    /// The top of the highest ceiling that a peer on this rail has announced.
    pub highest: Option<Standing>,
    strategy: Arc<Strategy>,
}

/// Holds back lower traffic for the sake of a payload that it does not meet in a scheduler: one that is granted whole,
/// that waits for its grant, or that goes the other way on a rail whose two directions share the CPU.
struct Pause {
    favoured: Favoured,
    until: Time,
    /// Bytes that the payload has moved, and that lower traffic has not yet had its share of.
    moved: f64,
}

/// The traffic that a pause is for.
#[derive(Clone, Copy)]
pub(crate) struct Favoured {
    pub peer: PeerId,
    pub class: Class,
    pub tight: bool,
}

impl Rail {
    pub fn new(profile: Profile, name: RailName, strategy: &Arc<Strategy>) -> Rail {
        Rail {
            senders: Scheduler::new(strategy.clone()),
            receivers: Scheduler::new(strategy.clone()),
            windows: [Window::new(&profile), Window::new(&profile)],
            pauses: [None, None],
            retry_at: [None, None],
            pulling: false,
            highest: None,
            strategy: strategy.clone(),
            profile,
            name,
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
    pub fn pause_for(&mut self, way: Way, payload: Favoured, moved: usize, left: usize, now: Time) {
        // On a network, what is let go now arrives a window later, and should not find the rail idle.
        let goes_on = left > if self.profile.cpu_bound { 0 } else { self.windows[way as usize].size(payload.peer) };
        let until = goes_on.then(|| now + self.time_to_move(way, left.min(self.longest_slice())));
        self.set_pause(way, payload, moved, now, |_| until);
    }

    /// Starts or renews a pause for the sake of an express lane that has sent `moved` bytes and has more.
    pub fn pause_for_backlog(&mut self, peer: PeerId, class: Class, moved: usize, now: Time) {
        let until = now + self.time_to_move(Way::Out, self.longest_slice());
        self.set_pause(Way::Out, Favoured { peer, class, tight: false }, moved, now, |old| old.max(Some(until)));
    }

    fn set_pause(
        &mut self,
        way: Way,
        favoured: Favoured,
        moved: usize,
        now: Time,
        until: impl Fn(Option<Time>) -> Option<Time>,
    ) {
        let ways = if self.profile.cpu_bound { 0..2 } else { way as usize..way as usize + 1 };
        for slot in &mut self.pauses[ways] {
            let present = slot.as_ref().filter(|pause| now < pause.until);
            if present.is_none_or(|pause| pause.favoured.class.standing() <= favoured.class.standing()) {
                let moved = present.map_or(0.0, |pause| pause.moved) + moved as f64;
                *slot = until(present.map(|pause| pause.until)).map(|until| Pause { favoured, until, moved });
            }
        }
    }

    fn longest_slice(&self) -> usize {
        self.profile.loose_slice.max(self.profile.region_slice)
    }

    /// The longest that `bytes` take if they are getting a fair part of the rail.
    fn time_to_move(&self, way: Way, bytes: usize) -> Time {
        let measured = self.windows[way as usize].bandwidth().filter(|_| !self.profile.cpu_bound);
        let bandwidth = measured.map_or(self.profile.bandwidth, |rate| rate.max(self.profile.bandwidth / SLOWEST));
        self.profile.round_trip + (PAUSE_SLACK * 1e9 * bytes as f64 / bandwidth) as Time
    }

    /// Whether `job`, which its scheduler has picked, may move `bytes` now. If not, notes when to ask again.
    ///
    /// `in_window` is what would then count against the window, besides what does already, and with which peer.
    pub fn admit(
        &mut self,
        way: Way,
        job: &Job,
        bytes: usize,
        in_window: Option<(PeerId, usize)>,
        now: Time,
    ) -> Admission {
        let (mut margin, mut left) = (if job.class.is_urgent() { Margin::Urgent } else { Margin::None }, None);
        let pause = self.pauses[way as usize].as_ref().filter(|pause| now < pause.until);
        if let Some(pause) = pause.filter(|pause| job.class.standing() < pause.favoured.class.standing()) {
            let price = bytes as f64 / self.strategy.share(&job.class, &pause.favoured.class);
            let foremost = if way == Way::Out { self.senders.foremost() } else { self.receivers.foremost() };
            // If the scheduler holds something as high, it has done the sharing already.
            let has_turn = foremost.is_some_and(|top| top.class.standing() >= pause.favoured.class.standing());
            if pause.moved >= price {
                margin = if pause.favoured.tight { Margin::Owed } else { Margin::Any };
            } else if bytes >= SLICE_SIZED && !has_turn {
                self.retry_at[way as usize] = Some(pause.until);
                return Admission::Full(pause.until);
            }
            // A share that was not asked for in time is lost, or it would come as one burst.
            left = Some((pause.moved - price).clamp(0.0, self.longest_slice() as f64));
        }
        let admission = in_window.map(|(peer, bytes)| self.window(way).admit(peer, bytes, margin, now));
        match (admission.unwrap_or(Admission::Open), &mut self.pauses[way as usize], left) {
            (Admission::Open, Some(pause), Some(left)) => pause.moved = left,
            (Admission::Full(time), ..) => self.retry_at[way as usize] = Some(time),
            _ => {}
        }
        admission.unwrap_or(Admission::Open)
    }
}
