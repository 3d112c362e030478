//! The flows that are open, and their QoS.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, IndexMut};

use rustc_hash::{FxHashMap, FxHashSet};
use slab::Slab;
use stratos_pioman::Grade;
use stratos_strategies::{Class, Message, PolicyId, RateCap, SMALL_MESSAGE, Standing, Strategy, Urgency};

use super::ceiling::{Ceiling, Top};
use super::link::Links;
use super::rail::{RailName, Way};
use super::wire::Terms;
use super::{InboundId, OutboundId, PeerId, Time};
use crate::setup::Communicator;
use crate::{Copying, Error, Qos, Reactivity, Result};

/// A flow's index, which holds while a handle or a request uses it.
pub(crate) type FlowId = u32;

/// The most labels that a session may ever use. Each costs a stream at every peer that it is used with.
pub(super) const MAX_LABELS: usize = 1 << 20;

/// A [`Qos`] that has been checked against the strategy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Settings {
    policy: PolicyId,
    priority: i32,
    weight: Option<u16>,
    rate_cap: Option<u64>,
    copying: Copying,
    grade: Grade,
    rail: Option<RailName>,
}

impl Settings {
    const NONE: Settings = Settings {
        policy: PolicyId::FIFO,
        priority: 0,
        weight: None,
        rate_cap: None,
        copying: Copying::Auto,
        grade: Grade::Normal,
        rail: None,
    };

    pub fn new(qos: &Qos, strategy: &Strategy, rails: &[String]) -> Result<Settings> {
        let policy = find_policy(strategy, &qos.policy)?;
        if qos.weight == Some(0) || qos.rate_cap == Some(0) {
            return Err(Error::invalid("a flow's weight and its rate cap must be above 0"));
        }
        let &Qos { priority, weight, rate_cap, copying, .. } = qos;
        let grade = match qos.reactivity {
            Reactivity::Low => Grade::Low,
            Reactivity::Normal => Grade::Normal,
            Reactivity::High => Grade::High,
        };
        let rail = qos.rail.as_deref().map(|name| find_rail(rails, name)).transpose()?;
        let settings = Settings { policy, priority: priority.0, weight, rate_cap, copying, grade, rail };
        Ok(if strategy.has_qos() { settings } else { Settings { copying, grade, rail, ..Settings::NONE } })
    }
}

/// Fails if a session with this strategy and these rails would refuse the QoS.
pub(crate) fn check_qos(qos: &Qos, strategy: &Strategy, rails: &[String]) -> Result<()> {
    Settings::new(qos, strategy, rails).map(drop)
}

pub(crate) fn find_policy(strategy: &Strategy, name: &str) -> Result<PolicyId> {
    strategy.find_policy(name).ok_or_else(|| {
        let known = strategy.policy_names().collect::<Vec<_>>().join(", ");
        Error::invalid(format!("unknown policy {name:?}; the known ones are {known}"))
    })
}

/// Two cards' names may differ only in case, so an exact match comes first.
fn find_rail(rails: &[String], name: &str) -> Result<RailName> {
    let exact = rails.iter().position(|rail| rail == name);
    let found = exact.or_else(|| rails.iter().position(|rail| rail.eq_ignore_ascii_case(name)));
    let found = found.map(|index| index as RailName);
    found.ok_or_else(|| Error::invalid(format!("unknown rail {name:?}; this session's are {}", rails.join(", "))))
}

/// A job that a rate cap holds back.
#[derive(Clone, Copy)]
pub(super) enum Paced {
    Envelopes(PeerId, u32),
    Outbound(OutboundId),
    Inbound(InboundId),
}

/// A flow's rate cap in one direction.
pub(super) struct Pacer {
    pub cap: RateCap,
    /// In the order in which they are let go.
    pub waiting: BTreeMap<(Reverse<Standing>, u64), Paced>,
}

/// What the program has said of a flow. The settings file may override it.
#[derive(Default)]
pub(super) struct Asked {
    pub qos: Qos,
    pub communicator: Option<Communicator>,
}

pub(super) struct FlowState {
    pub label: u32,
    /// Handles and unfinished requests. The flow closes with the last.
    pub users: usize,
    pub asked: Box<Asked>,
    settings: Settings,
    /// The classes of a small and of a large message, if messages can skip both the policy and the pacer.
    pub shortcut: Option<[Class; 2]>,
    /// By [`Way`].
    pub pacers: [Option<Box<Pacer>>; 2],
    /// The highest priority that a message has had of its own.
    peak: Option<i32>,
    /// The highest that its messages can stand, if it has a QoS.
    reach: Option<Standing>,
}

