//! A short blocking allreduce whose partner's message is waiting, so that it needs no plan until something is amiss.

use ntest::timeout;
use stratos::{Error, Group, Op, Request, Result};

use crate::common::End;
use crate::pair;

/// Runs `ours` as a blocking call of member `blocker`, once the other member has sent `theirs`. Gives both outcomes.
fn meet(ends: &[End; 2], blocker: usize, ours: Vec<u64>, op: Op<u64>, theirs: Vec<u64>) -> [Result<Vec<u64>>; 2] {
    let group = |index: usize| {
        let End { session, flow, peer } = &ends[index];
        let mut members = [*peer; 2];
        members[index] = session.peer(0).unwrap();
        Group::of_peers(flow, members).unwrap()
    };
    let mut other: Request<_> = group(1 - blocker).allreduce_in_place(theirs, digits()).start().unwrap();
    assert!(!other.test());
    let mut output = vec![0; ours.len()];
    let outcome = group(blocker).allreduce(&ours[..], &mut output[..], op).run().map(|()| output);
    [outcome, other.wait().map(|(_, sums)| sums).map_err(|failed| failed.error)]
}

/// Writes one digit after another, so that the order shows.
fn digits() -> Op<u64> {
    Op::new(|lower, upper| 10 * lower + upper)
}

#[track_caller]
fn assert_works(ends: &[End; 2], blocker: usize, count: usize) {
    let of = |member: usize| vec![member as u64 + 1; count];
    assert_eq!(meet(ends, blocker, of(blocker), digits(), of(1 - blocker)), [Ok(vec![12; count]), Ok(vec![12; count])]);
}

#[test]
#[timeout(60_000)]
fn it_keeps_the_order_of_the_members_at_every_short_length() {
    let ends = pair("shm");
    (1..=130).for_each(|count| [0, 1].into_iter().for_each(|blocker| assert_works(&ends, blocker, count)));
}

#[test]
#[timeout(60_000)]
fn an_operation_that_panics_is_an_error_and_leaves_the_flow_fit() {
    for blocker in [0, 1] {
        let ends = pair("shm");
        let [ours, _] = meet(&ends, blocker, vec![1], Op::new(|_, _| panic!("on purpose")), vec![2]);
        assert!(ours.unwrap_err().to_string().contains("operation panicked"));
        assert_works(&ends, blocker, 1);
    }
}

#[test]
#[timeout(60_000)]
fn a_message_of_the_wrong_length_is_an_error_at_both_members() {
    for (ours, theirs) in [(1, 2), (2, 1), (128, 129)] {
        let outcomes = meet(&pair("shm"), 0, vec![1; ours], digits(), vec![2; theirs]);
        let words = format!("sent {} bytes of a collective where {} were", 8 * theirs, 8 * ours);
        assert!(outcomes[0].as_ref().is_err_and(|error| error.to_string().contains(&words)), "{outcomes:?}");
        assert!(matches!(outcomes[1], Err(Error::Invalid { .. })), "{outcomes:?}");
    }
}
