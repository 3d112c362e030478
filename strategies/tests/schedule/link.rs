//! A scheduler whose flows always have more to send.

use std::sync::Arc;

use stratos_strategies::{Job, Message, PolicyId, Scheduler, Strategy};

/// A flow whose messages are all alike, and each take one step.
#[derive(Clone, Copy, Debug)]
pub struct Flow {
    pub policy: PolicyId,
    pub priority: i32,
    pub weight: Option<u16>,
    pub len: u32,
}

impl Flow {
    pub fn under(policy: PolicyId) -> Flow {
        Flow { policy, priority: 0, weight: None, len: 1000 }
    }

    pub fn at(priority: i32) -> Flow {
        Flow { priority, ..Flow::under(PolicyId::PRIORITY) }
    }

    pub fn job(self, strategy: &Strategy, label: usize, order: u64) -> Job {
        let message = Message::new(label as u32, 0, self.len as usize, self.priority);
        let class = strategy.classify(self.policy, self.weight, &message);
        Job { class, account: label as u64, order, step: self.len }
    }
}

pub struct Link {
    strategy: Arc<Strategy>,
    pub scheduler: Scheduler<usize>,
    flows: usize,
    order: u64,
}

impl Link {
    /// Its flows are numbered from 0.
    pub fn new(strategy: Strategy, flows: &[Flow]) -> Link {
        let strategy = Arc::new(strategy);
        let mut link = Link { scheduler: Scheduler::new(strategy.clone()), strategy, flows: 0, order: 0 };
        flows.iter().for_each(|&flow| link.join(flow));
        link
    }

    pub fn join(&mut self, flow: Flow) {
        self.scheduler.insert(self.flows, flow.job(&self.strategy, self.flows, self.order));
        self.flows += 1;
        self.order += 1;
    }

    /// Sends one message, and gives its flow and its length.
    pub fn step(&mut self) -> (usize, u32) {
        let (flow, job) = self.scheduler.pick().unwrap();
        self.scheduler.charge(&job, job.step as usize);
        self.scheduler.update(flow, &mut Some(job), Some(Job { order: self.order, ..job }));
        self.order += 1;
        (flow, job.step)
    }

    /// The flows of the next messages.
    pub fn sequence(&mut self, steps: usize) -> Vec<usize> {
        (0..steps).map(|_| self.step().0).collect()
    }

    /// The bytes that each flow sends in the next steps.
    pub fn bytes(&mut self, steps: usize) -> Vec<f64> {
        let mut bytes = vec![0.0; self.flows];
        (0..steps).map(|_| self.step()).for_each(|(flow, len)| bytes[flow] += f64::from(len));
        bytes
    }

    /// Checks that in the long run the flows' bytes are within 2% of these proportions.
    #[track_caller]
    pub fn assert_shares(&mut self, parts: &[f64]) {
        let bytes = self.bytes(50_000);
        let scale = parts.iter().sum::<f64>() / bytes.iter().sum::<f64>();
        let got: Vec<_> = bytes.iter().map(|bytes| bytes * scale).collect();
        assert_eq!(got.len(), parts.len());
        assert!(got.iter().zip(parts).all(|(got, part)| (got - part).abs() <= 0.02 * part), "{got:?}, not {parts:?}");
    }
}

pub fn with_floor(floor: f64) -> Strategy {
    let mut strategy = Strategy::stratos();
    strategy.set_floor(floor);
    strategy
}
