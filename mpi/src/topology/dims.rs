//! Choosing the sides of a grid.

use super::how_many;
use crate::prelude::*;

/// Writes `product` as `count` factors of at most `largest`, in falling order. `divisors` are in rising order.
///
/// It gives the factors that differ least, and of those the ones whose first are least.
fn balance(product: usize, count: usize, largest: usize, divisors: &[usize]) -> Option<Vec<usize>> {
    if product == 1 || count == 0 {
        return (product == 1).then(|| vec![1; count]);
    }
    let mut best: Option<Vec<usize>> = None;
    let spread = |factors: &[usize]| factors[0] - factors[count - 1];
    let power = |base: usize, exponent: usize| base.saturating_pow(exponent as u32);
    let candidates = divisors.iter().take_while(|&&first| first <= largest);
    for &first in candidates.filter(|&&first| product.is_multiple_of(first) && power(first, count) >= product) {
        // To do better, all the others would have to be so large that their product is too.
        if best.as_ref().is_some_and(|best| power(first + 1 - spread(best), count - 1) > product / first) {
            break;
        }
        let found = balance(product / first, count - 1, first, divisors).map(|rest| [vec![first], rest].concat());
        best = best.into_iter().chain(found).min_by_key(|factors| spread(factors));
    }
    best
}

fn factors(product: usize, count: usize) -> Option<Vec<usize>> {
    let small = (1..=product.isqrt()).filter(|&divisor| product.is_multiple_of(divisor));
    let mut divisors: Vec<_> = small.flat_map(|divisor| [divisor, product / divisor]).collect();
    divisors.sort_unstable();
    divisors.dedup();
    balance(product, count, product, &divisors)
}

pub fn dims_create(nodes: c_int, ndims: c_int, sides: Array<c_int>) -> Result<()> {
    ensure!(nodes > 0, MPI_ERR_ARG, "a grid cannot have {nodes} nodes");
    let ndims = how_many(ndims, "dimensions", MPI_ERR_DIMS)?;
    let (free, fixed): (Vec<_>, Vec<_>) = sides.cells(ndims)?.iter().partition(|side| side.get() == 0);
    let left = fixed
        .iter()
        .try_fold(nodes, |left, side| (side.get() > 0 && left % side.get() == 0).then(|| left / side.get()));
    let Some(factors) = left.and_then(|left| factors(left as usize, free.len())) else {
        fail!(MPI_ERR_DIMS, "no grid of {nodes} nodes has the sides {:?}", sides.read(ndims)?)
    };
    free.into_iter().zip(factors).for_each(|(side, factor)| side.set(factor as c_int));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::factors;

    #[test]
    #[ntest::timeout(30_000)]
    fn no_three_factors_are_closer() {
        for product in 1..=400 {
            let pairs = (1..=product).flat_map(|a| (1..=a).map(move |b| (a, b)));
            let triples = pairs.filter(|(a, b)| product % (a * b) == 0 && product / (a * b) <= *b);
            let best = triples.map(|(a, b)| vec![a, b, product / (a * b)]).min_by_key(|triple| triple[0] - triple[2]);
            assert_eq!(factors(product, 3), best);
        }
    }

    #[test]
    #[ntest::timeout(30_000)]
    fn large_grids_are_quick() {
        assert_eq!(factors(2_147_483_647, 2), Some(vec![2_147_483_647, 1]));
        assert_eq!(factors(1 << 30, 30), Some(vec![2; 30]));
        for count in 1..20 {
            assert_eq!(factors(2_095_133_040, count).unwrap().iter().product::<usize>(), 2_095_133_040);
        }
    }
}
