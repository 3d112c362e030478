//! Scans: each member gets the combination of the inputs before its own, and in an inclusive one of its own too.

use super::LONG;
use super::reduce::rows;
use crate::collective::Plan;
use crate::collective::schedule::Row;
use crate::data::Layout;

/// The pieces in which a long scan passes along the members. Trades the time for the first to arrive against their number.
const PIECE: usize = 2 * LONG;

/// An exclusive scan leaves the first member's output as it is.
pub(crate) fn scan(plan: &mut Plan<'_>, input: Option<Layout>, output: Layout, inclusive: bool) {
    let (input, home) = rows(plan, input, &output);
    // It includes this member's input, and is what the next members get.
    let total = if inclusive { home } else { plan.scratch(input.len) };
    let before = (!inclusive).then_some(home);
    if input.len / PIECE >= plan.size / 2 && input.len >= PIECE {
        pass_along(plan, input, total, before);
    } else {
        double(plan, input, total, before);
    }
    if inclusive || plan.me > 0 {
        plan.copy(home, output);
    }
}

/// After each round, `total` covers twice as many members.
fn double(plan: &mut Plan<'_>, input: Row, total: Row, before: Option<Row>) {
    let (size, me, spare) = (plan.size, plan.me, plan.scratch(input.len));
    plan.copy(input, total);
    for distance in (0..).map(|round| 1 << round).take_while(|&distance| distance < size) {
        if me + distance < size {
            plan.send(me + distance, total);
        }
        if me >= distance {
            let landing = before.filter(|_| distance == 1).unwrap_or(spare);
            plan.receive(me - distance, landing);
            plan.wait();
            plan.combine(landing, total);
            before.filter(|_| distance > 1).inspect(|&before| plan.combine(landing, before));
        }
    }
}

/// A pipeline, in which each member sends and receives each byte once.
fn pass_along(plan: &mut Plan<'_>, input: Row, total: Row, before: Option<Row>) {
    let (me, piece) = (plan.me, PIECE.next_multiple_of(plan.operation().element));
    let spare = plan.scratch(piece);
    for part in (0..input.len).step_by(piece).map(|start| start..input.len.min(start + piece)) {
        let total = total.part(part.clone());
        plan.copy(input.part(part.clone()), total);
        let landing = before.map_or(spare.part(0..part.len()), |before| before.part(part));
        if me > 0 {
            plan.receive(me - 1, landing);
        }
        plan.wait();
        if me > 0 {
            plan.combine(landing, total);
        }
        if me + 1 < plan.size {
            plan.send(me + 1, total);
        }
    }
}
