//! The flows of one level, which share bytes by weight.
//!
//! Each flow has a virtual time, which advances by its bytes over its weight. The flow that is furthest behind goes
//! next. One that joins starts at the level's own virtual time, so idleness earns nothing.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use crate::Job;

/// The account of all the flows that have no weight of their own.
const COMMON: u64 = u64::MAX;

/// Virtual time has this many fractional bits, so that one byte counts at any weight.
const FRACTION: u32 = 32;

pub(super) struct Shares<T> {
    /// By account, then order of arrival.
    jobs: BTreeMap<(u64, u64), (T, Job)>,
    accounts: FxHashMap<u64, Account>,
    line: BTreeSet<Place>,
    clock: u128,
    total_weight: u64,
}

struct Account {
    place: Place,
    weight: u64,
    jobs: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    time: u128,
    joined: u64,
    account: u64,
}

fn account_of(job: &Job) -> u64 {
    if job.class.weight == 0 { COMMON } else { job.account }
}

impl<T: Copy> Shares<T> {
    pub fn new() -> Self {
        Shares {
            jobs: BTreeMap::new(),
            accounts: FxHashMap::default(),
            line: BTreeSet::new(),
            clock: 0,
            total_weight: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    pub fn total_weight(&self) -> u64 {
        self.total_weight
    }

    pub fn insert(&mut self, item: T, job: Job) {
        self.join(&job);
        self.jobs.insert((account_of(&job), job.order), (item, job));
    }

    pub fn remove(&mut self, job: &Job) {
        self.jobs.remove(&(account_of(job), job.order));
        self.leave(job);
    }

    /// Joins before it leaves, so that an account with one job lives on.
    pub fn replace(&mut self, item: T, old: &Job, new: Job) {
        self.jobs.remove(&(account_of(old), old.order));
        self.insert(item, new);
        self.leave(old);
    }

    fn join(&mut self, job: &Job) {
        let id = account_of(job);
        let account = self.accounts.entry(id).or_insert_with(|| {
            let place = Place { time: self.clock, joined: job.order, account: id };
            self.line.insert(place);
            Account { place, weight: 0, jobs: 0 }
        });
        let weight = u64::from(job.class.weight.max(1));
        self.total_weight = self.total_weight - account.weight + weight;
        account.weight = weight;
        account.jobs += 1;
    }

    fn leave(&mut self, job: &Job) {
        let id = account_of(job);
        let account = self.accounts.get_mut(&id).expect("a queued job has an account");
        account.jobs -= 1;
        if account.jobs == 0 {
            self.line.remove(&account.place);
            self.total_weight -= account.weight;
            self.accounts.remove(&id);
        }
    }

    pub fn first(&self) -> Option<(T, Job)> {
        let account = self.line.first()?.account;
        self.jobs.range((account, 0)..).next().map(|(_, entry)| *entry)
    }

    pub fn charge(&mut self, job: &Job, bytes: usize) {
        if self.accounts.len() == 1 {
            return;
        }
        let account = self.accounts.get_mut(&account_of(job)).expect("a queued job has an account");
        let cost = (bytes as u128) << FRACTION;
        self.line.remove(&account.place);
        account.place.time += cost / u128::from(account.weight);
        self.line.insert(account.place);
        self.clock += cost / u128::from(self.total_weight);
    }
}
