//! The safe interface, and the operations that are built in.

use std::fmt::Debug;

use fastrand::Rng;
use ntest::timeout;
use stratos::{Collective, Group, Number, Op, Owned, Strided};

use crate::rig::*;

/// Runs a collective at every member, and gives their buffers.
fn everywhere<'g, B: Owned>(rig: &'g Rig, part: impl Fn(usize, &'g Group) -> Collective<'g, B>) -> Vec<B> {
    let requests = rig.world.iter().enumerate().map(|(me, group)| part(me, group).start().unwrap());
    stratos::wait_all(requests).into_iter().map(|completion| completion.unwrap().1).collect()
}

/// As `everywhere`, for an input and an output. Checks the outputs.
#[track_caller]
fn check<'g, I: Owned, T: bytemuck::Pod + Send + PartialEq + Debug>(
    rig: &'g Rig,
    part: impl Fn(usize, &'g Group) -> Collective<'g, (I, Vec<T>)>,
    expected: impl Fn(usize) -> Vec<T>,
) {
    everywhere(rig, part)
        .into_iter()
        .enumerate()
        .for_each(|(me, (_, output))| assert_eq!(output, expected(me), "at {me}"));
}

fn block(from: usize, to: usize, count: usize) -> Vec<u32> {
    (0..count).map(|index| (from * 1_000_000 + to * 10_000 + index) as u32).collect()
}

#[test]
#[timeout(300_000)]
fn blocks_are_moved() {
    for (size, count) in (1..=9).flat_map(|size| [(size, 0), (size, 3), (size, 9000)]) {
        let (rig, root, blank) = (Rig::new(size), size / 2, |count| vec![0_u32; count]);
        let at_root = |me, data: Vec<u32>| if me == root { data } else { Vec::new() };
        everywhere(&rig, |_, group| group.barrier());
        let copies = everywhere(&rig, |me, group| group.broadcast(root, block(me, 0, count)));
        assert_eq!(copies, vec![block(root, 0, count); size]);

        let own = |me| block(me, 0, count);
        let all: Vec<_> = (0..size).flat_map(own).collect();
        check(
            &rig,
            |me, group| group.gather(root, own(me), at_root(me, blank(all.len()))),
            |me| at_root(me, all.clone()),
        );
        check(&rig, |me, group| group.scatter(root, at_root(me, all.clone()), blank(count)), own);
        check(&rig, |me, group| group.allgather(own(me), blank(all.len())), |_| all.clone());
        let from = |me| (0..size).flat_map(|to| block(me, to, count)).collect::<Vec<_>>();
        let to = |me| (0..size).flat_map(|from| block(from, me, count)).collect();
        check(&rig, |me, group| group.alltoall(from(me), blank(all.len())), to);

        let uneven = |from: usize, to: usize| (from + 2 * to) % 3 * count;
        let table = |count: &dyn Fn(usize, usize) -> usize| -> Vec<Vec<_>> {
            (0..size).map(|me| (0..size).map(|other| count(me, other)).collect()).collect()
        };
        let (sent, received) = (table(&uneven), table(&|me, other| uneven(other, me)));
        let (counts, own) = (&received[0][..], |me| block(me, 0, uneven(me, 0)));
        let (all, known): (Vec<_>, _) = ((0..size).flat_map(own).collect(), |me| if me == root { counts } else { &[] });
        let gathered = |me| at_root(me, all.clone());
        check(&rig, |me, group| group.gather_uneven(root, own(me), at_root(me, blank(all.len())), known(me)), gathered);
        check(&rig, |me, group| group.scatter_uneven(root, gathered(me), known(me), blank(counts[me])), own);
        check(&rig, |me, group| group.allgather_uneven(own(me), blank(all.len()), counts), |_| all.clone());
        let from = |me| (0..size).flat_map(|to| block(me, to, uneven(me, to))).collect::<Vec<_>>();
        let to = |me| (0..size).flat_map(|from| block(from, me, uneven(from, me))).collect::<Vec<_>>();
        check(&rig, |me, group| group.alltoall_uneven(from(me), &sent[me], blank(to(me).len()), &received[me]), to);
    }
}

