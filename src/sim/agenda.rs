//! Which ranks may have something to do, and when, so that the others cost nothing.

use std::collections::BTreeSet;

use crate::protocol::Time;

pub(super) struct Agenda {
    due: BTreeSet<usize>,
    timers: BTreeSet<(Time, usize)>,
    /// By rank. One that is paused is in neither set.
    timer_of: Vec<Option<Time>>,
    paused: Vec<bool>,
}

impl Agenda {
    pub fn new(ranks: usize) -> Agenda {
        Agenda {
            due: BTreeSet::new(),
            timers: BTreeSet::new(),
            timer_of: vec![None; ranks],
            paused: vec![false; ranks],
        }
    }

    pub fn add(&mut self, rank: usize) {
        if !self.paused[rank] {
            self.due.insert(rank);
        }
    }

    /// Takes out the lowest rank that is due, from `first` up.
    pub fn take(&mut self, first: usize) -> Option<usize> {
        let rank = *self.due.range(first..).next()?;
        self.due.take(&rank)
    }

    pub fn has_due(&self) -> bool {
        !self.due.is_empty()
    }

    pub fn set_paused(&mut self, rank: usize, paused: bool) {
        self.paused[rank] = paused;
        self.due.remove(&rank);
        self.set_timer(rank, None);
        self.add(rank);
    }

    pub fn set_timer(&mut self, rank: usize, time: Option<Time>) {
        let time = time.filter(|_| !self.paused[rank]);
        if let Some(old) = std::mem::replace(&mut self.timer_of[rank], time) {
            self.timers.remove(&(old, rank));
        }
        self.timers.extend(time.map(|time| (time, rank)));
    }

    pub fn next_timer(&self) -> Option<Time> {
        self.timers.first().map(|&(time, _)| time)
    }

    /// Makes due the ranks whose timers have run out.
    pub fn expire(&mut self, now: Time) {
        while let Some(&(_, rank)) = self.timers.first().filter(|&&(time, _)| time <= now) {
            self.set_timer(rank, None);
            self.add(rank);
        }
    }
}
