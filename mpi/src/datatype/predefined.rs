//! The predefined datatypes. Those of Fortran have the sizes that its compilers use by default.

use std::num::NonZeroU8;
use std::sync::atomic::AtomicBool;

use self::Kind::*;
use super::{Datatype, Recipe, TypeMap};
use crate::attribute::Notes;
use crate::prelude::*;

/// What the bits of an element mean.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Signed,
    Unsigned,
    Real,
    Complex,
    LongDouble,
    LongDoubleComplex,
    Logical,
    Byte,
    /// It takes part in no predefined operation.
    Opaque,
}

/// A basic element.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Element {
    pub kind: Kind,
    pub size: usize,
    /// Its size in the representation `external32`.
    pub external_size: usize,
}

impl Element {
    pub fn alignment(&self) -> usize {
        if matches!(self.kind, Complex | LongDoubleComplex) { self.size / 2 } else { self.size }
    }
}

const fn element(kind: Kind, size: usize) -> Element {
    Element { kind, size, external_size: size }
}

const PLAIN: &[(Element, &[usize])] = &[
    (element(Signed, 1), &[MPI_INT8_T, MPI_SIGNED_CHAR, MPI_INTEGER1]),
    (element(Signed, 2), &[MPI_INT16_T, MPI_SHORT, MPI_INTEGER2]),
    (element(Signed, 4), &[MPI_INT32_T, MPI_INT, MPI_INTEGER, MPI_INTEGER4]),
    (element(Signed, 8), &[MPI_INT64_T, MPI_LONG_LONG, MPI_AINT, MPI_COUNT, MPI_OFFSET, MPI_INTEGER8]),
    (element(Signed, 16), &[MPI_INTEGER16]),
    (Element { external_size: 4, ..element(Signed, 8) }, &[MPI_LONG]),
    (element(Unsigned, 1), &[MPI_UINT8_T, MPI_UNSIGNED_CHAR]),
    (element(Unsigned, 2), &[MPI_UINT16_T, MPI_UNSIGNED_SHORT]),
    (element(Unsigned, 4), &[MPI_UINT32_T, MPI_UNSIGNED]),
    (element(Unsigned, 8), &[MPI_UINT64_T, MPI_UNSIGNED_LONG_LONG]),
    (Element { external_size: 4, ..element(Unsigned, 8) }, &[MPI_UNSIGNED_LONG]),
    // The standard does not reduce characters, but programs do.
    (element(if std::ffi::c_char::MIN == 0 { Unsigned } else { Signed }, 1), &[MPI_CHAR]),
    (element(Real, 2), &[MPI_REAL2]),
    (element(Real, 4), &[MPI_FLOAT, MPI_REAL, MPI_REAL4]),
    (element(Real, 8), &[MPI_DOUBLE, MPI_DOUBLE_PRECISION, MPI_REAL8]),
    (element(Real, 16), &[MPI_REAL16]),
    (element(Complex, 4), &[MPI_COMPLEX4]),
    (element(Complex, 8), &[MPI_C_FLOAT_COMPLEX, MPI_CXX_FLOAT_COMPLEX, MPI_COMPLEX, MPI_COMPLEX8]),
    (element(Complex, 16), &[MPI_C_DOUBLE_COMPLEX, MPI_CXX_DOUBLE_COMPLEX, MPI_DOUBLE_COMPLEX, MPI_COMPLEX16]),
    (element(Complex, 32), &[MPI_COMPLEX32]),
    (element(LongDouble, 16), &[MPI_LONG_DOUBLE]),
    (element(LongDoubleComplex, 32), &[MPI_C_LONG_DOUBLE_COMPLEX, MPI_CXX_LONG_DOUBLE_COMPLEX]),
    (element(Logical, 1), &[MPI_C_BOOL, MPI_CXX_BOOL, MPI_LOGICAL1]),
    (element(Logical, 2), &[MPI_LOGICAL2]),
    (element(Logical, 4), &[MPI_LOGICAL, MPI_LOGICAL4]),
    (element(Logical, 8), &[MPI_LOGICAL8]),
    (element(Logical, 16), &[MPI_LOGICAL16]),
    (element(Byte, 1), &[MPI_BYTE]),
    (element(Opaque, 1), &[MPI_PACKED, MPI_CHARACTER]),
    (Element { external_size: 2, ..element(Opaque, 4) }, &[MPI_WCHAR]),
];

