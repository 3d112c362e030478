//! Reduce, allreduce and reduce-scatter. A long reduction is a reduce-scatter, and then a gather.

use std::ops::Range;

use super::doubling::{double, moves};
use super::tree::Tree;
use super::{LONG, even_cuts, ring};
use crate::collective::Plan;
use crate::collective::schedule::Row;
use crate::data::Layout;

/// A reduction's input and the room for its result, each in a row. They are the same row if it is done in place.
#[inline(always)]
pub(super) fn rows(plan: &mut Plan<'_>, input: Option<Layout>, output: &Layout) -> (Row, Row) {
    match input {
        Some(input) => (readable(plan, input), Row::of(output).unwrap_or_else(|| plan.scratch(output.len()))),
        None => {
            let row = readable(plan, output.clone());
            (row, row)
        }
    }
}

#[inline(always)]
fn readable(plan: &mut Plan<'_>, data: Layout) -> Row {
    let row = Row::of(&data).unwrap_or_else(|| plan.scratch(data.len()));
    plan.copy(data, row);
    row
}

/// The combination of the inputs of some members that follow each other. It grows at either end, so their order holds.
pub(super) struct Partial {
    /// The input, which is never written, or else the home or the spare.
    pub value: Row,
    home: Row,
    spare: Option<Row>,
}

impl Partial {
    pub fn new(input: Row, home: Row) -> Partial {
        Partial { value: input, home, spare: None }
    }

    /// Receives the partial of the members that `member` stands for, waits for the round, and takes that in.
    #[inline(always)]
    pub fn absorb(&mut self, plan: &mut Plan<'_>, member: usize) {
        let (is_lower, len) = (member < plan.me, self.home.len);
        let is_input = self.value != self.home && Some(self.value) != self.spare;
        let needs_home = self.value == self.home || (is_lower && is_input);
        let landing = if needs_home { *self.spare.get_or_insert_with(|| plan.scratch(len)) } else { self.home };
        plan.receive(member, landing);
        plan.wait();
        if !is_lower {
            plan.combine(std::mem::replace(&mut self.value, landing), landing);
            return;
        } else if is_input {
            self.settle(plan);
        }
        plan.combine(landing, self.value);
    }

    /// Brings the value home.
    pub fn settle(&mut self, plan: &mut Plan<'_>) {
        plan.copy(std::mem::replace(&mut self.value, self.home), self.home);
    }
}

/// Where a long reduction's blocks start. One that is short, or has too few elements, is not cut.
fn cuts(plan: &Plan<'_>, len: usize) -> Option<impl Fn(usize) -> usize + Copy + use<>> {
    let element = plan.operation().element;
    (len >= LONG && len / element >= plan.size).then(|| even_cuts(len, element, plan.size))
}

fn span(row: Row, cut: impl Fn(usize) -> usize) -> impl Fn(Range<usize>) -> Layout {
    move |members| row.part(cut(members.start)..cut(members.end)).into()
}

/// `output` counts only at the root.
pub(crate) fn reduce(plan: &mut Plan<'_>, root: usize, input: Option<Layout>, mut output: Layout) {
    let tree = Tree::binomial(plan, root);
    if let (Some(input), Some(parent)) = (&input, tree.parent) {
        if tree.children.is_empty() && cuts(plan, input.len()).is_none() {
            return plan.send(parent, input.clone());
        }
        output = plan.scratch(input.len()).into();
    }
    let (input, home) = rows(plan, input, &output);
    if let Some(cut) = cuts(plan, input.len) {
        combine_blocks(plan, input, home, cut);
        tree.ascend(plan, span(home, cut));
    } else {
        let mut partial = Partial::new(input, home);
        tree.children.iter().rev().for_each(|&(child, _)| partial.absorb(plan, child));
        match tree.parent {
            Some(parent) => plan.send(parent, partial.value),
            None => partial.settle(plan),
        }
    }
    plan.copy(home, output);
}

pub(crate) fn allreduce(plan: &mut Plan<'_>, input: Option<Layout>, output: Layout) {
    let (input, home) = rows(plan, input, &output);
    match cuts(plan, input.len) {
        Some(cut) => {
            combine_blocks(plan, input, home, cut);
            ring::circulate(plan, None, span(home, cut));
        }
        None => double(plan, &moves(plan.size, plan.me), input, home),
    }
    plan.copy(home, output);
}

/// `cuts` has the start of each member's block in the input, and then its end. In place, `output` holds the input, and
/// the result goes to its front.
pub(crate) fn reduce_scatter(plan: &mut Plan<'_>, input: Option<Layout>, output: Layout, cuts: &[usize]) {
    let block = cuts[plan.me]..cuts[plan.me + 1];
    let in_place = input.is_none();
    let input = readable(plan, input.unwrap_or_else(|| output.clone()));
    let sums = plan.scratch(input.len);
    if plan.operation().commutative || input.len >= LONG {
        combine_blocks(plan, input, sums, |member| cuts[member]);
    } else {
        double(plan, &moves(plan.size, plan.me), input, sums);
        plan.wait();
    }
    if in_place { plan.copy_to_front(sums.part(block), output) } else { plan.copy(sums.part(block), output) }
}

/// Leaves this member's block of `sums` fully combined.
fn combine_blocks(plan: &mut Plan<'_>, input: Row, sums: Row, cut: impl Fn(usize) -> usize) {
    if plan.operation().commutative {
        return ring::condense(plan, input, sums, cut);
    }
    // Each block goes straight to its member, which hears from the others in falling order, round the group.
    let block = |member| cut(member)..cut(member + 1);
    let home = sums.part(block(plan.me));
    let (landing, higher) = (plan.scratch(home.len), plan.scratch(home.len));
    plan.copy(input.part(block(plan.me)), home);
    for distance in 1..plan.size {
        let (to, from, is_last) = (plan.after(distance), plan.before(distance), plan.before(distance) == plan.size - 1);
        plan.send(to, input.part(block(to)));
        plan.receive(from, if is_last { higher } else { landing });
        plan.wait();
        if !is_last {
            plan.combine(landing, if from < plan.me { home } else { higher });
        }
    }
    if plan.me < plan.size - 1 {
        plan.combine(home, higher);
        plan.copy(higher, home);
    }
}