#[test]
#[timeout(300_000)]
fn reductions_keep_the_order_of_the_members() {
    // An element is a number and a power of 16, and the operation writes the digits of two one after the other.
    let append = || Op::new(|[lower, scale]: [u64; 2], [into, shift]| [lower * shift + into, scale * shift]);
    for (size, each) in (1..=9).flat_map(|size| [(size, 1), (size, 2100)]) {
        let (rig, count, root) = (Rig::new(size), each * size, size / 2);
        let of = |members: std::ops::Range<usize>| -> Vec<[u64; 2]> {
            let digits = |index| members.clone().fold(0, |digits, member| digits * 16 + ((member + index) % 16) as u64);
            (0..count).map(|index| [digits(index), 1 << (4 * members.len())]).collect()
        };
        let (own, blank, total) = (|me| of(me..me + 1), |count| vec![[0, 1]; count], of(0..size));
        let at_root = |me, data| if me == root { data } else { Vec::new() };
        let reduced = |me| at_root(me, total.clone());
        check(&rig, |me, group| group.reduce(root, own(me), at_root(me, blank(count)), append()), reduced);
        check(&rig, |me, group| group.allreduce(own(me), blank(count), append()), |_| total.clone());
        assert_eq!(
            everywhere(&rig, |me, group| group.allreduce_in_place(own(me), append())),
            vec![total.clone(); size]
        );
        check(&rig, |me, group| group.scan(own(me), blank(count), append()), |me| of(0..me + 1));
        check(&rig, |me, group| group.exclusive_scan(own(me), blank(count), append()), |me| of(0..me));
        check(
            &rig,
            |me, group| group.reduce_scatter(own(me), blank(each), append()),
            |me| total[me * each..][..each].to_vec(),
        );
        let counts: Vec<_> = (0..size).map(|me| if me == root { count } else { 0 }).collect();
        check(&rig, |me, group| group.reduce_scatter_uneven(own(me), &counts, blank(counts[me]), append()), reduced);
    }
}

#[test]
#[timeout(300_000)]
fn segments_and_strided_elements_can_be_moved() {
    let rig = Rig::new(3);
    let parts = |me: usize| (vec![me as u8; 1], Strided::new(vec![me as u16; 40_000], 1, 2, 20_000).unwrap());
    for (me, (head, column)) in everywhere(&rig, |me, group| group.broadcast(2, parts(me))).into_iter().enumerate() {
        assert_eq!((head, column.into_inner()), (vec![2], [me as u16, 2].repeat(20_000)));
    }
    check(&rig, |me, group| group.allgather((vec![me as u8], "ab"), vec![0_u8; 9]), |_| b"\0ab\x01ab\x02ab".to_vec());
}

#[test]
#[timeout(300_000)]
fn a_sum_of_floats_has_the_same_bits_at_every_member_and_every_time() {
    for (size, count) in (2..=13).flat_map(|size| [(size, 50), (size, 5000)]) {
        let rig = Rig::new(size);
        let input = |me: usize| -> Vec<f64> {
            let mut rng = Rng::with_seed(me as u64);
            (0..count).map(|_| (rng.f64() - 0.5) * 10_f64.powi(rng.i32(-8..8))).collect()
        };
        let sums = everywhere(&rig, |me, group| group.allreduce_in_place(input(me), Op::sum()));
        let again = everywhere(&rig, |me, group| group.allreduce(input(me), vec![0.0; count], Op::sum()));
        let bits = |sum: &Vec<f64>| bytemuck::cast_slice::<_, u64>(sum).to_vec();
        assert!(sums.iter().chain(again.iter().map(|(_, sum)| sum)).all(|sum| bits(sum) == bits(&sums[0])));
        assert!((sums[0][0] - (0..size).map(|me| input(me)[0]).sum::<f64>()).abs() < 1e-6);
    }
}

#[test]
#[timeout(300_000)]
fn the_operations_that_are_built_in() {
    fn of<T: Number + Send>(inputs: [T; 3], op: fn() -> Op<T>) -> T {
        everywhere(&Rig::new(3), |me, group| group.allreduce_in_place(vec![inputs[me]], op()))[0][0]
    }
    assert_eq!(of([200_u8, 100, 1], Op::sum), 45);
    assert_eq!(of([i128::MAX, 2, -1], Op::product), 2);
    assert_eq!((of([3_i16, -4, 5], Op::min), of([3_i16, -4, 5], Op::max)), (-4, 5));
    let bits = [0b1101_u32, 0b0111, 0b0101];
    assert_eq!([Op::bit_and, Op::bit_or, Op::bit_xor].map(|op| of(bits, op)), [0b0101, 0b1111, 0b1111]);
    assert_eq!(of([6_u64, 3, 0], Op::bit_xor), 5);
    assert_eq!(of([1.5_f32, 2.0, -4.0], Op::product), -12.0);
    assert_eq!((of([f64::NAN, 2.0, 1.0], Op::min), of([1.0, 2.0, f64::NAN], Op::max)), (1.0, 2.0));
    assert!(of([f64::NAN; 3], Op::max).is_nan());
}
