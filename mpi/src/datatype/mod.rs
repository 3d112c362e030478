//! Datatypes.
//!
//! A message is the bytes of its elements, end to end. A datatype says where those lie, as a shape that the library
//! gathers from one slice at a time: nothing is packed ahead of a send.

pub mod arrays;
pub mod construct;
pub mod external;
mod map;
pub mod pack;
pub mod predefined;
pub mod recipe;
mod signature;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use stratos::raw::Buffer;

use self::map::TypeMap;
use self::recipe::Recipe;
use crate::attribute::{self, Noted, Notes};
use crate::prelude::*;

pub struct Datatype {
    pub map: TypeMap,
    recipe: Recipe,
    is_committed: AtomicBool,
    notes: Notes,
}

object!(Datatype, "datatype", MPI_DATATYPE_NULL, MPI_ERR_TYPE);

impl Noted for Datatype {
    fn notes(&self) -> &Notes {
        &self.notes
    }
}

impl Datatype {
    fn new(map: TypeMap, recipe: Recipe) -> Datatype {
        Datatype { map, recipe, is_committed: AtomicBool::new(false), notes: Notes::default() }
    }

    /// The bytes of `count` of these at `buf`.
    pub fn describe(&self, buf: Memory, count: usize) -> Result<Buffer> {
        ensure!(self.is_committed.load(Relaxed), MPI_ERR_TYPE, "the datatype has not been committed");
        let mut buffer = Buffer::default();
        let pushed = buffer.push_shape(buf.0, &self.map.shape, self.map.extent(), count);
        pushed.map_err(|error| Error::new(MPI_ERR_COUNT, error.to_string()))?;
        if !buffer.is_empty() {
            ensure!(!buf.is_in_place(), MPI_ERR_BUFFER, "MPI_IN_PLACE is not allowed here");
            // With `MPI_BOTTOM` the datatype has addresses, and none lies in the first page.
            ensure!(
                !buf.0.is_null() || self.map.true_bounds().0 >= 4096,
                MPI_ERR_BUFFER,
                "the buffer is a null pointer"
            );
        }
        Ok(buffer)
    }
}

/// The bytes in a buffer, in the common case that needs no object: a plain predefined type, at a real address.
#[inline(always)]
pub fn plain_len(buf: Memory, count: impl Integer, datatype: Handle<Datatype>) -> Option<usize> {
    if buf.0.addr() <= MPI_IN_PLACE {
        return None;
    }
    Some(u32::try_from(count.signed()).ok()? as usize * predefined::plain_size(datatype)?)
}

/// As [`Datatype::describe`], for a handle.
#[inline]
pub fn describe(buf: Memory, count: usize, datatype: Handle<Datatype>) -> Result<Buffer> {
    match plain_len(buf, count as isize, datatype) {
        Some(len) => Ok(Buffer::new(buf.0, len)),
        None => datatype.get()?.describe(buf, count),
    }
}

pub fn type_commit(datatype: Out<Datatype>) -> Result<()> {
    datatype.get().get()?.is_committed.store(true, Relaxed);
    Ok(())
}

pub fn type_free(place: Out<Datatype>) -> Result<()> {
    let datatype = place.get().get()?;
    ensure!(!datatype.is_predefined(), MPI_ERR_TYPE, "a predefined datatype cannot be freed");
    if datatype.is_last_handle() {
        attribute::delete_all(&datatype)?;
    }
    Handle::free(place)
}

pub fn type_size<C: Integer>(datatype: Handle<Datatype>, size: &Cell<C>) -> Result<()> {
    size.set(C::or_undefined(Some(datatype.get()?.map.size())));
    Ok(())
}

fn give_bounds<A: Integer>((lower, upper): (isize, isize), lb: &Cell<A>, extent: &Cell<A>) -> Result<()> {
    lb.set(A::fit(lower)?);
    extent.set(A::fit(upper - lower)?);
    Ok(())
}

pub fn type_get_extent<A: Integer>(datatype: Handle<Datatype>, lb: &Cell<A>, extent: &Cell<A>) -> Result<()> {
    give_bounds(datatype.get()?.map.bounds(), lb, extent)
}

pub fn type_get_true_extent<A: Integer>(datatype: Handle<Datatype>, lb: &Cell<A>, extent: &Cell<A>) -> Result<()> {
    give_bounds(datatype.get()?.map.true_bounds(), lb, extent)
}
