//! Broadcast, gather and scatter.

use std::ops::Range;

use super::tree::Tree;
use super::{LONG, even_cuts, ring};
use crate::collective::schedule::Row;
use crate::collective::{Blocks, Plan};
use crate::data::Layout;

/// Blocks of up to this many bytes are gathered and scattered through a tree. Trades copies against messages at the root.
const SHORT_BLOCK: usize = 2 << 10;

/// A short message goes down a tree. A long one is scattered down it, and then all gather the blocks.
pub(crate) fn broadcast(plan: &mut Plan<'_>, root: usize, data: Layout) {
    let tree = Tree::binomial(plan, root);
    if data.len() < LONG || plan.size <= 2 {
        return tree.descend(plan, |_| data.clone());
    }
    let row = Row::of(&data).unwrap_or_else(|| plan.scratch(data.len()));
    if plan.me == root {
        plan.copy(data.clone(), row);
    }
    let cut = even_cuts(row.len, 1, plan.size);
    let span = |members: Range<usize>| row.part(cut(members.start)..cut(members.end)).into();
    tree.descend(plan, span);
    ring::circulate(plan, Some(root), span);
    if plan.me != root {
        plan.copy(row, data);
    }
}

/// The tree for a gather or a scatter. Of uneven blocks only the root knows the lengths, so nobody can pass them on.
fn tree_for(plan: &Plan<'_>, root: usize, own: Option<&Layout>, all: &Blocks) -> Tree {
    let len = all.even_len().map(|len| own.filter(|_| plan.me != root).map_or(len, Layout::len));
    if len.is_some_and(|len| len <= SHORT_BLOCK) { Tree::binomial(plan, root) } else { Tree::flat(plan, root) }
}

/// Room for the blocks of a branch at its head, which is its first member.
fn relay(plan: &mut Plan<'_>, tree: &Tree, block: usize) -> Blocks {
    let room = plan.scratch(block * tree.members.len());
    Blocks::in_a_row(room.start.wrapping_sub(block * plan.me), block)
}

/// Away from the root, `all` only says whether the blocks are even.
pub(crate) fn gather(plan: &mut Plan<'_>, root: usize, own: Option<Layout>, mut all: Blocks) {
    let tree = tree_for(plan, root, own.as_ref(), &all);
    match (own, tree.parent) {
        (Some(own), Some(parent)) if tree.children.is_empty() => return plan.send(parent, own),
        (Some(own), parent) => {
            if parent.is_some() {
                all = relay(plan, &tree, own.len());
            }
            plan.copy(own, all.get(plan.me));
        }
        (None, _) => {}
    }
    tree.ascend(plan, |members| all.span(members));
}

/// As for [`gather`].
pub(crate) fn scatter(plan: &mut Plan<'_>, root: usize, mut all: Blocks, own: Option<Layout>) {
    let tree = tree_for(plan, root, own.as_ref(), &all);
    match (&own, tree.parent) {
        (Some(own), Some(parent)) if tree.children.is_empty() => return plan.receive(parent, own.clone()),
        (Some(own), Some(_)) => all = relay(plan, &tree, own.len()),
        _ => {}
    }
    tree.descend(plan, |members| all.span(members));
    if let Some(own) = own {
        plan.copy(all.get(plan.me), own);
    }
}
