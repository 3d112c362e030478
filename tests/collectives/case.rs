//! One collective, and a plain model of what it must leave in each member's buffers.

use fastrand::Rng;
use stratos::Group;
use stratos::raw::{self, Operation};

use crate::area::{Area, Spread};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Barrier,
    Broadcast,
    Reduce,
    Allreduce,
    Scan,
    ExclusiveScan,
    ReduceScatter,
    Gather,
    Scatter,
    Allgather,
    Alltoall,
    Exchange,
}

pub use self::Kind::*;

#[rustfmt::skip]
pub const KINDS: [Kind; 12] = [
    Barrier, Broadcast, Reduce, Allreduce, Scan, ExclusiveScan, ReduceScatter, Gather, Scatter, Allgather, Alltoall, Exchange,
];

#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub kind: Kind,
    pub size: usize,
    pub root: usize,
    /// The elements of the message or, where each member has a block, of a block. An uneven one has at most as many.
    pub count: usize,
    pub element: usize,
    pub even: bool,
    pub in_place: bool,
    pub commutative: bool,
    /// Whether each buffer has a spread of its own.
    pub spread: bool,
    pub seed: u64,
    /// It changes the data, and nothing else.
    pub round: u64,
}

/// A member's buffers. Where there is only one, it is the output.
pub struct Part {
    pub input: Area,
    pub output: Area,
    member: usize,
    in_place: bool,
}

/// An element is a map `x -> a x + b`: its first byte is `a`, which is odd, and the others are several `b`. Either way
/// of combining them goes wrong if elements are cut apart, or if an input is left out or taken twice.
fn combine(element: usize, commutative: bool, lower: &[u8], into: &mut [u8]) {
    for (lower, into) in lower.chunks_exact(element).zip(into.chunks_exact_mut(element)) {
        let factor = if commutative { 1 } else { into[0] };
        into[0] = lower[0].wrapping_mul(into[0]);
        into[1..].iter_mut().zip(&lower[1..]).for_each(|(b, lower)| *b = lower.wrapping_mul(factor).wrapping_add(*b));
    }
}

impl Case {
    /// The plainest case, of 8 bytes an element.
    pub fn new(kind: Kind, size: usize, count: usize) -> Case {
        let (even, in_place, commutative, spread) = (true, false, true, false);
        Case { kind, size, root: 0, count, element: 8, even, in_place, commutative, spread, seed: 0, round: 0 }
    }

    /// Any case, of about this many bytes for the `count`.
    pub fn random(rng: &mut Rng, kind: Kind, size: usize, bytes: usize) -> Case {
        let element = [2, 8, 8, 13][rng.usize(..4)];
        let (even, in_place, commutative, spread) = (rng.bool(), rng.bool(), rng.bool(), rng.bool());
        let (root, count, seed) = (rng.usize(..size), bytes.div_ceil(element), rng.u64(..));
        Case { kind, size, root, count, element, even, in_place, commutative, spread, seed, round: 0 }
    }

    fn rng(&self, purpose: u64, from: usize, to: usize) -> Rng {
        Rng::with_seed(
            self.seed ^ (purpose << 40 | (from as u64) << 20 | to as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15),
        )
    }

    /// The bytes of the block that `from` has for `to`.
    fn len(&self, from: usize, to: usize) -> usize {
        let swaps = self.kind == Alltoall && self.in_place;
        let mut rng = if swaps { self.rng(0, from.min(to), from.max(to)) } else { self.rng(0, from, to) };
        self.element * if self.even { self.count } else { [0, self.count, rng.usize(..=self.count)][rng.usize(..3)] }
    }

    fn data(&self, from: usize, to: usize, len: usize) -> Vec<u8> {
        let mut data = vec![0; len];
        self.rng(4 + self.round, from, to).fill(&mut data);
        data.iter_mut().step_by(self.element).for_each(|factor| *factor |= 1);
        data
    }

    fn block(&self, from: usize, to: usize) -> Vec<u8> {
        self.data(from, to, self.len(from, to))
    }

    /// The members to which `from` sends in an exchange, in order. Some come twice, and it may be among them.
    fn neighbours(&self, from: usize) -> Vec<usize> {
        let mut rng = self.rng(2, from, 0);
        (0..rng.usize(..6)).map(|_| (from + rng.usize(..4)) % self.size).collect()
    }

    /// Who sends to `to` in an exchange, and by which of its edges.
    fn senders(&self, to: usize) -> Vec<(usize, usize)> {
        let edges = |from| self.neighbours(from).into_iter().enumerate().map(move |(edge, end)| (from, edge, end));
        (0..self.size).flat_map(edges).filter(|edge| edge.2 == to).map(|(from, edge, _)| (from, edge)).collect()
    }

    /// Each member's input to a reduction, and the combination of those up to each.
    fn reduction(&self) -> (Vec<Vec<u8>>, Vec<Vec<u8>>) {
        let len = match self.kind {
            Reduce | Allreduce | Scan | ExclusiveScan => self.count * self.element,
            ReduceScatter => (0..self.size).map(|member| self.len(member, 0)).sum(),
            _ => 0,
        };
        let inputs: Vec<_> = (0..self.size).map(|member| self.data(member, 0, len)).collect();
        let mut prefixes = inputs.clone();
        for member in 1..self.size {
            let (before, rest) = prefixes.split_at_mut(member);
            combine(self.element, self.commutative, &before[member - 1], &mut rest[0]);
        }
        (inputs, prefixes)
    }

    /// The members' buffers, filled, and knowing what they must hold at the end.
    pub fn parts(&self) -> Vec<Part> {
        let (inputs, prefixes) = self.reduction();
        (0..self.size).map(|member| self.part(member, &inputs[member], &prefixes)).collect()
    }

