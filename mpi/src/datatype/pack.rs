//! Packing. Packed data is the same bytes as a message.

use stratos::raw::Buffer;

use super::{Datatype, describe};
use crate::comm::Comm;
use crate::prelude::*;

/// An empty `Vec` with room for `len` bytes.
pub fn allocate(len: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    ensure!(bytes.try_reserve_exact(len).is_ok(), MPI_ERR_NO_MEM, "cannot allocate {len} bytes");
    Ok(bytes)
}

/// A packed copy of one of the program's buffers.
pub fn to_vec(buffer: &Buffer) -> Result<Vec<u8>> {
    let mut bytes = allocate(buffer.len())?;
    // SAFETY: the program vouches for its buffer, and the copy fills all of the new one.
    unsafe {
        buffer.copy_to(&Buffer::new(bytes.as_mut_ptr(), buffer.len()));
        bytes.set_len(buffer.len());
    }
    Ok(bytes)
}

/// The next `len` bytes of the program's packed buffer of `size`, which the position then passes.
pub(super) fn take<C: Integer>(packed: Memory, size: C, position: &Cell<C>, len: usize) -> Result<Buffer> {
    let (size, start) = (size.count()?, position.get().signed());
    ensure!((0..=size as isize).contains(&start), MPI_ERR_ARG, "the position is {start} in a buffer of {size} bytes");
    let left = size - start as usize;
    ensure!(len <= left, MPI_ERR_TRUNCATE, "the data has {len} bytes, but the packed buffer has {left} left");
    ensure!(len == 0 || !packed.0.is_null(), MPI_ERR_BUFFER, "the packed buffer is a null pointer");
    position.set(C::fit(start as usize + len)?);
    Ok(Buffer::new(packed.offset(start).0, len))
}

pub fn pack<C: Integer>(
    data: Memory,
    count: C,
    datatype: Handle<Datatype>,
    packed: Memory,
    size: C,
    position: &Cell<C>,
    comm: Handle<Comm>,
) -> Result<()> {
    let data = comm.get().and(describe(data, count.count()?, datatype))?;
    // SAFETY: the program vouches for both buffers.
    unsafe { data.copy_to(&take(packed, size, position, data.len())?) };
    Ok(())
}

pub fn unpack<C: Integer>(
    packed: Memory,
    size: C,
    position: &Cell<C>,
    data: Memory,
    count: C,
    datatype: Handle<Datatype>,
    comm: Handle<Comm>,
) -> Result<()> {
    let data = comm.get().and(describe(data, count.count()?, datatype))?;
    // SAFETY: the program vouches for both buffers.
    unsafe { take(packed, size, position, data.len())?.copy_to(&data) };
    Ok(())
}

pub fn pack_size<C: Integer>(count: C, datatype: Handle<Datatype>, comm: Handle<Comm>, size: &Cell<C>) -> Result<()> {
    size.set(C::or_undefined(comm.get().and(datatype.get())?.map.size().checked_mul(count.count()?)));
    Ok(())
}
