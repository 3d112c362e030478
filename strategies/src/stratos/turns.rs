//! Turns between policies, counted in bytes, or one strict order.

use std::cmp::Reverse;

use super::levels::Levels;
use crate::{Job, Strategy};

pub(crate) struct Turns<T> {
    /// By policy id.
    policies: Vec<Turn<T>>,
    /// How many of them have work.
    active: usize,
}

struct Turn<T> {
    levels: Levels<T>,
    /// Virtual time: bytes served over weight. There is one for each urgency, so that an urgent message does not pay
    /// for a low slice that its policy sent just before.
    served: [f64; 3],
}

impl<T: Copy> Turns<T> {
    pub fn new() -> Self {
        Turns { policies: Vec::new(), active: 0 }
    }

    pub fn insert(&mut self, item: T, job: Job) {
        let index = job.class.policy.index();
        if index >= self.policies.len() {
            self.policies.resize_with(index + 1, || Turn { levels: Levels::new(), served: [0.0; 3] });
        }
        let levels = &mut self.policies[index].levels;
        self.active += usize::from(levels.is_empty());
        levels.insert(item, job);
    }

    pub fn remove(&mut self, job: &Job) {
        let levels = &mut self.policies[job.class.policy.index()].levels;
        levels.remove(job);
        if levels.is_empty() {
            self.active -= 1;
            if self.active <= 1 {
                self.policies.iter_mut().for_each(|turn| turn.served = [0.0; 3]);
            }
        }
    }

    pub fn replace(&mut self, item: T, old: &Job, new: Job) {
        if old.class.policy == new.class.policy {
            self.policies[old.class.policy.index()].levels.replace(item, old, new);
        } else {
            self.insert(item, new);
            self.remove(old);
        }
    }

    /// The policies that have work, each with the next job of its top level and that level's weight.
    fn tops(&self) -> impl Iterator<Item = (&Turn<T>, Job, u64)> {
        self.policies.iter().filter_map(|turn| turn.levels.top().map(|(job, weight)| (turn, job, weight)))
    }

    pub fn pick(&self, strategy: &Strategy) -> Option<(T, Job)> {
        if self.active == 1 {
            return self.policies.iter().find_map(|turn| turn.levels.pick());
        }
        let (turn, ..) = if strategy.is_strict() {
            self.tops().min_by_key(|(_, job, _)| (Reverse(job.class.urgency), strategy.place(job.class.policy)))?
        } else {
            // The turn that would finish its step first. Equal weights make this a round-robin in bytes.
            let finish = |(turn, job, _): &(&Turn<T>, Job, u64)| {
                turn.served[job.class.urgency as usize] + f64::from(job.step) / strategy.turn_weight(&job.class)
            };
            self.tops().min_by(|a, b| finish(a).total_cmp(&finish(b)).then(a.1.order.cmp(&b.1.order)))?
        };
        turn.levels.pick()
    }

    pub fn foremost(&self, strategy: &Strategy) -> Option<Job> {
        let (_, mut job, weight) =
            self.tops().max_by_key(|(_, job, _)| (job.class.standing(), Reverse(strategy.place(job.class.policy))))?;
        if job.class.weight != 0 {
            job.class.weight = weight.try_into().unwrap_or(u16::MAX);
        }
        Some(job)
    }

    pub fn charge(&mut self, job: &Job, bytes: usize, strategy: &Strategy) {
        let turn = &mut self.policies[job.class.policy.index()];
        if self.active == 1 {
            return turn.levels.charge(job, bytes, strategy.floor_per_byte());
        }
        // A step given to the floor comes out of the top level's turn.
        let (top, _) = turn.levels.top().expect("the charged job is queued");
        turn.served[top.class.urgency as usize] += bytes as f64 / strategy.turn_weight(&top.class);
        turn.levels.charge(job, bytes, strategy.floor_per_byte());

        // Virtual time is kept relative to the turn that is furthest behind, and idle turns earn nothing.
        let served = |(turn, job, _): (&Turn<T>, Job, u64)| turn.served[job.class.urgency as usize];
        let behind = self.tops().map(served).fold(f64::INFINITY, f64::min);
        for time in self.policies.iter_mut().flat_map(|turn| &mut turn.served) {
            *time = (*time - behind).max(0.0);
        }
    }
}