    fn part(&self, me: usize, operand: &[u8], prefixes: &[Vec<u8>]) -> Part {
        let (all, total, is_root) = (0..self.size, &prefixes[self.size - 1], me == self.root);
        let owned = || all.clone().map(|member| self.block(member, 0)).collect();
        let (gives, gets): (Vec<Vec<u8>>, Vec<Vec<u8>>) = match self.kind {
            Barrier => (vec![], vec![]),
            Broadcast => (vec![self.block(0, 0)], vec![self.block(0, 0)]),
            Reduce if !is_root => (vec![operand.to_vec()], vec![vec![]]),
            Reduce | Allreduce => (vec![operand.to_vec()], vec![total.clone()]),
            Scan => (vec![operand.to_vec()], vec![prefixes[me].clone()]),
            ExclusiveScan => {
                (vec![operand.to_vec()], vec![me.checked_sub(1).map_or(vec![], |last| prefixes[last].clone())])
            }
            ReduceScatter => {
                let start: usize = (0..me).map(|member| self.len(member, 0)).sum();
                (vec![operand.to_vec()], vec![total[start..][..self.len(me, 0)].to_vec()])
            }
            Gather if !is_root => (vec![self.block(me, 0)], vec![vec![]]),
            Gather | Allgather => (vec![self.block(me, 0)], owned()),
            Scatter => (if is_root { owned() } else { vec![vec![]] }, vec![self.block(me, 0)]),
            Alltoall => all.map(|other| (self.block(me, other), self.block(other, me))).unzip(),
            Exchange => (
                (0..self.neighbours(me).len()).map(|edge| self.block(me, edge)).collect(),
                self.senders(me).into_iter().map(|(from, edge)| self.block(from, edge)).collect(),
            ),
        };
        let mut rng = self.rng(1, me, 0);
        let in_place = match self.kind {
            Broadcast => is_root,
            Reduce | Gather | Scatter => self.in_place && is_root,
            Alltoall => self.in_place,
            Barrier | Exchange => false,
            _ => self.in_place && (is_root || rng.bool()),
        };
        let mut area = |blocks: &[Vec<u8>]| {
            let spreads = [Spread::EndToEnd, Spread::Backwards, Spread::Scattered];
            let spread = spreads[if self.spread { rng.usize(..3) } else { 0 }];
            Area::new(spread, &blocks.iter().map(Vec::len).collect::<Vec<_>>())
        };
        let as_long = self.kind == ExclusiveScan || (self.kind == ReduceScatter && in_place);
        let (mut input, mut output) = (area(&gives), area(if as_long { &gives } else { &gets }));
        gives.iter().enumerate().for_each(|(block, bytes)| input.fill(block, bytes));
        match self.kind {
            _ if !in_place => {}
            Gather | Allgather => output.fill(me, &gives[0]),
            Scatter => output.fill(0, &gets[0]),
            _ => gives.iter().enumerate().for_each(|(block, bytes)| output.fill(block, bytes)),
        }
        gets.iter().enumerate().for_each(|(block, bytes)| output.expect(block, bytes));
        Part { input, output, member: me, in_place }
    }

    pub fn operation(&self) -> Operation {
        let Case { element, commutative, .. } = *self;
        let operation = Operation::new(element, move |lower, into, count| {
            let len = element * count;
            assert!(lower.addr().abs_diff(into.addr()) >= len);
            // SAFETY: an operation is given two arrays of `count` elements, which do not overlap.
            let (lower, into) =
                unsafe { (std::slice::from_raw_parts(lower, len), std::slice::from_raw_parts_mut(into, len)) };
            combine(element, commutative, lower, into);
        });
        if commutative { operation.commutative() } else { operation }
    }

    pub fn plan<'g>(&self, group: &'g Group, part: &mut Part) -> raw::Collective<'g> {
        use raw::Collective as C;
        let (Case { root, even, .. }, Part { input, output, member, in_place }) = (*self, part);
        assert_eq!((group.size(), group.index()), (self.size, *member));
        let mut own = || (!*in_place).then(|| input.buffer(0));
        let planned = match self.kind {
            Barrier => C::barrier(group),
            Broadcast => C::broadcast(group, root, output.buffer(0)),
            Reduce => C::reduce(group, root, own(), output.buffer(0), self.operation()),
            Allreduce => C::allreduce(group, own(), output.buffer(0), self.operation()),
            Scan => C::scan(group, own(), output.buffer(0), self.operation()),
            ExclusiveScan => C::exclusive_scan(group, own(), output.buffer(0), self.operation()),
            ReduceScatter => {
                let counts = (0..self.size).map(|member| self.len(member, 0) / self.element);
                C::reduce_scatter(group, own(), output.buffer(0), counts, self.operation())
            }
            Gather => C::gather(group, root, own(), output.blocks(even)),
            Scatter => C::scatter(group, root, input.blocks(even), (!*in_place).then(|| output.buffer(0))),
            Allgather => C::allgather(group, own(), output.blocks(even)),
            Alltoall => C::alltoall(group, (!*in_place).then(|| input.blocks(even)), output.blocks(even)),
            Exchange => C::exchange(
                group,
                self.neighbours(*member).into_iter().enumerate().map(|(edge, to)| (to, input.buffer(edge))),
                self.senders(*member).into_iter().enumerate().map(|(block, (from, _))| (from, output.buffer(block))),
            ),
        };
        planned.unwrap_or_else(|error| panic!("member {member} of {self:?}: {error}"))
    }

    #[track_caller]
    pub fn check(&self, part: &Part) {
        assert_eq!(part.output.fault(), None, "the output of member {} of {self:?}", part.member);
        assert_eq!(part.input.fault(), None, "the input of member {} of {self:?}", part.member);
    }
}
