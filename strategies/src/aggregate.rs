//! The `aggregate` strategy: one queue, in order of arrival.

use std::collections::BTreeMap;

use crate::Job;

pub(crate) struct Aggregate<T>(BTreeMap<u64, (T, Job)>);

impl<T: Copy> Aggregate<T> {
    pub fn new() -> Self {
        Aggregate(BTreeMap::new())
    }

    pub fn insert(&mut self, item: T, job: Job) {
        self.0.insert(job.order, (item, job));
    }

    pub fn remove(&mut self, job: &Job) {
        self.0.remove(&job.order);
    }

    pub fn first(&self) -> Option<(T, Job)> {
        self.0.first_key_value().map(|(_, entry)| *entry)
    }
}
