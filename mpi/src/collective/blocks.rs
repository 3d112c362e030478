//! The three ways in which MPI cuts a buffer into blocks: even, `v` and `w`.

use stratos::raw::{Blocks, Buffer};

use crate::datatype::Datatype;
use crate::prelude::*;

/// The first block, and the bytes from each to the next.
fn first(buf: Memory, count: impl Integer, datatype: Handle<Datatype>) -> Result<(Buffer, isize)> {
    let datatype = datatype.get()?;
    Ok((datatype.describe(buf, count.count()?)?, datatype.map.extent().wrapping_mul(count.signed())))
}

pub fn even(buf: Memory, count: impl Integer, datatype: Handle<Datatype>) -> Result<Blocks> {
    first(buf, count, datatype).map(|(first, stride)| Blocks::even(first, stride))
}

/// As `even`, as a list of `len`.
pub fn even_list(len: usize, buf: Memory, count: impl Integer, datatype: Handle<Datatype>) -> Result<Vec<Buffer>> {
    let (datatype, count) = (datatype.get()?, count.count()?);
    let stride = datatype.map.extent().wrapping_mul(count as isize);
    (0..len as isize).map(|index| block(&datatype, buf, stride.wrapping_mul(index), count)).collect()
}

fn block(datatype: &Datatype, buf: Memory, distance: isize, count: usize) -> Result<Buffer> {
    ensure!(count == 0 || !buf.is_in_place(), MPI_ERR_BUFFER, "MPI_IN_PLACE is not allowed here");
    datatype.describe(buf.offset(distance), count)
}

/// Blocks whose distances are in extents of their one datatype.
pub fn varied(
    len: usize,
    buf: Memory,
    counts: Array<impl Integer>,
    distances: Array<impl Integer>,
    datatype: Handle<Datatype>,
) -> Result<Vec<Buffer>> {
    let (datatype, places) = (datatype.get()?, counts.cells(len)?.iter().zip(distances.cells(len)?));
    let bytes = |extents: isize| datatype.map.extent().wrapping_mul(extents);
    places
        .map(|(count, distance)| block(&datatype, buf, bytes(distance.get().signed()), count.get().count()?))
        .collect()
}

/// Blocks that each have a datatype, and whose distances are in bytes. That of an empty one is not looked at.
pub fn mixed(
    len: usize,
    buf: Memory,
    counts: Array<impl Integer>,
    distances: Array<impl Integer>,
    datatypes: Array<Handle<Datatype>>,
) -> Result<Vec<Buffer>> {
    let (counts, distances, datatypes) = (counts.cells(len)?, distances.cells(len)?, datatypes.cells(len)?);
    let describe = |index: usize| match counts[index].get().count()? {
        0 => Ok(Buffer::default()),
        count => block(&*datatypes[index].get().get()?, buf, distances[index].get().signed(), count),
    };
    (0..len).map(describe).collect()
}
