//! The constructors of datatypes, but for those of arrays.

use std::sync::atomic::Ordering::Relaxed;

use super::map::times;
use super::{Datatype, Recipe, TypeMap};
use crate::attribute;
use crate::prelude::*;

/// Makes a datatype. `map` notes the arguments in the order in which the standard gives them back.
pub(super) fn construct(
    combiner: c_int,
    new: Out<Datatype>,
    map: impl FnOnce(&mut Recipe) -> Result<TypeMap>,
) -> Result<()> {
    let mut recipe = Recipe::new(combiner);
    create(new, Datatype::new(map(&mut recipe)?, recipe))
}

/// The bytes in one unit of a constructor's distances: an old type's extent, or for the `h` forms a byte.
fn unit(combiner: c_int, old: &TypeMap) -> isize {
    if matches!(combiner, MPI_COMBINER_VECTOR | MPI_COMBINER_INDEXED | MPI_COMBINER_INDEXED_BLOCK) {
        old.extent()
    } else {
        1
    }
}

pub fn type_dup(old: Handle<Datatype>, new: Out<Datatype>) -> Result<()> {
    let mut recipe = Recipe::new(MPI_COMBINER_DUP);
    let old = recipe.datatype(old)?;
    let copy = Entry::new(Datatype::new(old.map.clone(), recipe));
    copy.is_committed.store(old.is_committed.load(Relaxed), Relaxed);
    attribute::copy_all(&old, &copy)?;
    new.set(copy.give());
    Ok(())
}

pub fn type_contiguous(count: impl Integer, old: Handle<Datatype>, new: Out<Datatype>) -> Result<()> {
    construct(MPI_COMBINER_CONTIGUOUS, new, |recipe| recipe.datatype(old)?.map.array(recipe.count(count)?))
}

fn vector<C: Integer>(
    combiner: c_int,
    count: C,
    len: C,
    stride: impl Integer,
    old: Handle<Datatype>,
    new: Out<Datatype>,
) -> Result<()> {
    construct(combiner, new, |recipe| {
        let count = recipe.count(count)?;
        let len = recipe.count(len)?;
        let stride = recipe.number(stride);
        let old = recipe.datatype(old)?;
        old.map.array(len)?.repeated(times(stride, unit(combiner, &old.map))?, count)
    })
}

pub fn type_vector<C: Integer>(count: C, len: C, stride: C, old: Handle<Datatype>, new: Out<Datatype>) -> Result<()> {
    vector(MPI_COMBINER_VECTOR, count, len, stride, old, new)
}

pub fn type_create_hvector<C: Integer>(
    count: C,
    len: C,
    stride: impl Integer,
    old: Handle<Datatype>,
    new: Out<Datatype>,
) -> Result<()> {
    vector(MPI_COMBINER_HVECTOR, count, len, stride, old, new)
}

/// Blocks of an old type, whose lengths `lens` gives for their number.
fn indexed(
    combiner: c_int,
    count: impl Integer,
    lens: impl FnOnce(&mut Recipe, usize) -> Result<Vec<isize>>,
    distances: Array<impl Integer>,
    old: Handle<Datatype>,
    new: Out<Datatype>,
) -> Result<()> {
    construct(combiner, new, |recipe| {
        let (count, old, mut map) = (recipe.count(count)?, recipe.datatype(old)?, TypeMap::default());
        let (lens, unit) = (lens(recipe, count)?, unit(combiner, &old.map));
        for (len, distance) in lens.into_iter().cycle().zip(recipe.numbers(distances, count)?) {
            map.push(times(distance, unit)?, &old.map, old.map.extent(), len.count()?)?;
        }
        Ok(map)
    })
}

pub fn type_indexed<C: Integer>(
    count: C,
    lens: Array<C>,
    distances: Array<C>,
    old: Handle<Datatype>,
    new: Out<Datatype>,
) -> Result<()> {
    indexed(MPI_COMBINER_INDEXED, count, |recipe, count| recipe.numbers(lens, count), distances, old, new)
}

pub fn type_create_hindexed<C: Integer>(
    count: C,
    lens: Array<C>,
    distances: Array<impl Integer>,
    old: Handle<Datatype>,
    new: Out<Datatype>,
) -> Result<()> {
    indexed(MPI_COMBINER_HINDEXED, count, |recipe, count| recipe.numbers(lens, count), distances, old, new)
}

pub fn type_create_indexed_block<C: Integer>(
    count: C,
    len: C,
    distances: Array<C>,
    old: Handle<Datatype>,
    new: Out<Datatype>,
) -> Result<()> {
    indexed(MPI_COMBINER_INDEXED_BLOCK, count, |recipe, _| Ok(vec![recipe.number(len)]), distances, old, new)
}

pub fn type_create_hindexed_block<C: Integer>(
    count: C,
    len: C,
    distances: Array<impl Integer>,
    old: Handle<Datatype>,
    new: Out<Datatype>,
) -> Result<()> {
    indexed(MPI_COMBINER_HINDEXED_BLOCK, count, |recipe, _| Ok(vec![recipe.number(len)]), distances, old, new)
}

pub fn type_create_struct<C: Integer>(
    count: C,
    lens: Array<C>,
    distances: Array<impl Integer>,
    types: Array<Handle<Datatype>>,
    new: Out<Datatype>,
) -> Result<()> {
    construct(MPI_COMBINER_STRUCT, new, |recipe| {
        let (count, mut map) = (recipe.count(count)?, TypeMap::default());
        let blocks = recipe.numbers(lens, count)?.into_iter().zip(recipe.numbers(distances, count)?);
        for ((len, distance), member) in blocks.zip(types.read(count)?) {
            let member = recipe.datatype(member)?;
            map.push(distance, &member.map, member.map.extent(), len.count()?)?;
        }
        map.padded()
    })
}

pub fn type_create_resized<A: Integer>(old: Handle<Datatype>, lb: A, extent: A, new: Out<Datatype>) -> Result<()> {
    construct(MPI_COMBINER_RESIZED, new, |recipe| {
        recipe.datatype(old)?.map.clone().resized(recipe.number(lb), recipe.number(extent))
    })
}
