use std::collections::VecDeque;

use ntest::timeout;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const SIZE: usize = 2048;
const PART: usize = SIZE / PARTS_PER_LAP;

fn ring() -> (Ring, Producer, Consumer) {
    let ring = Ring::new(&Arc::new(Mapping::create(Ring::footprint(SIZE)).unwrap().0), 0, SIZE);
    (ring.clone(), Producer::new(ring.clone()), Consumer::new(ring))
}

fn push(producer: &mut Producer, head: &[u8], payload: &[u8]) -> bool {
    let Ok(mut writer) = producer.reserve(head.len(), payload.len()) else { return false };
    writer.put_bytes(head);
    assert_eq!(producer.commit(payload), Ok(()));
    true
}

fn pop(consumer: &mut Consumer) -> Option<(Vec<u8>, Vec<u8>)> {
    let record = consumer.advance().unwrap()?;
    let mut frame = consumer.frame(record);
    let (mut head, mut payload) = (vec![0; frame.head.len()], vec![0; frame.payload]);
    frame.head.copy_to(&mut head);
    assert_eq!(consumer.read_payload(&mut payload).unwrap(), payload.len());
    consumer.release();
    Some((head, payload))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    #[timeout(60_000)]
    fn behaves_as_a_queue(steps in prop::collection::vec(prop::option::of((1..120_usize, 0..=PART)), 0..400)) {
        let (_, mut producer, mut consumer) = ring();
        let mut model = VecDeque::new();
        for (n, step) in steps.into_iter().enumerate() {
            let Some((head, payload)) = step else {
                assert_eq!(pop(&mut consumer), model.pop_front());
                continue;
            };
            let frame = (vec![n as u8; head], vec![!n as u8; payload]);
            if push(&mut producer, &frame.0, &frame.1) {
                model.push_back(frame);
            } else {
                assert!(!model.is_empty(), "an empty ring refused a frame");
            }
        }
    }
}

#[test]
#[timeout(60_000)]
fn a_payload_of_any_length_passes_in_parts() {
    let (_, mut producer, mut consumer) = ring();
    for len in (PART..3 * SIZE).step_by(61) {
        let (payload, mut found) = (Vec::from_iter((0..len).map(|at| (at % 251) as u8)), Vec::new());
        producer.reserve(1, len).unwrap().put_bytes(&[7]);
        let mut room = producer.commit(&payload);
        assert!(room.is_err() || len < SIZE);
        let record = consumer.advance().unwrap().unwrap();
        assert_eq!(consumer.frame(record).payload, len);
        while found.len() < len {
            let mut part = [0; 100];
            let count = consumer.read_payload(&mut part).unwrap();
            found.extend(&part[..count]);
            consumer.release();
            if count == 0 {
                assert!(room.is_err(), "a part is missing");
                room = producer.commit(&payload);
            }
        }
        assert_eq!((found, room, pop(&mut consumer)), (payload, Ok(()), None));
    }
}

#[test]
#[timeout(60_000)]
fn a_record_that_does_not_go_on_with_the_payload_is_an_error() {
    for next in [Header::new(1, 8, 0), Header::new(1, 8, 1), Header::new(1, 0, 2)] {
        let (ring, _, mut consumer) = ring();
        ring.word(0).store(Header::new(1, 8, PART + 1).0, Ordering::Release);
        ring.word((LINE + PART) as u64).store(next.0, Ordering::Release);
        consumer.advance().unwrap().unwrap();
        assert_eq!(consumer.read_payload(&mut [0; PART + 1]).unwrap(), PART);
        assert_eq!(consumer.read_payload(&mut [0]).unwrap_err().kind(), io::ErrorKind::InvalidData);
    }
}

#[test]
#[timeout(60_000)]
fn a_head_in_two_parts_is_read_as_one() {
    let (_, mut producer, mut consumer) = ring();
    let bytes: Vec<u8> = (0..400).map(|at| (at % 251) as u8).collect();
    for (front, len) in [1, 19, 56].into_iter().flat_map(|front| (front..400).map(move |len| (front, len))) {
        assert_eq!(producer.inject_parts(&bytes[..front], &bytes[front..len]), Ok(()));
        assert_eq!(pop(&mut consumer), Some((bytes[..len].to_vec(), vec![])));
    }
}

#[test]
#[timeout(60_000)]
fn old_payload_is_never_taken_for_a_header() {
    let (ring, mut producer, mut consumer) = ring();
    let forged = [Header::new(2, 8, 0).0; PART / WORD];
    while ring.lap(producer.position) == 1 {
        assert!(push(&mut producer, &[1], bytemuck::cast_slice(&forged)));
        assert!(pop(&mut consumer).is_some());
    }
    for _ in 0..SIZE / LINE {
        assert!(push(&mut producer, &[2], &[]));
        assert_eq!(pop(&mut consumer), Some((vec![2], vec![])));
        assert_eq!(pop(&mut consumer), None);
    }
}

#[test]
#[timeout(60_000)]
fn a_record_that_runs_past_the_end_is_an_error() {
    let (ring, _, mut consumer) = ring();
    ring.word(0).store(Header::new(1, SIZE, 0).0, Ordering::Release);
    assert_eq!(consumer.advance().err().map(|error| error.kind()), Some(io::ErrorKind::InvalidData));
}
