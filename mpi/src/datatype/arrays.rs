//! Datatypes for parts of an array of many dimensions.

use super::construct::construct;
use super::map::times;
use super::{Datatype, TypeMap};
use crate::prelude::*;

/// What is picked along one dimension of `size`: from `start`, blocks of `block` every `period`, as far as the end.
struct Pick {
    size: isize,
    start: isize,
    block: isize,
    period: isize,
}

impl Pick {
    /// Picks among copies of `row`, which is all the faster dimensions.
    fn of(&self, row: &TypeMap) -> Result<TypeMap> {
        let (&Pick { size, start, block, period }, mut map) = (self, TypeMap::default());
        let bytes = |rows| times(rows, row.extent());
        if start < size && block > 0 {
            let whole = if size - start < block { 0 } else { (size - start - block) / period + 1 };
            if whole > 0 {
                map.push(bytes(start)?, &row.array(block as usize)?, bytes(period.min(size))?, whole as usize)?;
            }
            let rest = start.saturating_add(whole.saturating_mul(period)).min(size);
            map.push(bytes(rest)?, row, row.extent(), (size - rest) as usize)?;
        }
        map.resized(0, bytes(size)?)
    }
}

fn nest(old: &TypeMap, mut picks: Vec<Pick>, order: isize) -> Result<TypeMap> {
    match order as c_int {
        MPI_ORDER_C => picks.reverse(),
        MPI_ORDER_FORTRAN => {}
        _ => fail!(MPI_ERR_ARG, "the order must be MPI_ORDER_C or MPI_ORDER_FORTRAN"),
    }
    picks.iter().try_fold(old.clone(), |row, pick| pick.of(&row))
}

fn dimensions(ndims: isize) -> Result<usize> {
    ensure!(ndims > 0, MPI_ERR_DIMS, "an array cannot have {ndims} dimensions");
    Ok(ndims as usize)
}

pub fn type_create_subarray<C: Integer>(
    ndims: c_int,
    sizes: Array<C>,
    subsizes: Array<C>,
    starts: Array<C>,
    order: c_int,
    old: Handle<Datatype>,
    new: Out<Datatype>,
) -> Result<()> {
    construct(MPI_COMBINER_SUBARRAY, new, |recipe| {
        let ndims = dimensions(recipe.number(ndims))?;
        let [sizes, blocks, starts] =
            [recipe.numbers(sizes, ndims)?, recipe.numbers(subsizes, ndims)?, recipe.numbers(starts, ndims)?];
        let pick = |dimension: usize| {
            let (size, block, start) = (sizes[dimension], blocks[dimension], starts[dimension]);
            let fits = (0..=size).contains(&block) && (0..=size - block).contains(&start);
            ensure!(fits, MPI_ERR_ARG, "dimension {dimension} has {size} elements, and so not {block} from {start}");
            Ok(Pick { size, start, block, period: isize::MAX })
        };
        nest(&recipe.datatype(old)?.map, (0..ndims).map(pick).collect::<Result<_>>()?, recipe.number(order))
    })
}

pub fn type_create_darray(
    size: c_int,
    rank: c_int,
    ndims: c_int,
    sizes: Array<impl Integer>,
    kinds: Array<c_int>,
    blocks: Array<c_int>,
    grid: Array<c_int>,
    order: c_int,
    old: Handle<Datatype>,
    new: Out<Datatype>,
) -> Result<()> {
    construct(MPI_COMBINER_DARRAY, new, |recipe| {
        let processes = recipe.number(size);
        let rank = recipe.number(rank);
        let ndims = dimensions(recipe.number(ndims))?;
        let sizes = recipe.numbers(sizes, ndims)?;
        let kinds = recipe.numbers(kinds, ndims)?;
        let blocks = recipe.numbers(blocks, ndims)?;
        let grid = recipe.numbers(grid, ndims)?;
        ensure!((0..processes).contains(&rank), MPI_ERR_RANK, "there is no rank {rank} among {processes}");
        let product = grid.iter().try_fold(1_isize, |product, &side| product.checked_mul(side).filter(|_| side > 0));
        ensure!(product == Some(processes), MPI_ERR_ARG, "the grid {grid:?} is not one of {processes} processes");

        let pick = |dimension: usize| {
            let (size, side) = (sizes[dimension].count()? as isize, grid[dimension]);
            let least = (size as usize).div_ceil(side as usize) as isize;
            let block = match (kinds[dimension] as c_int, blocks[dimension] as c_int) {
                (MPI_DISTRIBUTE_NONE, _) => return Ok(Pick { size, start: 0, block: size, period: isize::MAX }),
                (MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_DFLT_DARG) => least,
                (MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_DFLT_DARG) => 1,
                (MPI_DISTRIBUTE_BLOCK, block) if block as isize >= least => block as isize,
                (MPI_DISTRIBUTE_CYCLIC, block @ 1..) => block as isize,
                _ => fail!(
                    MPI_ERR_ARG,
                    "the distribution of dimension {dimension} is unknown, or its blocks are too small"
                ),
            };
            // The grid is in C's order, whatever the array's.
            let coordinate = rank / grid[dimension + 1..].iter().product::<isize>() % side;
            Ok(Pick { size, start: times(coordinate, block)?, block, period: times(side, block)? })
        };
        nest(&recipe.datatype(old)?.map, (0..ndims).map(pick).collect::<Result<_>>()?, recipe.number(order))
    })
}