impl FlowState {
    fn new(label: u32, users: usize) -> FlowState {
        let (settings, shortcut) = (Settings::NONE, Some([Class::PLAIN; 2]));
        FlowState {
            label,
            users,
            asked: Box::default(),
            settings,
            shortcut,
            pacers: [None, None],
            peak: None,
            reach: None,
        }
    }

    /// Whether the flow has asked anything of the scheduler.
    pub fn has_qos(&self) -> bool {
        Settings { priority: 0, copying: Copying::Auto, grade: Grade::Normal, rail: None, ..self.settings }
            != Settings::NONE
    }

    #[inline]
    pub fn copying(&self) -> Copying {
        self.settings.copying
    }

    #[inline]
    pub fn grade(&self) -> Grade {
        self.settings.grade
    }

    /// The rail that it is pinned to.
    #[inline]
    pub fn rail(&self) -> Option<RailName> {
        self.settings.rail
    }

    /// The highest that its messages can stand.
    pub fn standing(&self) -> Standing {
        self.reach.unwrap_or(Class::PLAIN.standing())
    }

    /// The class of a message that may have a priority of its own.
    #[inline]
    pub fn class(&self, strategy: &Strategy, tag: u64, len: usize, own: Option<i32>) -> Class {
        match self.shortcut {
            Some(classes) if own.is_none() || !strategy.has_qos() => classes[usize::from(len > SMALL_MESSAGE)],
            _ => self.classify(strategy, tag, len, own),
        }
    }

    fn classify(&self, strategy: &Strategy, tag: u64, len: usize, own: Option<i32>) -> Class {
        let Settings { policy, priority, weight, .. } = self.settings;
        let policy = if own.is_some() && !policy.is_custom() { PolicyId::PRIORITY } else { policy };
        strategy.classify(policy, weight, &Message::new(self.label, tag, len, own.unwrap_or(priority)))
    }

    /// This end's terms for a rendezvous of that class, with a peer that has those links.
    pub fn terms(&self, class: Class, priority: Option<i32>, segmented: bool, links: &Links) -> Terms {
        let Settings { copying, rate_cap, rail, .. } = self.settings;
        Terms { class, priority, copying, capped: rate_cap.is_some(), segmented, pin: links.pinned(rail) }
    }

    /// Charges `bytes` to the cap, if there is one.
    pub fn pace(&mut self, way: Way, bytes: usize, now: Time) {
        if let Some(pacer) = &mut self.pacers[way as usize] {
            pacer.cap.charge(bytes, now);
        }
    }

    fn find_reach(&self) -> Option<Standing> {
        let of_priority = |priority: i32| {
            let urgency = [Urgency::Low, Urgency::Normal, Urgency::Urgent][(priority.signum() + 1) as usize];
            Standing { urgency, priority }
        };
        let own = match self.settings.policy {
            _ if !self.has_qos() && self.peak.is_none() => return None,
            PolicyId::PRIORITY => of_priority(self.settings.priority),
            PolicyId::FIFO | PolicyId::RATE => Class::PLAIN.standing(),
            // LATENCY is there to be quick beside anything, and what a user's policy will do is unknown.
            _ => Standing::TOP,
        };
        Some(self.peak.map_or(own, |peak| own.max(of_priority(peak))))
    }

    fn can_be_sole(&self) -> bool {
        let Settings { policy, priority, rate_cap, .. } = self.settings;
        policy == PolicyId::PRIORITY && priority > 0 && rate_cap.is_none() && self.peak.is_none()
    }
}

#[derive(Default)]
pub(super) struct Flows {
    table: Slab<FlowState>,
    by_label: FxHashMap<u32, FlowId>,
    /// Every label that has been opened.
    used: FxHashSet<u32>,
    hidden: Option<FlowId>,
    by_reach: BTreeSet<(Standing, FlowId)>,
    ceiling: Ceiling,
    /// The pacers that hold jobs back.
    pub pacing: Vec<(FlowId, Way)>,
}

impl Flows {
    #[inline]
    pub fn ceiling(&self) -> Ceiling {
        self.ceiling
    }

    /// Adds a user to the flow of this label, which opens with no QoS if it has none yet.
    pub fn acquire(&mut self, label: u32) -> Result<FlowId> {
        if self.used.len() == MAX_LABELS && !self.used.contains(&label) {
            let problem =
                format!("a session can use {MAX_LABELS} labels, and flow {label} is one more: use old ones again");
            return Err(Error::limit(problem));
        }
        self.used.insert(label);
        let id = *self.by_label.entry(label).or_insert_with(|| self.table.insert(FlowState::new(label, 0)) as FlowId);
        self[id].users += 1;
        Ok(id)
    }

    /// A flow that no label finds and that never closes, for requests that carry no message.
    pub fn hidden(&mut self) -> FlowId {
        *self.hidden.get_or_insert_with(|| self.table.insert(FlowState::new(0, 1)) as FlowId)
    }

