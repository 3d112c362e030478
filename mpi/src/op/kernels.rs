//! The predefined operations, on packed elements.

use std::ops::{Add, Mul, Sub};

use stratos::Op;
use stratos::raw::Operation;

use super::long_double::LongDouble;
use crate::abi::*;
use crate::datatype::predefined::{Element, Kind};

/// The operation on elements of a type, any of whose bits are a value, by a function of two of them.
macro_rules! kernel {
    ($type:ty, $function:expr) => {{
        let function = |lower: *const u8, into: *mut u8, count: usize| {
            let (lower, into, function) = (lower.cast::<$type>(), into.cast::<$type>(), $function);
            for index in 0..count {
                // SAFETY: `Operation::apply` is given that many elements at both.
                unsafe {
                    into.add(index)
                        .write_unaligned(function(lower.add(index).read_unaligned(), into.add(index).read_unaligned()))
                };
            }
        };
        Operation::plain(size_of::<$type>(), function).commutative()
    }};
}

/// Calls a function that is generic over integers, for those of a size.
macro_rules! by_size {
    ($function:ident($op:expr), $size:expr, $($type:ty)*) => {
        match $size {
            $(size if size == size_of::<$type>() => $function::<$type>($op),)*
            _ => None,
        }
    };
}

/// The kernel of an operation for one element, or for a pair that differ, if the standard has one.
pub fn find(op: usize, (first, second): (Element, Option<Element>)) -> Option<Operation> {
    if let MPI_MINLOC | MPI_MAXLOC = op {
        return match ((first.kind, first.size), second.map(|index| (index.kind, index.size))) {
            ((Kind::Signed, 2), Some((Kind::Signed, 4))) => Some(located::<i16, i32>(op)),
            ((Kind::Signed, 4), None) => Some(located::<i32, i32>(op)),
            ((Kind::Signed, 8), Some((Kind::Signed, 4))) => Some(located::<i64, i32>(op)),
            ((Kind::Real, 4), Some((Kind::Signed, 4))) => Some(located::<f32, i32>(op)),
            ((Kind::Real, 8), Some((Kind::Signed, 4))) => Some(located::<f64, i32>(op)),
            ((Kind::Real, 4), None) => Some(located::<f32, f32>(op)),
            ((Kind::Real, 8), None) => Some(located::<f64, f64>(op)),
            ((Kind::LongDouble, _), Some((Kind::Signed, 4))) => Some(located::<LongDouble, i32>(op)),
            _ => None,
        };
    }
    match (first.kind, first.size) {
        _ if second.is_some() => None,
        (Kind::Signed, size) => by_size!(integer(op), size, i8 i16 i32 i64 i128),
        (Kind::Unsigned, size) => by_size!(integer(op), size, u8 u16 u32 u64),
        (Kind::Logical, size) => by_size!(logical(op), size, i8 i16 i32 i64 i128),
        (Kind::Real, size) => by_size!(number(op), size, f32 f64),
        (Kind::Byte, _) => bitwise::<u8>(op),
        (Kind::Complex, 8) => complex::<f32>(op),
        (Kind::Complex, 16) => complex::<f64>(op),
        (Kind::LongDoubleComplex, _) => complex::<LongDouble>(op),
        (Kind::LongDouble, _) => long_double(op),
        _ => None,
    }
}

fn integer<T: stratos::Integer + PartialEq + From<bool>>(op: usize) -> Option<Operation> {
    number::<T>(op).or_else(|| bitwise::<T>(op)).or_else(|| logical::<T>(op))
}

fn number<T: stratos::Number>(op: usize) -> Option<Operation> {
    match op {
        MPI_SUM => Some(Op::<T>::sum().into()),
        MPI_PROD => Some(Op::<T>::product().into()),
        MPI_MIN => Some(Op::<T>::min().into()),
        MPI_MAX => Some(Op::<T>::max().into()),
        _ => None,
    }
}

fn bitwise<T: stratos::Integer>(op: usize) -> Option<Operation> {
    match op {
        MPI_BAND => Some(Op::<T>::bit_and().into()),
        MPI_BOR => Some(Op::<T>::bit_or().into()),
        MPI_BXOR => Some(Op::<T>::bit_xor().into()),
        _ => None,
    }
}

fn logical<T: PartialEq + From<bool>>(op: usize) -> Option<Operation> {
    fn is_true<T: PartialEq + From<bool>>(value: T) -> bool {
        value != false.into()
    }
    match op {
        MPI_LAND => Some(kernel!(T, |a, b| T::from(is_true(a) & is_true(b)))),
        MPI_LOR => Some(kernel!(T, |a, b| T::from(is_true(a) | is_true(b)))),
        MPI_LXOR => Some(kernel!(T, |a, b| T::from(is_true(a) ^ is_true(b)))),
        _ => None,
    }
}

fn complex<T: Copy + Add<Output = T> + Sub<Output = T> + Mul<Output = T>>(op: usize) -> Option<Operation> {
    match op {
        MPI_SUM => Some(kernel!([T; 2], |[a, b]: [T; 2], [c, d]: [T; 2]| [a + c, b + d])),
        MPI_PROD => Some(kernel!([T; 2], |[a, b]: [T; 2], [c, d]: [T; 2]| [a * c - b * d, a * d + b * c])),
        _ => None,
    }
}

fn long_double(op: usize) -> Option<Operation> {
    match op {
        MPI_SUM => Some(kernel!(LongDouble, LongDouble::add)),
        MPI_PROD => Some(kernel!(LongDouble, LongDouble::mul)),
        MPI_MIN => Some(kernel!(LongDouble, |a, b| if b < a { b } else { a })),
        MPI_MAX => Some(kernel!(LongDouble, |a, b| if b > a { b } else { a })),
        _ => None,
    }
}

/// A value and its index, without the padding that they have in memory.
#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Pair<V, I>(V, I);

/// Of equal values, the one with the lower index wins.
fn located<V: Copy + PartialOrd, I: Copy + PartialOrd>(op: usize) -> Operation {
    if op == MPI_MINLOC {
        kernel!(Pair<V, I>, |a: Pair<V, I>, b: Pair<V, I>| if (b.0, b.1) < (a.0, a.1) { b } else { a })
    } else {
        kernel!(Pair<V, I>, |a: Pair<V, I>, b: Pair<V, I>| if (a.0, b.1) < (b.0, a.1) { b } else { a })
    }
}
