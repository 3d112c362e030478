//! One policy's queue: the highest rank first, with a floor that the lower ranks take in rotation.

use std::collections::BTreeMap;

use super::shares::Shares;
use crate::Job;

pub(super) struct Levels<T> {
    by_rank: BTreeMap<i64, Shares<T>>,
    /// The last level to empty, kept for its allocations.
    spare: Option<Shares<T>>,
    /// Bytes that the lower levels have earned by waiting.
    owed: f64,
    /// The lower level that the floor served last.
    cursor: i64,
}

impl<T: Copy> Levels<T> {
    pub fn new() -> Self {
        Levels { by_rank: BTreeMap::new(), spare: None, owed: 0.0, cursor: i64::MAX }
    }

    pub fn is_empty(&self) -> bool {
        self.by_rank.is_empty()
    }

    fn level_of(&mut self, job: &Job) -> &mut Shares<T> {
        self.by_rank.entry(job.class.rank).or_insert_with(|| self.spare.take().unwrap_or_else(Shares::new))
    }

    pub fn insert(&mut self, item: T, job: Job) {
        self.level_of(&job).insert(item, job);
    }

    pub fn remove(&mut self, job: &Job) {
        let level = self.level_of(job);
        level.remove(job);
        if level.is_empty() {
            self.spare = self.by_rank.remove(&job.class.rank);
            if self.by_rank.len() <= 1 {
                self.owed = 0.0;
            }
        }
    }

    pub fn replace(&mut self, item: T, old: &Job, new: Job) {
        if old.class.rank == new.class.rank {
            self.level_of(old).replace(item, old, new);
        } else {
            self.insert(item, new);
            self.remove(old);
        }
    }

    /// The next job of the top level, and that level's whole weight.
    pub fn top(&self) -> Option<(Job, u64)> {
        let (_, level) = self.by_rank.last_key_value()?;
        Some((level.first()?.1, level.total_weight()))
    }

    pub fn pick(&self) -> Option<(T, Job)> {
        let (&top, level) = self.by_rank.last_key_value()?;
        self.floor_due(top).or_else(|| level.first())
    }

    fn floor_due(&self, top: i64) -> Option<(T, Job)> {
        if self.owed <= 0.0 {
            return None;
        }
        let below = |rank| self.by_rank.range(..rank).next_back();
        let (_, level) = below(self.cursor.min(top)).or_else(|| below(top))?;
        level.first().filter(|(_, job)| self.owed >= f64::from(job.step))
    }

    pub fn charge(&mut self, job: &Job, bytes: usize, floor_per_byte: f64) {
        self.level_of(job).charge(job, bytes);
        if self.by_rank.len() == 1 {
            return;
        }
        if self.by_rank.last_key_value().is_some_and(|(&top, _)| top == job.class.rank) {
            self.owed += bytes as f64 * floor_per_byte;
        } else {
            self.owed = (self.owed - bytes as f64).max(0.0);
            self.cursor = job.class.rank;
        }
    }
}