/// Each is a struct of a value and an index.
const PAIRS: [(usize, [usize; 2]); 9] = [
    (MPI_FLOAT_INT, [MPI_FLOAT, MPI_INT]),
    (MPI_DOUBLE_INT, [MPI_DOUBLE, MPI_INT]),
    (MPI_LONG_INT, [MPI_LONG, MPI_INT]),
    (MPI_2INT, [MPI_INT, MPI_INT]),
    (MPI_SHORT_INT, [MPI_SHORT, MPI_INT]),
    (MPI_LONG_DOUBLE_INT, [MPI_LONG_DOUBLE, MPI_INT]),
    (MPI_2REAL, [MPI_REAL, MPI_REAL]),
    (MPI_2DOUBLE_PRECISION, [MPI_DOUBLE_PRECISION, MPI_DOUBLE_PRECISION]),
    (MPI_2INTEGER, [MPI_INTEGER, MPI_INTEGER]),
];

/// The handles of all the predefined datatypes are below this.
const HANDLES: usize = 0x300;

/// By its handle: each plain type's element.
static ELEMENTS: [Option<Element>; HANDLES] = {
    let (mut elements, mut row) = ([None; HANDLES], 0);
    while row < PLAIN.len() {
        let (element, mut handles) = PLAIN[row];
        while let [handle, rest @ ..] = handles {
            (elements[*handle], handles) = (Some(element), rest);
        }
        row += 1;
    }
    elements
};

/// Their sizes alone. Every message looks here.
static SIZES: [Option<NonZeroU8>; HANDLES] = {
    let (mut sizes, mut handle) = ([None; HANDLES], 0);
    while handle < HANDLES {
        if let Some(element) = ELEMENTS[handle] {
            sizes[handle] = NonZeroU8::new(element.size as u8);
        }
        handle += 1;
    }
    sizes
};

#[inline(always)]
pub fn plain_element(datatype: Handle<Datatype>) -> Option<Element> {
    *ELEMENTS.get(datatype.0)?
}

#[inline(always)]
pub fn plain_size(datatype: Handle<Datatype>) -> Option<usize> {
    Some((*SIZES.get(datatype.0)?)?.get().into())
}

fn pair_map(members: [usize; 2]) -> Result<TypeMap> {
    let [value, index] = members.map(|member| plain_element(Handle::new(member)).expect("a pair has plain members"));
    let mut map = TypeMap::of(value);
    map.push(value.size.next_multiple_of(index.alignment()) as isize, &TypeMap::of(index), 0, 1)?;
    map.padded()
}

pub fn predefine() -> Result<()> {
    let plain = PLAIN
        .iter()
        .flat_map(|&(element, handles)| handles.iter().map(move |&handle| (handle, Ok(TypeMap::of(element)))));
    for (handle, map) in plain.chain(PAIRS.map(|(handle, members)| (handle, pair_map(members)))) {
        let (_, name) = DATATYPE_NAMES.iter().find(|(other, _)| *other == handle).expect("it is in the ABI");
        let (recipe, is_committed) = (Recipe::new(MPI_COMBINER_NAMED), AtomicBool::new(true));
        Entry::predefine(handle, Datatype { map: map?, recipe, is_committed, notes: Notes::named(name) });
    }
    Ok(())
}

pub fn type_match_size(class: c_int, size: c_int, datatype: Out<Datatype>) -> Result<()> {
    let candidates = match class {
        MPI_TYPECLASS_INTEGER => &[MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8, MPI_INTEGER16][..],
        MPI_TYPECLASS_REAL => &[MPI_REAL2, MPI_REAL4, MPI_REAL8, MPI_REAL16],
        MPI_TYPECLASS_COMPLEX => &[MPI_COMPLEX4, MPI_COMPLEX8, MPI_COMPLEX16, MPI_COMPLEX32],
        _ => fail!(MPI_ERR_ARG, "{class} is no class of types"),
    };
    let found =
        candidates.iter().map(|&handle| Handle::new(handle)).find(|&each| plain_size(each) == Some(size as usize));
    datatype.set(found.ok_or_else(|| Error::new(MPI_ERR_ARG, format!("no type of that class has {size} bytes")))?);
    Ok(())
}

/// Only the predefined pairs exist.
pub fn type_get_value_index(value: Handle<Datatype>, index: Handle<Datatype>, pair: Out<Datatype>) -> Result<()> {
    value.get().and(index.get())?;
    let found = PAIRS.iter().find(|(_, members)| *members == [value.0, index.0]);
    pair.set(found.map_or(Handle::NULL, |&(handle, _)| Handle::new(handle)));
    Ok(())
}
