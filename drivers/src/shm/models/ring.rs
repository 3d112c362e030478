//! Loom models of a ring of eight lines. An ordering that is too weak shows as a race on a line's bytes.

use loom::thread::{self, yield_now};
use ntest::timeout;

use super::*;
use crate::shm::sync::{explore, note_read, track};

const SIZE: usize = 8 * LINE;

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    /// One line, by `inject` and `peek`.
    Short,
    /// A line of head and a line of payload, by `reserve` and `advance`.
    Long,
}
use Shape::{Long, Short};

/// Each record's bytes are its own, so that writing them is a change.
fn head(n: usize) -> ShortHead {
    [n as u8 + 1; size_of::<ShortHead>()]
}

/// It starts with what would pass for a header in the second lap.
fn payload(n: usize) -> [u8; LINE] {
    let mut payload = [!(n as u8); LINE];
    payload[..WORD].copy_from_slice(&Header::new(2, n + 1, 0).0.to_ne_bytes());
    payload
}

fn try_push(producer: &mut Producer, n: usize, shape: Shape) -> bool {
    let head = head(n);
    if shape == Short {
        return producer.inject(&head, head.len()).is_ok();
    }
    let Ok(mut writer) = producer.reserve(head.len(), LINE) else { return false };
    writer.put_bytes(&head);
    assert_eq!(producer.commit(&payload(n)), Ok(()));
    true
}

fn try_pop(consumer: &mut Consumer, n: usize, shape: Shape) -> bool {
    let assert_head = |mut reader: Reader<'_>| {
        let mut found = vec![0; reader.len()];
        reader.copy_to(&mut found);
        assert_eq!(found, head(n));
    };
    let note_line = |consumer: &Consumer, back| note_read(consumer.ring.record(consumer.position - back * LINE as u64));
    if shape == Short {
        let Some(reader) = consumer.peek() else { return false };
        assert_head(reader);
        consumer.skip();
    } else {
        let Some(record) = consumer.advance().unwrap() else { return false };
        assert_head(consumer.frame(record).head);
        note_line(consumer, 2);
        // It must hold on to the room, since the payload is still to be read.
        consumer.release();
        let mut found = [0; LINE];
        assert_eq!(consumer.read_payload(&mut found).unwrap(), LINE);
        assert_eq!(found, payload(n));
    }
    note_line(consumer, 1);
    consumer.release();
    true
}

fn tracked_ring() -> (Producer, Consumer) {
    let ring = Ring::new(&Arc::new(Mapping::create(Ring::footprint(SIZE)).unwrap().0), 0, SIZE);
    // SAFETY: the consumer keeps the mapping to the end.
    unsafe { track(ring.record(0), SIZE) };
    (Producer::new(ring.clone()), Consumer::new(ring))
}

/// One thread writes the records `before` and reads the first `read` of them. Then two race over the rest and `racing`.
///
/// The consumer stops after `until` records, and the others are read once the producer has ended.
fn race(before: &'static [Shape], read: usize, racing: &'static [Shape], until: usize) {
    explore(move || {
        let (mut producer, mut consumer) = tracked_ring();
        let records = Vec::from_iter(before.iter().chain(racing).copied().enumerate());
        let (early, late) = (&records[..before.len()], records[before.len()..].to_vec());
        early.iter().for_each(|&(n, shape)| assert!(try_push(&mut producer, n, shape)));
        let mut pop = |records: &[(usize, Shape)]| {
            for &(n, shape) in records {
                while !try_pop(&mut consumer, n, shape) {
                    yield_now();
                }
            }
        };
        pop(&records[..read]);
        let writer = thread::spawn(move || {
            for (n, shape) in late {
                while !try_push(&mut producer, n, shape) {
                    yield_now();
                }
            }
        });
        pop(&records[read..until]);
        writer.join().unwrap();
        pop(&records[until..]);
        assert!(consumer.advance().unwrap().is_none());
    });
}

#[test]
#[timeout(300_000)]
fn a_committed_record_is_read_whole() {
    race(&[], 0, &[Long, Long], 2);
}

#[test]
#[timeout(300_000)]
fn a_payload_that_is_longer_than_the_ring_is_read_whole() {
    explore(|| {
        let (mut producer, mut consumer) = tracked_ring();
        let parts = [0, 1, 2, 3, 4].map(payload);
        producer.reserve(1, parts.len() * LINE).unwrap().put_bytes(&[1]);
        assert!(producer.commit(parts.as_flattened()).is_err());
        let writer = thread::spawn(move || {
            while producer.commit(parts.as_flattened()).is_err() {
                yield_now();
            }
        });
        consumer.advance().unwrap().unwrap();
        for part in parts {
            let mut found = [0; LINE];
            while consumer.read_payload(&mut found).unwrap() == 0 {
                yield_now();
            }
            note_read(consumer.ring.record(consumer.position - LINE as u64));
            assert_eq!(found, part);
            consumer.release();
        }
        writer.join().unwrap();
    });
}

#[test]
#[timeout(300_000)]
fn an_injected_record_is_read_whole() {
    race(&[], 0, &[Short, Short, Short], 3);
}

#[test]
#[timeout(300_000)]
fn a_full_ring_is_written_again_only_where_it_has_been_read() {
    race(&[Long; 4], 0, &[Long, Long], 2);
    race(&[Short; 8], 0, &[Short, Long], 3);
}

#[test]
#[timeout(300_000)]
fn a_record_that_would_cross_the_end_is_found_at_the_start() {
    race(&[Short; 7], 7, &[Long, Short], 9);
}

#[test]
#[timeout(300_000)]
fn a_record_that_would_cross_the_end_waits_for_room_at_the_start() {
    race(&[Short; 7], 0, &[Long], 2);
}

#[test]
#[timeout(300_000)]
fn old_payload_is_not_taken_for_the_next_record_at_any_moment() {
    race(&[Long; 4], 4, &[Short, Short, Short], 7);
}
