//! Recursive doubling: pairs swap their partials, and both combine them in the same order, to the same bits.
//!
//! The first members pair up beforehand, and one of each pair sits out, so that a power of two are left.

use super::reduce::Partial;
use crate::collective::Plan;
use crate::collective::schedule::Row;

/// What a member does with another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Move {
    /// Sends its partial.
    Give,
    /// Receives the other's partial, and combines the two.
    Absorb,
    /// Receives the result.
    Take,
}

/// The moves of member `me` of `size`, each with the other member.
pub(crate) fn moves(size: usize, me: usize) -> Vec<(Move, usize)> {
    let pairs = size - (1 << size.ilog2());
    let is_paired = me < 2 * pairs;
    if is_paired && me.is_multiple_of(2) {
        return vec![(Move::Give, me + 1), (Move::Take, me + 1)];
    }
    let seat = if is_paired { me / 2 } else { me - pairs };
    let others = (0..size.ilog2()).map(|round| seat ^ (1 << round));
    let partners = others.map(|other| if other < pairs { 2 * other + 1 } else { other + pairs });
    let swaps = partners.flat_map(|partner| [(Move::Give, partner), (Move::Absorb, partner)]);
    let with_idler = |what| is_paired.then(|| (what, me - 1));
    with_idler(Move::Absorb).into_iter().chain(swaps).chain(with_idler(Move::Give)).collect()
}

/// Plans the moves that are left, for a partial that is now in `value`.
pub(crate) fn double(plan: &mut Plan<'_>, moves: &[(Move, usize)], value: Row, home: Row) {
    let mut partial = Partial::new(value, home);
    for &(what, member) in moves {
        match what {
            Move::Give => plan.send(member, partial.value),
            Move::Absorb => partial.absorb(plan, member),
            Move::Take => {
                plan.wait();
                plan.receive(member, home);
                return plan.wait();
            }
        }
    }
    partial.settle(plan);
}
