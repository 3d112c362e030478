//! Cartesian topologies.

use std::sync::Arc;

use super::{Topology, how_many};
use crate::boundary::number::index_below;
use crate::comm::{Comm, create};
use crate::prelude::*;

/// The last dimension varies fastest.
pub struct Grid(Vec<Dimension>);

#[derive(Clone, Copy)]
struct Dimension {
    size: usize,
    is_periodic: bool,
}

impl Dimension {
    /// The place of any coordinate, if it has one.
    fn place(self, coordinate: isize) -> Option<usize> {
        let size = self.size as isize;
        (self.is_periodic || (0..size).contains(&coordinate)).then(|| coordinate.rem_euclid(size) as usize)
    }
}

impl Grid {
    fn read(ndims: c_int, sizes: Array<c_int>, periods: Array<c_int>) -> Result<Grid> {
        let ndims = how_many(ndims, "dimensions", MPI_ERR_DIMS)?;
        let dimension = |(size, period)| {
            ensure!(size > 0, MPI_ERR_DIMS, "a dimension cannot have {size} ranks");
            Ok(Dimension { size: size as usize, is_periodic: period != 0 })
        };
        sizes.read(ndims)?.into_iter().zip(periods.read(ndims)?).map(dimension).collect::<Result<_>>().map(Grid)
    }

    /// The number of ranks in the dimensions from this one on.
    fn size_from(&self, first: usize) -> usize {
        self.0[first..].iter().fold(1, |size, dimension| size.saturating_mul(dimension.size))
    }

    fn coordinate(&self, rank: usize, axis: usize) -> usize {
        rank / self.size_from(axis + 1) % self.0[axis].size
    }

    fn coordinates(&self, rank: usize) -> impl ExactSizeIterator<Item = c_int> {
        (0..self.0.len()).map(move |axis| self.coordinate(rank, axis) as c_int)
    }

    fn shift(&self, rank: usize, axis: usize, distance: isize) -> Option<usize> {
        let (own, stride) = (self.coordinate(rank, axis), self.size_from(axis + 1));
        self.0[axis].place(own as isize + distance).map(|place| rank - own * stride + place * stride)
    }

    /// For each dimension, the one below and then the one above.
    pub(super) fn neighbors(&self, rank: usize) -> Vec<Option<usize>> {
        (0..self.0.len()).flat_map(|axis| [-1, 1].map(|distance| self.shift(rank, axis, distance))).collect()
    }
}

fn grid_of(comm: &Comm) -> Result<&Grid> {
    let Topology::Cartesian(grid) = super::of(comm)? else { fail!(MPI_ERR_TOPOLOGY, "the topology is not Cartesian") };
    Ok(grid)
}

pub fn cart_create(
    old: Handle<Comm>,
    ndims: c_int,
    sizes: Array<c_int>,
    periods: Array<c_int>,
    _reorder: c_int,
    new: Out<Comm>,
) -> Result<()> {
    let grid = Grid::read(ndims, sizes, periods)?;
    super::make(&*old.get()?, grid.size_from(0), Topology::Cartesian(grid), new)
}

pub fn cart_map(
    comm: Handle<Comm>,
    ndims: c_int,
    sizes: Array<c_int>,
    periods: Array<c_int>,
    rank: &Cell<c_int>,
) -> Result<()> {
    rank.set(c_int::or_undefined(super::map(&*comm.get()?, Grid::read(ndims, sizes, periods)?.size_from(0))?));
    Ok(())
}

pub fn cart_sub(old: Handle<Comm>, remain: Array<c_int>, new: Out<Comm>) -> Result<()> {
    let old = old.get()?;
    let (grid, rank) = (grid_of(&old)?, old.rank()?);
    let remain = remain.read(grid.0.len())?;
    let (kept, dropped): (Vec<_>, Vec<_>) = (0..remain.len()).partition(|&axis| remain[axis] != 0);
    let color = dropped.into_iter().fold(0, |color, axis| color * grid.0[axis].size + grid.coordinate(rank, axis));
    let topology = Topology::Cartesian(Grid(kept.into_iter().map(|axis| grid.0[axis]).collect()));
    create::give(old.split(Some(color as u64), 0, Some(Arc::new(topology)))?, Handle::NULL, new)
}

pub fn cartdim_get(comm: Handle<Comm>, ndims: &Cell<c_int>) -> Result<()> {
    ndims.set(c_int::fit(grid_of(&*comm.get()?)?.0.len())?);
    Ok(())
}

pub fn cart_get(
    comm: Handle<Comm>,
    room: c_int,
    sizes: Array<c_int>,
    periods: Array<c_int>,
    coordinates: Array<c_int>,
) -> Result<()> {
    let comm = comm.get()?;
    let grid = grid_of(&comm)?;
    sizes.write(room, grid.0.iter().map(|dimension| dimension.size as c_int))?;
    periods.write(room, grid.0.iter().map(|dimension| dimension.is_periodic.into()))?;
    coordinates.write(room, grid.coordinates(comm.rank()?))
}

pub fn cart_rank(comm: Handle<Comm>, coordinates: Array<c_int>, rank: &Cell<c_int>) -> Result<()> {
    let (comm, mut found) = (comm.get()?, 0);
    let grid = grid_of(&comm)?;
    for (dimension, coordinate) in grid.0.iter().zip(coordinates.read(grid.0.len())?) {
        let Some(place) = dimension.place(coordinate.signed()) else {
            fail!(MPI_ERR_ARG, "the coordinate {coordinate} is outside a dimension of {}", dimension.size)
        };
        found = found * dimension.size + place;
    }
    rank.set(c_int::fit(found)?);
    Ok(())
}

pub fn cart_coords(comm: Handle<Comm>, rank: c_int, room: c_int, coordinates: Array<c_int>) -> Result<()> {
    let comm = comm.get()?;
    coordinates.write(room, grid_of(&comm)?.coordinates(comm.index(rank, MPI_ERR_RANK)?))
}

pub fn cart_shift(
    comm: Handle<Comm>,
    direction: c_int,
    distance: c_int,
    source: &Cell<c_int>,
    destination: &Cell<c_int>,
) -> Result<()> {
    let comm = comm.get()?;
    let (grid, rank) = (grid_of(&comm)?, comm.rank()?);
    let Some(axis) = index_below(direction, grid.0.len()) else {
        fail!(MPI_ERR_ARG, "there is no direction {direction} among {} dimensions", grid.0.len())
    };
    for (place, distance) in [(source, -distance.signed()), (destination, distance.signed())] {
        place.set(grid.shift(rank, axis, distance).map_or(MPI_PROC_NULL, |rank| rank as c_int));
    }
    Ok(())
}