    /// Gives a flow new settings, and says whether they differ. The old pacers' jobs are added to `freed`.
    pub fn set(&mut self, id: FlowId, new: Settings, strategy: &Strategy, now: Time, freed: &mut Vec<Paced>) -> bool {
        let old = std::mem::replace(&mut self[id].settings, new);
        if old.rate_cap != new.rate_cap {
            self.drop_pacers(id, freed);
            let pacer = |rate| Box::new(Pacer { cap: RateCap::new(rate, now), waiting: BTreeMap::new() });
            self[id].pacers = [new.rate_cap.map(pacer), new.rate_cap.map(pacer)];
        }
        let flow = &mut self[id];
        flow.shortcut = (!new.policy.is_custom() && new.rate_cap.is_none())
            .then(|| [0, SMALL_MESSAGE + 1].map(|len| flow.classify(strategy, 0, len, None)));
        self.update_reach(id, self[id].find_reach());
        old != new
    }

    /// Notes that a message has a priority of its own, which can raise the ceiling.
    pub fn note_priority(&mut self, id: FlowId, priority: i32) {
        if self[id].peak < Some(priority) {
            self[id].peak = Some(priority);
            self.update_reach(id, self[id].find_reach());
        }
    }

    /// Closes a flow that has no users. Its pacers' jobs are added to `freed`.
    pub fn remove(&mut self, id: FlowId, freed: &mut Vec<Paced>) {
        self.drop_pacers(id, freed);
        self.update_reach(id, None);
        self.by_label.remove(&self.table.remove(id as usize).label);
    }

    fn drop_pacers(&mut self, id: FlowId, freed: &mut Vec<Paced>) {
        for pacer in std::mem::take(&mut self[id].pacers).into_iter().flatten() {
            freed.extend(pacer.waiting.into_values());
            self.pacing.retain(|&(flow, _)| flow != id);
        }
    }

    fn update_reach(&mut self, id: FlowId, reach: Option<Standing>) {
        if let Some(old) = std::mem::replace(&mut self[id].reach, reach) {
            self.by_reach.remove(&(old, id));
        }
        self.by_reach.extend(reach.map(|reach| (reach, id)));
        let mut highest = self.by_reach.iter().rev();
        self.ceiling = Ceiling(highest.next().map(|&(standing, top)| {
            let alone = highest.next().is_none_or(|&(second, _)| second < standing);
            Top { standing, sole: (alone && self[top].can_be_sole()).then_some(self[top].label) }
        }));
    }

    /// Whether the flow's cap holds back a job now. If so the job waits with the pacer.
    pub fn hold_back(&mut self, id: FlowId, way: Way, job: &stratos_strategies::Job, what: Paced, now: Time) -> bool {
        let pacer = self.table[id as usize].pacers[way as usize].as_mut();
        let Some(pacer) = pacer.filter(|pacer| pacer.cap.ready_at() > now) else { return false };
        if pacer.waiting.is_empty() {
            self.pacing.push((id, way));
        }
        pacer.waiting.insert((Reverse(job.class.standing()), job.order), what);
        true
    }

    /// Lets go the first job of each pacer whose time has come.
    pub fn release_due(&mut self, now: Time, freed: &mut Vec<Paced>) {
        self.pacing.retain(|&(id, way)| {
            let pacer = self.table[id as usize].pacers[way as usize].as_mut().expect("a pacing flow has a pacer");
            if pacer.cap.ready_at() <= now {
                freed.extend(pacer.waiting.pop_first().map(|(_, job)| job));
            }
            !pacer.waiting.is_empty()
        });
    }

    /// When the next pacer is due.
    pub fn next_due(&self) -> Option<Time> {
        self.pacing.iter().filter_map(|&(id, way)| Some(self[id].pacers[way as usize].as_ref()?.cap.ready_at())).min()
    }
}

impl Index<FlowId> for Flows {
    type Output = FlowState;

    #[inline]
    fn index(&self, id: FlowId) -> &FlowState {
        &self.table[id as usize]
    }
}

impl IndexMut<FlowId> for Flows {
    #[inline]
    fn index_mut(&mut self, id: FlowId) -> &mut FlowState {
        &mut self.table[id as usize]
    }
}

#[cfg(test)]
mod tests {
    #[test]
    #[ntest::timeout(10_000)]
    fn a_rail_is_found_in_any_case_and_by_its_exact_name_first() {
        let find = |name| super::find_rail(&["ib0", "IB0", "enP1s0"].map(String::from), name).ok();
        assert_eq!(["ib0", "IB0", "ENP1S0", "ib", ""].map(find), [Some(0), Some(1), Some(2), None, None]);
    }
}
