//! Trees over the members, in which every branch holds members that follow each other.

use std::ops::Range;

use smallvec::SmallVec;

use super::{LONG, WINDOW};
use crate::collective::Plan;
use crate::data::Layout;

/// One member's place in a tree.
pub(super) struct Tree {
    pub parent: Option<usize>,
    /// The members of its own branch, itself included.
    pub members: Range<usize>,
    /// Each child and its branch, the largest first. In a binomial tree, that is also the farthest first.
    pub children: SmallVec<[(usize, Range<usize>); 8]>,
}

impl Tree {
    /// Halves the members again and again. The half that lacks the head gets its own, so the depth is logarithmic.
    pub fn binomial(plan: &Plan<'_>, root: usize) -> Tree {
        let mut tree = Tree { parent: None, members: 0..plan.size, children: SmallVec::new() };
        let (mut head, mut kept) = (root, 0..plan.size);
        while kept.len() > 1 {
            let middle = kept.start + kept.len().div_ceil(2);
            let (low, high) = (kept.start..middle, middle..kept.end);
            let (near, far) = if head < middle { (low, high) } else { (high, low) };
            if far.contains(&plan.me) {
                (tree.parent, tree.members) = (Some(head), far.clone());
                (head, kept) = (far.start, far);
            } else {
                tree.children.extend((head == plan.me).then_some((far.start, far)));
                kept = near;
            }
        }
        tree
    }

    /// Every other member is a child of the root, so that no byte travels twice.
    pub fn flat(plan: &Plan<'_>, root: usize) -> Tree {
        if plan.me != root {
            return Tree { parent: Some(root), members: plan.me..plan.me + 1, children: SmallVec::new() };
        }
        let children = (1..plan.size).map(|distance| plan.after(distance)).map(|child| (child, child..child + 1));
        Tree { parent: None, members: 0..plan.size, children: children.collect() }
    }

    /// Moves data from the root to the leaves. `span` gives what a branch gets.
    pub fn descend(&self, plan: &mut Plan<'_>, span: impl Fn(Range<usize>) -> Layout) {
        if let Some(parent) = self.parent {
            plan.receive(parent, span(self.members.clone()));
            plan.wait();
        }
        for children in self.children.chunks(WINDOW) {
            for (child, branch) in children {
                let data = span(branch.clone());
                // A child cannot pass on a long message before it has all of it, so that one has the link to itself.
                let goes_alone = branch.len() > 1 && data.len() >= LONG;
                plan.send(*child, data);
                if goes_alone {
                    plan.wait();
                }
            }
            plan.wait();
        }
    }

    /// Moves data from the leaves to the root. `span` gives what a branch gives.
    pub fn ascend(&self, plan: &mut Plan<'_>, span: impl Fn(Range<usize>) -> Layout) {
        for children in self.children.chunks(WINDOW) {
            children.iter().rev().for_each(|(child, branch)| plan.receive(*child, span(branch.clone())));
            plan.wait();
        }
        if let Some(parent) = self.parent {
            plan.send(parent, span(self.members.clone()));
            plan.wait();
        }
    }
}
