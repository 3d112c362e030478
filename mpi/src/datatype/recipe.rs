//! The arguments that a datatype was made with, which a program can ask to have back.

use super::Datatype;
use crate::boundary::number::Width;
use crate::prelude::*;

pub struct Recipe {
    combiner: c_int,
    /// By their [`Width`], each in the order given.
    numbers: [Vec<isize>; 3],
    datatypes: Vec<Ref<Datatype>>,
}

/// The methods that note an argument give it back, in the form in which it is used.
impl Recipe {
    pub fn new(combiner: c_int) -> Recipe {
        Recipe { combiner, numbers: Default::default(), datatypes: Vec::new() }
    }

    pub fn number<N: Integer>(&mut self, number: N) -> isize {
        self.numbers[N::WIDTH as usize].push(number.signed());
        number.signed()
    }

    pub fn count(&mut self, count: impl Integer) -> Result<usize> {
        self.number(count).count()
    }

    pub fn numbers(&mut self, numbers: Array<impl Integer>, len: usize) -> Result<Vec<isize>> {
        Ok(numbers.read(len)?.into_iter().map(|number| self.number(number)).collect())
    }

    pub fn datatype(&mut self, datatype: Handle<Datatype>) -> Result<Ref<Datatype>> {
        datatype.get().inspect(|datatype| self.datatypes.push(datatype.clone()))
    }
}

/// The functions with no `_c` cannot give large counts.
fn check_small(datatype: Handle<Datatype>) -> Result<()> {
    let is_small = datatype.get()?.recipe.numbers[Width::Count as usize].is_empty();
    ensure!(is_small, MPI_ERR_TYPE, "the datatype was made with large counts: call the twin whose name ends in _c");
    Ok(())
}

pub fn type_get_envelope(
    datatype: Handle<Datatype>,
    integers: &Cell<c_int>,
    addresses: &Cell<c_int>,
    datatypes: &Cell<c_int>,
    combiner: &Cell<c_int>,
) -> Result<()> {
    check_small(datatype)?;
    type_get_envelope_c(datatype, integers, addresses, &Cell::new(0), datatypes, combiner)
}

pub fn type_get_envelope_c<C: Integer>(
    datatype: Handle<Datatype>,
    integers: &Cell<C>,
    addresses: &Cell<C>,
    counts: &Cell<C>,
    datatypes: &Cell<C>,
    combiner: &Cell<c_int>,
) -> Result<()> {
    let recipe = &datatype.get()?.recipe;
    for (place, numbers) in [integers, addresses, counts].into_iter().zip(&recipe.numbers) {
        place.set(C::fit(numbers.len())?);
    }
    datatypes.set(C::fit(recipe.datatypes.len())?);
    combiner.set(recipe.combiner);
    Ok(())
}

fn write_all<N: Integer>(recipe: &Recipe, room: impl Integer, place: Array<N>) -> Result<()> {
    let numbers = &recipe.numbers[N::WIDTH as usize];
    ensure!(numbers.len() <= room.count()?, MPI_ERR_ARG, "an array has no room for its {} numbers", numbers.len());
    place.write(room, numbers.iter().map(|&number| N::exactly(number).expect("it was given in that type")))
}

fn contents<C: Integer>(
    datatype: Handle<Datatype>,
    room: [C; 3],
    integers: Array<c_int>,
    addresses: Array<isize>,
    datatypes: Array<Handle<Datatype>>,
) -> Result<()> {
    let recipe = &datatype.get()?.recipe;
    ensure!(recipe.combiner != MPI_COMBINER_NAMED, MPI_ERR_TYPE, "a predefined datatype has no contents");
    ensure!(
        recipe.datatypes.len() <= room[2].count()?,
        MPI_ERR_ARG,
        "there is no room for {} datatypes",
        recipe.datatypes.len()
    );
    write_all(recipe, room[0], integers)?;
    write_all(recipe, room[1], addresses)?;
    datatypes.write(room[2], recipe.datatypes.iter().cloned().map(Entry::give))
}

pub fn type_get_contents(
    datatype: Handle<Datatype>,
    max_integers: c_int,
    max_addresses: c_int,
    max_datatypes: c_int,
    integers: Array<c_int>,
    addresses: Array<isize>,
    datatypes: Array<Handle<Datatype>>,
) -> Result<()> {
    check_small(datatype)?;
    contents(datatype, [max_integers, max_addresses, max_datatypes], integers, addresses, datatypes)
}

pub fn type_get_contents_c(
    datatype: Handle<Datatype>,
    max_integers: i64,
    max_addresses: i64,
    max_counts: i64,
    max_datatypes: i64,
    integers: Array<c_int>,
    addresses: Array<isize>,
    counts: Array<i64>,
    datatypes: Array<Handle<Datatype>>,
) -> Result<()> {
    write_all(&datatype.get()?.recipe, max_counts, counts)?;
    contents(datatype, [max_integers, max_addresses, max_datatypes], integers, addresses, datatypes)
}
