//! All-to-all.

use super::WINDOW;
use crate::collective::{Blocks, Plan};
use crate::data::Layout;

/// Blocks of up to this many bytes are relayed, in a group of at least this many. Trades bytes against messages.
const RELAYED_BLOCK: usize = 256;
const RELAYING_GROUP: usize = 8;

pub(crate) fn alltoall(plan: &mut Plan<'_>, from: Option<Blocks>, to: Blocks) {
    let even = to.even_len().filter(|_| from.as_ref().is_none_or(|from| from.even_len() == to.even_len()));
    match (even, from) {
        (Some(block @ ..=RELAYED_BLOCK), from) if plan.size >= RELAYING_GROUP => {
            relay(plan, from.as_ref().unwrap_or(&to), &to, block);
        }
        (_, Some(from)) => send_straight(plan, &from, &to),
        (_, None) => swap(plan, &to),
    }
}

/// Bruck's algorithm. Slot `i` holds a block that travels `i` places in all, and it moves in the rounds for the bits of `i`.
fn relay(plan: &mut Plan<'_>, from: &Blocks, to: &Blocks, block: usize) {
    let (size, me) = (plan.size, plan.me);
    let (slots, spare) = (plan.scratch(size * block), plan.scratch(size / 2 * block));
    let wrap = (size - me) * block;
    plan.copy(from.span(me..size), slots.part(0..wrap));
    plan.copy(from.span(0..me), slots.part(wrap..slots.len));
    for distance in (0..).map(|round| 1 << round).take_while(|&distance| distance < size) {
        let (run, whole_runs, mut moving) = (distance * block, size / (2 * distance), Layout::default());
        moving.push_strided(slots.start.wrapping_add(run), run, 2 * run as isize, whole_runs);
        let rest = slots.part(slots.len.min((2 * whole_runs + 1) * run)..slots.len);
        moving.push(rest.start, rest.len);

        let landing = spare.part(0..moving.len());
        plan.send(plan.after(distance), moving.clone());
        plan.receive(plan.before(distance), landing);
        plan.wait();
        plan.copy(landing, moving);
    }
    (0..size).for_each(|slot| plan.copy(slots.part(slot * block..(slot + 1) * block), to.get(plan.before(slot))));
}

/// An empty block takes no message, and so no link: a sparse exchange costs only what it moves.
fn send_straight(plan: &mut Plan<'_>, from: &Blocks, to: &Blocks) {
    let size = plan.size;
    for distances in (1..size).step_by(WINDOW).map(|first| first..size.min(first + WINDOW)) {
        plan.wait();
        for distance in distances.clone() {
            let block = from.get(plan.after(distance));
            if block.len() > 0 {
                plan.send(plan.after(distance), block);
            }
        }
        for distance in distances {
            let block = to.get(plan.before(distance));
            if block.len() > 0 {
                plan.receive(plan.before(distance), block);
            }
        }
    }
    plan.copy(from.get(plan.me), to.get(plan.me));
}

/// In place, with room for only one block more. In each round the members pair up whose indices have one sum.
fn swap(plan: &mut Plan<'_>, blocks: &Blocks) {
    let (size, me) = (plan.size, plan.me);
    let spare = plan.scratch((0..size).map(|member| blocks.get(member).len()).max().unwrap_or(0));
    for partner in (0..size).map(|sum| (sum + size - me) % size).filter(|&partner| partner != me) {
        let block = blocks.get(partner);
        if block.len() > 0 {
            let leaving = spare.part(0..block.len());
            plan.copy(block.clone(), leaving);
            plan.send(partner, leaving);
            plan.receive(partner, block);
            plan.wait();
        }
    }
}
