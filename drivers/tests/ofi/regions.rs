//! Regions: copies, and what a close ends.

use std::time::Duration;

use ntest::timeout;
use stratos_drivers::{Attempt, Direction, Driver, RegionCopy, RegionKey};

use crate::rig::*;

const SLICE: usize = 512 * 1024;

fn expose(end: &mut End, buffer: &mut [u8]) -> RegionKey {
    // SAFETY: each test keeps the buffer until it has been revoked, or the link has been closed.
    match unsafe { end.link.regions.as_mut().unwrap().expose(buffer.as_mut_ptr(), buffer.len()) } {
        Attempt::Accepted(key) => key,
        other => panic!("{other:?}"),
    }
}

/// Starts a copy of each slice, and gives how many were taken.
fn start(end: &mut End, direction: Direction, buffer: &mut [u8], key: RegionKey) -> usize {
    let copy = |(index, slice): (usize, &mut [u8])| {
        let (local, len) = (slice.as_mut_ptr(), slice.len());
        RegionCopy { direction, local, len, key, offset: index * SLICE, token: index as u64 }
    };
    // SAFETY: each test keeps the buffer until the copies have finished, or the link has been closed.
    let is_taken =
        |&copy: &_| unsafe { end.link.regions.as_mut().unwrap().start(copy) }.unwrap() == Attempt::Accepted(());
    buffer.chunks_mut(SLICE).enumerate().map(copy).filter(is_taken).count()
}

fn finished(end: &mut End) -> Option<usize> {
    end.link.regions.as_mut().unwrap().finished().map(|token| token as usize)
}

#[test]
#[timeout(120_000)]
fn a_push_is_in_its_place_when_it_has_finished() {
    on_pairs(|mut nodes, [mut sender, mut receiver]| {
        let (mut source, mut target) = (pattern(1, 20 * SLICE + 1), vec![0; 20 * SLICE + 1]);
        let key = expose(&mut receiver, &mut target);
        assert_eq!(start(&mut sender, Direction::Push, &mut source, key), 21);
        for _ in 0..21 {
            let index = loop {
                let Some(index) = finished(&mut sender) else {
                    nodes.iter_mut().for_each(Node::poll);
                    continue;
                };
                break index;
            };
            assert!(target.chunks(SLICE).nth(index) == source.chunks(SLICE).nth(index), "slice {index} differs");
        }
        assert!(receiver.link.regions.unwrap().revoke(key) && target == source);
    });
}

#[test]
#[timeout(120_000)]
fn a_pull_brings_the_bytes_except_in_shared_memory() {
    on_pairs(|mut nodes, [mut sender, mut receiver]| {
        let (mut source, mut target) = (pattern(2, 3 * SLICE), vec![0; 3 * SLICE]);
        let key = expose(&mut sender, &mut source);
        let mut left = start(&mut receiver, Direction::Pull, &mut target, key);
        assert_eq!(left == 0, nodes[0].device.provider() == "shm");
        let expected = if left == 0 { target.clone() } else { source.clone() };
        while left > 0 {
            nodes.iter_mut().for_each(Node::poll);
            left -= finished(&mut receiver).iter().count();
        }
        assert!(sender.link.regions.unwrap().revoke(key) && target == expected);
    });
}

/// Starts a long push, and stops when the first slice has finished. Gives the source and the target.
fn begin_push(nodes: &mut [Node; 2], [sender, receiver]: &mut [End; 2]) -> [Vec<u8>; 2] {
    let (mut source, mut target) = (vec![1; 64 * SLICE], vec![0; 64 * SLICE]);
    start(sender, Direction::Push, &mut source, expose(receiver, &mut target));
    while finished(sender).is_none() {
        nodes.iter_mut().for_each(Node::poll);
    }
    nodes[0].poll();
    [source, target]
}

#[test]
#[timeout(120_000)]
fn nothing_is_written_to_a_region_after_a_close_in_mid_copy() {
    on_pairs(|mut nodes, mut ends| {
        let [_source, mut target] = begin_push(&mut nodes, &mut ends);
        assert!(nodes[1].driver.close(ends[1].id), "the close waits for the peer");
        target.fill(2);
        while nodes[0].failure(ends[0].id).is_none() {
            nodes.iter_mut().for_each(Node::poll);
        }
        assert!(nodes[0].driver.close(ends[0].id) && target.iter().all(|&byte| byte == 2));
    });
}

#[test]
#[timeout(120_000)]
fn a_close_in_mid_copy_does_not_wait_for_a_peer_that_stands_still() {
    on_pairs(|mut nodes, mut ends| {
        let [mut source, target] = begin_push(&mut nodes, &mut ends);
        assert!(nodes[0].driver.close(ends[0].id));
        source.fill(2);
        while nodes[1].failure(ends[1].id).is_none() {
            assert!(nodes[1].sleep(Duration::from_secs(30)), "a wake-up was lost");
        }
        assert!(nodes[1].driver.close(ends[1].id) && !target.contains(&2));
    });
}
