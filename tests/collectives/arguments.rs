//! Bad arguments, and members that disagree.

use std::fmt::Debug;

use ntest::timeout;
use stratos::raw::{self, Blocks, Buffer, Operation};
use stratos::{Collective, Error, Group, Op, Owned, Result};

use crate::case::*;
use crate::rig::*;

#[track_caller]
fn assert_invalid<T: Debug>(result: Result<T>, words: &str) {
    assert!(matches!(&result, Err(Error::Invalid { message, .. }) if message.contains(words)), "{result:?}");
}

/// Gives the buffers back.
#[track_caller]
fn refused<B: Owned>(collective: Collective<'_, B>, words: &str) -> B {
    let failed = collective.start().unwrap_err();
    assert_invalid::<()>(Err(failed.error), words);
    failed.buffer
}

#[test]
#[timeout(300_000)]
fn a_refused_collective_gives_its_buffers_back_and_takes_no_place_in_the_order() {
    let rig = Rig::new(3);
    let (group, of, sum) = (&rig.world[0], |count: usize| vec![7_u32; count], Op::sum);
    assert_eq!(refused(group.broadcast(3, of(2)), "no member 3 in a group of 3"), of(2));
    assert_eq!(refused(group.allreduce(of(2), of(3), sum()), "8 bytes where it should have 12"), (of(2), of(3)));
    refused(group.reduce(0, of(2), of(0), sum()), "8 bytes where it should have 0");
    refused(group.reduce(usize::MAX, of(2), of(2), sum()), "no member");
    refused(group.scan(of(2), of(1), sum()), "should have 4");
    refused(group.exclusive_scan(of(1), of(2), sum()), "should have 8");
    refused(group.reduce_scatter(of(7), of(2), sum()), "should have 24");
    refused(group.reduce_scatter_uneven(of(3), &[1, 2], of(1), sum()), "needs as many counts");
    refused(group.reduce_scatter_uneven(of(3), &[1, 1, 1, 0], of(1), sum()), "needs as many counts");
    refused(group.reduce_scatter_uneven(of(3), &[2, 1, 0], of(1), sum()), "own block has 8 bytes, but its place has 4");
    refused(group.reduce_scatter_uneven(of(3), &[1, usize::MAX, 3], of(1), sum()), "should have");
    refused(group.gather(0, of(1), of(4)), "4 elements cannot be parted evenly among 3");
    refused(group.gather(0, of(1), of(6)), "own block has 4 bytes, but its place has 8");
    refused(group.gather(5, of(1), of(3)), "no member 5");
    refused(group.gather_uneven(0, of(1), of(3), &[1, 2]), "2 blocks for a group of 3");
    refused(group.scatter(0, of(6), of(1)), "own block");
    refused(group.scatter_uneven(0, of(3), &[1, 1, 2], of(1)), "the counts add up to 4, but the buffer has 3");
    refused(group.allgather(of(2), of(3)), "own block");
    refused(group.allgather_uneven(of(1), of(3), &[1, usize::MAX, 3]), "the counts add up");
    refused(group.alltoall(of(3), of(6)), "own block");
    refused(group.alltoall_uneven(of(3), &[1, 1, 1], of(3), &[]), "the counts add up to 0");
    assert_invalid(group.broadcast(3, &mut 0_u8).run(), "no member 3");
    assert_invalid(rig.session(1).scope(|scope| scope.start(group.barrier()).map(drop)), "different sessions");

    assert!(rig.cluster.take_log().is_empty());
    rig.check(Case::new(Allreduce, 3, 1));
}

#[test]
#[timeout(300_000)]
fn raw_arguments_are_checked() {
    use raw::Collective as C;
    let rig = Rig::new(8);
    let (group, of) = (&rig.world[1], |len| Buffer::new(std::ptr::dangling(), len));
    let (even, sum) = (|len| Blocks::even(of(len), len as isize), || Operation::from(Op::<u32>::sum()));
    assert_invalid(C::allreduce(group, None, of(6), sum()), "not a whole number");
    assert_invalid(C::allreduce(group, None, of(6), Operation::new(0, |_, _, _| {})), "not a whole number");
    assert_invalid(C::reduce(group, 0, None, of(4), sum()), "only the root's data can be in place");
    assert_invalid(C::gather(group, 0, None, even(4)), "only the root's");
    assert_invalid(C::scatter(group, 0, even(4), None), "only the root's");
    assert_invalid(C::allgather(group, None, even(1 << 62)), "too many");
    assert_invalid(C::alltoall(group, Some(even(8)), even(4)), "own block has 8 bytes, but its place has 4");
    assert_invalid(C::alltoall(group, None, Blocks::listed([of(1)])), "1 blocks for a group of 8");
    assert_invalid(C::reduce_scatter(group, None, of(4), std::iter::repeat(1), sum()), "needs as many counts");
    assert_invalid(C::exchange(group, [(8, of(1))], []), "no member 8");
    assert!(matches!(C::reduce(group, 0, Some(of(1 << 60)), of(0), sum()), Err(Error::System { .. })));
}

#[test]
#[timeout(300_000)]
fn bad_groups_are_refused() {
    let rig = Rig::new(3);
    let (flow, peer) = (rig.flow(0), |rank| rig.session(0).peer(rank).unwrap());
    assert_invalid(Group::of_ranks(flow, []), "must include");
    assert_invalid(Group::of_ranks(flow, [1, 2]), "must include");
    assert_invalid(Group::of_ranks(flow, [0, 1, 1]), "twice");
    assert_invalid(Group::of_ranks(flow, 0..), "no rank 3");
    assert_invalid(Group::of_peers(flow, [peer(1)]), "must include");
    assert_invalid(Group::of_peers(flow, [peer(0), peer(0)]), "twice");
    assert_invalid(Group::of_peers(flow, [peer(0), rig.session(1).peer(2).unwrap()]), "session");
    assert_invalid(rig.world[0].on(rig.flow(1)), "different sessions");
}

#[test]
#[timeout(300_000)]
fn a_message_of_the_wrong_length_is_an_error_and_overruns_nothing() {
    for (sent, expected) in [(3, 4), (4, 3), (0, 1), (1, 0), (2 * KIB, 3), (3, 2 * KIB), (3 * KIB, 2 * KIB)] {
        for blocking in [false, true] {
            let rig = Rig::new(4).linked();
            let case = Case::new(Broadcast, 4, sent);
            let (mut right, mut wrong) =
                (rig.prepare(&rig.world, case), rig.prepare(&rig.world, Case { count: expected, ..case }));
            rig.cluster.set_paused(2, true);
            [0, 1, 3].into_iter().for_each(|member| right.start(member));
            rig.cluster.run();
            let result = if blocking {
                wrong.run(2)
            } else {
                wrong.start(2);
                wrong.wait(2)
            };
            rig.cluster.set_paused(2, false);
            assert_invalid(result, &format!("sent {} bytes of a collective where {} were", 8 * sent, 8 * expected));
            assert!(wrong.parts[2].output.guards_hold());
            assert!(matches!(right.settle(3), Err(Error::MemberFailed { member: 2, gone: false, .. })));
            [0, 1].into_iter().for_each(|member| right.settle(member).unwrap());
        }
    }
}
