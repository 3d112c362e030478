//! Packing in `external32`: big-endian, with sizes that the standard fixes.

use stratos::raw::Buffer;

use super::Datatype;
use super::pack::{allocate, take, to_vec};
use super::predefined::{Element, Kind};
use crate::op::long_double::LongDouble;
use crate::prelude::*;

fn external_len(representation: &CStr, datatype: &Datatype, count: usize) -> Result<usize> {
    ensure!(representation == c"external32", MPI_ERR_UNSUPPORTED_DATAREP, "{representation:?} is not \"external32\"");
    let len = datatype.map.signature.sum(|element| element.external_size).checked_mul(count);
    len.ok_or_else(|| Error::new(MPI_ERR_COUNT, format!("{count} of this datatype are larger than any buffer")))
}

/// A complex number is converted as two real ones.
fn halves(element: Element) -> impl Iterator<Item = Element> {
    let kind = match element.kind {
        Kind::Complex => Kind::Real,
        Kind::LongDoubleComplex => Kind::LongDouble,
        _ => return std::iter::repeat_n(element, 1),
    };
    std::iter::repeat_n(Element { kind, size: element.size / 2, external_size: element.size / 2 }, 2)
}

/// The number in these little-endian bytes.
fn widen(bytes: &[u8], kind: Kind) -> [u8; 16] {
    let is_negative = kind == Kind::Signed && bytes.last().is_some_and(|&last| last >= 0x80);
    let mut wide = [if is_negative { 0xff } else { 0 }; 16];
    wide[..bytes.len()].copy_from_slice(bytes);
    wide
}

fn encode(Element { kind, size, external_size }: Element, from: &mut &[u8], into: &mut Vec<u8>) -> Result<()> {
    let native = widen(from.split_off(..size).expect("the signature has as many bytes"), kind);
    let value = if kind == Kind::LongDouble { LongDouble(native).to_quad() } else { native };
    let fits = widen(&value[..external_size], kind) == value;
    ensure!(fits, MPI_ERR_CONVERSION, "a value does not fit in the {external_size} bytes that external32 has for it");
    into.extend(value[..external_size].iter().rev());
    Ok(())
}

fn decode(Element { kind, size, external_size }: Element, from: &mut &[u8], into: &mut Vec<u8>) -> Result<()> {
    let mut bytes = widen(from.split_off(..external_size).expect("the signature has as many bytes"), kind);
    bytes[..external_size].reverse();
    let value = widen(&bytes[..external_size], kind);
    into.extend(&if kind == Kind::LongDouble { LongDouble::from_quad(value).0 } else { value }[..size]);
    Ok(())
}

/// Converts `count` of a datatype, from one of the program's buffers into another.
fn convert(
    datatype: &Datatype,
    count: usize,
    from: &Buffer,
    to: &Buffer,
    each: fn(Element, &mut &[u8], &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    let (input, mut output) = (to_vec(from)?, allocate(to.len())?);
    let mut rest = &input[..];
    datatype
        .map
        .signature
        .visit(count, &mut |element| halves(element).try_for_each(|half| each(half, &mut rest, &mut output)))?;
    // SAFETY: the program vouches for its buffer.
    unsafe { Buffer::new(output.as_ptr(), output.len()).copy_to(to) };
    Ok(())
}

pub fn pack_external<A: Integer>(
    representation: &CStr,
    data: Memory,
    count: impl Integer,
    datatype: Handle<Datatype>,
    packed: Memory,
    size: A,
    position: &Cell<A>,
) -> Result<()> {
    let (datatype, count) = (datatype.get()?, count.count()?);
    let (data, len) = (datatype.describe(data, count)?, external_len(representation, &datatype, count)?);
    convert(&datatype, count, &data, &take(packed, size, position, len)?, encode)
}

pub fn unpack_external<A: Integer>(
    representation: &CStr,
    packed: Memory,
    size: A,
    position: &Cell<A>,
    data: Memory,
    count: impl Integer,
    datatype: Handle<Datatype>,
) -> Result<()> {
    let (datatype, count) = (datatype.get()?, count.count()?);
    let (data, len) = (datatype.describe(data, count)?, external_len(representation, &datatype, count)?);
    convert(&datatype, count, &take(packed, size, position, len)?, &data, decode)
}

pub fn pack_external_size<A: Integer>(
    representation: &CStr,
    count: impl Integer,
    datatype: Handle<Datatype>,
    size: &Cell<A>,
) -> Result<()> {
    size.set(A::fit(external_len(representation, &*datatype.get()?, count.count()?)?)?);
    Ok(())
}
