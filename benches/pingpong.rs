//! Half a round trip between two threads, by driver, strategy and size. FIFO should cost no more than `aggregate`.

mod common;

use std::time::Instant;

use criterion::{BenchmarkId, Criterion, Throughput};
use stratos::{Qos, Strategy};

const SIZES: [usize; 5] = [8, 1 << 10, 8 << 10, 64 << 10, 1 << 20];

fn pingpong(criterion: &mut Criterion) {
    for driver in common::DRIVERS {
        let mut group = criterion.benchmark_group(format!("pingpong/{driver}"));
        for (name, strategy) in [("stratos", Strategy::Stratos), ("aggregate", Strategy::Aggregate)] {
            let ends = common::pair(driver, strategy);
            let [(near, to_far), (far, to_near)] =
                ends.each_ref().map(|end| (end.session.flow(0, Qos::fifo()).unwrap(), end.peer));
            for size in SIZES {
                let (ping, mut pong, mut echo) = (vec![1_u8; size], vec![0_u8; size], vec![0_u8; size]);
                group.throughput(Throughput::Bytes(size as u64));
                group.bench_function(BenchmarkId::new(name, size), |bencher| {
                    // The clock is read around all the rounds: it costs a good part of the shortest.
                    bencher.iter_custom(|rounds| {
                        let measure = || {
                            let start = Instant::now();
                            for _ in 0..rounds {
                                near.send(to_far, 0, &ping).unwrap();
                                near.recv(to_far, 0, &mut pong).unwrap();
                            }
                            start.elapsed() / 2
                        };
                        common::beside(measure, || {
                            for _ in 0..rounds {
                                far.recv(to_near, 0, &mut echo).unwrap();
                                far.send(to_near, 0, &echo).unwrap();
                            }
                        })
                    });
                    assert!(pong == ping);
                });
            }
            common::close(ends);
        }
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    pingpong(&mut criterion);
}
