//! Algorithms in which each member deals with those at a halving, or doubling, distance round the group.
//!
//! For any number of members they take the fewest rounds possible, and no block reaches a member twice. The reduction and
//! its reverse follow J. L. Träff, *Optimal, Non-pipelined Reduce-scatter and Allreduce Algorithms*.

use std::ops::Range;

use smallvec::SmallVec;

use crate::collective::schedule::Row;
use crate::collective::{Blocks, Plan};
use crate::data::Layout;

/// For each round, the longest first: its distance, and how many blocks it moves.
fn rounds(size: usize) -> SmallVec<[(usize, usize); 8]> {
    let spans = std::iter::successors(Some(size), |span| Some(span.div_ceil(2))).take_while(|&span| span > 1);
    spans.map(|span| (span.div_ceil(2), span / 2)).collect()
}

/// The `count` members from `first` on, as one range or, where they wrap round, two.
fn arcs(size: usize, first: usize, count: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    [first..size.min(first + count), 0..(first + count).saturating_sub(size)].into_iter().filter(|arc| !arc.is_empty())
}

/// After each round a member has heard, through others, from twice as many.
pub(crate) fn barrier(plan: &mut Plan<'_>) {
    let size = plan.size;
    for distance in (0..).map(|round| 1 << round).take_while(|&distance| distance < size) {
        plan.send(plan.after(distance), Layout::default());
        plan.receive(plan.before(distance), Layout::default());
        plan.wait();
    }
}

pub(crate) fn allgather(plan: &mut Plan<'_>, own: Option<Layout>, all: Blocks) {
    if let Some(own) = own {
        plan.copy(own, all.get(plan.me));
    }
    circulate(plan, None, |members| all.span(members));
}

/// Each member starts with its own block, and ends with all. One that is `complete` from the start receives nothing.
pub(super) fn circulate(plan: &mut Plan<'_>, complete: Option<usize>, span: impl Fn(Range<usize>) -> Layout) {
    for (distance, count) in rounds(plan.size).into_iter().rev() {
        let (to, from) = (plan.before(distance), plan.after(distance));
        if complete != Some(to) {
            arcs(plan.size, plan.me, count).for_each(|arc| plan.send(to, span(arc)));
        }
        if complete != Some(plan.me) {
            arcs(plan.size, from, count).for_each(|arc| plan.receive(from, span(arc)));
        }
        plan.wait();
    }
}

/// The reverse of [`circulate`], for a commutative operation: leaves this member's block of `sums` fully combined.
///
/// `input` may be `sums` itself. `cut` gives where each member's block starts in them.
pub(super) fn condense(plan: &mut Plan<'_>, mut input: Row, sums: Row, cut: impl Fn(usize) -> usize) {
    let (size, me, rounds) = (plan.size, plan.me, rounds(plan.size));
    let bytes = |arc: Range<usize>| cut(arc.start)..cut(arc.end);
    let arriving = |count| arcs(size, me, count).map(bytes);
    let through_spare = rounds.iter().skip(usize::from(input != sums));
    let most = through_spare.map(|&(_, count)| arriving(count).map(|part| part.len()).sum()).max();
    let spare = plan.scratch(most.unwrap_or(0));

    for (distance, count) in rounds {
        let (to, from) = (plan.after(distance), plan.before(distance));
        arcs(size, to, count).for_each(|arc| plan.send(to, input.part(bytes(arc))));
        // While `sums` holds nothing, arrivals land there and the input is added to them, which spares a copy.
        let (mut operands, mut used) = (SmallVec::<[(Row, Row); 2]>::new(), 0);
        for part in arriving(count) {
            let (into, len) = (sums.part(part.clone()), part.len());
            let landing = if input == sums { spare.part(used..used + len) } else { into };
            plan.receive(from, landing);
            operands.push((if input == sums { landing } else { input.part(part) }, into));
            used += len;
        }
        plan.wait();
        operands.into_iter().for_each(|(other, into)| plan.combine(other, into));
        // Of an odd number of blocks, one is neither sent nor added to.
        for idle in arcs(size, plan.after(count), distance - count).map(bytes) {
            plan.copy(input.part(idle.clone()), sums.part(idle));
        }
        input = sums;
    }
    plan.copy(input.part(bytes(me..me + 1)), sums.part(bytes(me..me + 1)));
}
