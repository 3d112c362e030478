//! The shared-memory ring, through the `shm` driver's lanes and with no protocol above them.

use std::time::Instant;
use std::{hint, thread};

use criterion::{BenchmarkId, Criterion, Throughput};
use stratos_drivers::shm::Shm;
use stratos_drivers::{Driver, Effort, Events, Lane, Link, LinkEvent};

const LANE: usize = Lane::Main as usize;

/// One end of a link, with a buffer of the size of its frames.
struct End {
    link: Box<Link>,
    buffer: Vec<u8>,
    _driver: Shm,
}

fn pair(size: usize) -> [End; 2] {
    let mut ends = [(); 2].map(|()| (Shm::new().unwrap(), Events::default()));
    let route = ends[0].0.routes(&ends[1].0.address()).remove(0);
    ends[0].0.dial(&route).unwrap();
    while ends.iter().any(|(_, events)| events.links.is_empty()) {
        for (driver, events) in &mut ends {
            driver.poll(Effort::All, events);
            events.links.retain(|event| !matches!(event, LinkEvent::Accepted(_)));
            assert!(!matches!(events.links[..], [LinkEvent::Failed(..)]), "the link did not open");
        }
    }
    ends.map(|(driver, mut events)| {
        let LinkEvent::Opened(_, link) = events.links.remove(0) else { unreachable!() };
        End { link, buffer: vec![1; size], _driver: driver }
    })
}

impl End {
    fn write(&mut self) {
        let sender = &mut self.link.senders[LANE];
        while sender.reserve(self.buffer.len(), 0).map(|mut head| head.put_bytes(&self.buffer)).is_none() {
            hint::spin_loop();
        }
        assert!(sender.commit(&[]).unwrap());
    }

    fn read(&mut self) {
        let receiver = &mut self.link.receivers[LANE];
        while receiver.head().unwrap().map(|mut frame| frame.head.copy_to(&mut self.buffer)).is_none() {
            hint::spin_loop();
        }
    }
}

/// Times `near` while another thread does as many of `far`.
fn two_threads(criterion: &mut Criterion, name: &str, near: impl Fn(&mut End), far: impl Fn(&mut End) + Sync) {
    let mut group = criterion.benchmark_group(name);
    for size in [8, 1 << 10, 16 << 10] {
        let [mut here, mut there] = pair(size);
        group.throughput(Throughput::Bytes(size as u64));
        group.bench_function(BenchmarkId::from_parameter(size), |bencher| {
            bencher.iter_custom(|rounds| {
                thread::scope(|threads| {
                    threads.spawn(|| (0..rounds).for_each(|_| far(&mut there)));
                    let start = Instant::now();
                    (0..rounds).for_each(|_| near(&mut here));
                    start.elapsed()
                })
            });
        });
    }
}

fn ring(criterion: &mut Criterion) {
    // No cache line changes hands, so this is the cost of the instructions.
    let [mut writer, mut reader] = pair(8);
    criterion.bench_function("ring/one_thread/8", |bencher| bencher.iter(|| (writer.write(), reader.read())));

    two_threads(criterion, "ring/stream", End::read, End::write);
    let ask = |end: &mut End| {
        end.write();
        end.read();
    };
    two_threads(criterion, "ring/round_trip", ask, |end| {
        end.read();
        end.write();
    });
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    ring(&mut criterion);
}
