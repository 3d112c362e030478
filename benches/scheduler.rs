//! One decision of the scheduler, by the number of jobs that compete: a job is picked, charged, and replaced by the
//! next of its flow. The cost should grow no faster than the logarithm.

use std::sync::Arc;

use criterion::{BenchmarkId, Criterion};
use stratos_strategies::{Job, Message, PolicyId, Scheduler, Strategy};

const STEP: usize = 16 * 1024;

/// Gives the policy and the priority of the flow with some number.
type Flows = fn(usize) -> (PolicyId, i32);

fn scheduler(criterion: &mut Criterion) {
    let cases: [(&str, Strategy, Flows); 5] = [
        ("aggregate", Strategy::aggregate(), |_| (PolicyId::FIFO, 0)),
        ("fifo", Strategy::stratos(), |_| (PolicyId::FIFO, 0)),
        ("one_level", Strategy::stratos(), |_| (PolicyId::PRIORITY, 1)),
        ("distinct_levels", Strategy::stratos(), |flow| (PolicyId::PRIORITY, flow as i32)),
        ("four_policies", Strategy::stratos(), |flow| (PolicyId::new(flow % 4).unwrap(), 0)),
    ];
    let mut group = criterion.benchmark_group("scheduler");
    for (name, strategy, flows) in cases {
        let strategy = Arc::new(strategy);
        for jobs in [1, 8, 10_000] {
            let mut scheduler = Scheduler::new(strategy.clone());
            for flow in 0..jobs {
                let (policy, priority) = flows(flow);
                let class = strategy.classify(policy, None, &Message::new(flow as u32, 0, STEP, priority));
                scheduler.insert(flow, Job { class, account: flow as u64, order: flow as u64, step: STEP as u32 });
            }
            let mut order = jobs as u64;
            group.bench_function(BenchmarkId::new(name, jobs), |bencher| {
                bencher.iter(|| {
                    let (flow, job) = scheduler.pick().unwrap();
                    scheduler.charge(&job, STEP);
                    order += 1;
                    scheduler.update(flow, &mut Some(job), Some(Job { order, ..job }));
                });
            });
        }
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    scheduler(&mut criterion);
}
