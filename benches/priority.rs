//! The round trip of one flow's message, sent just after eight other flows have each sent one as long.
//!
//! `high` should stay near `alone`, while `aggregate` and `worst` wait for all the others.

mod common;

use std::time::{Duration, Instant};

use criterion::{BenchmarkId, Criterion};
use stratos::{Flow, Priority, Qos, Result, Strategy};

use crate::common::End;

const SIZES: [usize; 3] = [1 << 10, 64 << 10, 1 << 20];

struct Case {
    name: &'static str,
    strategy: Strategy,
    measured: Priority,
    others: &'static [Priority],
}

const CASES: [Case; 4] = [
    Case { name: "alone", strategy: Strategy::Stratos, measured: Priority::HIGH, others: &[] },
    Case { name: "high", strategy: Strategy::Stratos, measured: Priority::HIGH, others: &[Priority::LOW; 8] },
    Case { name: "worst", strategy: Strategy::Stratos, measured: Priority::LOW, others: &[Priority::HIGH; 8] },
    Case { name: "aggregate", strategy: Strategy::Aggregate, measured: Priority::HIGH, others: &[Priority::LOW; 8] },
];

/// The tag of the empty message that starts a round, once the receives are posted.
const READY: u64 = 1;

/// One end's flows, each with its buffer.
struct Side<'a> {
    end: &'a End,
    measured: (Flow, Vec<u8>),
    others: Vec<(Flow, Vec<u8>)>,
}

impl Side<'_> {
    fn new<'a>(end: &'a End, case: &Case, size: usize) -> Side<'a> {
        let open = |(label, &level)| (end.session.flow(label, Qos::priority(level)).unwrap(), vec![1; size]);
        Side { end, measured: open((0, &case.measured)), others: (1..).zip(case.others).map(open).collect() }
    }

    fn measure(&mut self) -> Result<Duration> {
        let (peer, (flow, buffer)) = (self.end.peer, &mut self.measured);
        flow.recv(peer, READY, &mut [0_u8; 0])?;
        self.end.session.scope(|scope| {
            for (other, buffer) in &self.others {
                scope.isend(other, peer, 0, buffer)?;
            }
            let start = Instant::now();
            flow.send(peer, 0, buffer)?;
            flow.recv(peer, 0, buffer)?;
            Ok(start.elapsed())
        })
    }

    fn answer(&mut self) -> Result<()> {
        let (peer, (flow, buffer)) = (self.end.peer, &mut self.measured);
        self.end.session.scope(|scope| {
            for (other, buffer) in &mut self.others {
                scope.irecv(other, peer, 0, buffer)?;
            }
            let receiving = scope.irecv(flow, peer, 0, buffer)?;
            flow.send(peer, READY, "")?;
            flow.send(peer, 0, receiving.wait()?.1)
        })
    }
}

fn priority(criterion: &mut Criterion) {
    for driver in common::DRIVERS {
        let mut group = criterion.benchmark_group(format!("priority/{driver}"));
        for case in &CASES {
            let ends = common::pair(driver, case.strategy);
            for size in SIZES {
                let [mut near, mut far] = ends.each_ref().map(|end| Side::new(end, case, size));
                group.bench_function(BenchmarkId::new(case.name, size), |bencher| {
                    bencher.iter_custom(|rounds| {
                        common::beside(
                            || (0..rounds).map(|_| near.measure().unwrap()).sum(),
                            || (0..rounds).for_each(|_| far.answer().unwrap()),
                        )
                    });
                });
            }
            common::close(ends);
        }
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    priority(&mut criterion);
}
