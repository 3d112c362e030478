//! C's `long double`, by way of the functions in `long_double.c`.

use std::cmp::Ordering;
use std::ffi::c_int;
use std::ops::{Add, Mul, Sub};

type Bytes = [u8; 16];

// SAFETY: each reads or writes 16 bytes at each of its arguments, and any bytes are a number.
unsafe extern "C" {
    safe fn long_double_add(a: &Bytes, b: &Bytes, result: &mut Bytes);
    safe fn long_double_subtract(a: &Bytes, b: &Bytes, result: &mut Bytes);
    safe fn long_double_multiply(a: &Bytes, b: &Bytes, result: &mut Bytes);
    safe fn long_double_is_less(a: &Bytes, b: &Bytes) -> c_int;
    safe fn long_double_to_quad(from: &Bytes, result: &mut Bytes);
    safe fn long_double_from_quad(from: &Bytes, result: &mut Bytes);
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct LongDouble(pub Bytes);

fn result_of(compute: impl FnOnce(&mut Bytes)) -> Bytes {
    let mut result = Bytes::default();
    compute(&mut result);
    result
}

impl LongDouble {
    /// As an IEEE number of 128 bits.
    pub fn to_quad(self) -> Bytes {
        result_of(|result| long_double_to_quad(&self.0, result))
    }

    pub fn from_quad(quad: Bytes) -> LongDouble {
        LongDouble(result_of(|result| long_double_from_quad(&quad, result)))
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $function:ident;)*) => {$(
        impl $trait for LongDouble {
            type Output = LongDouble;

            fn $method(self, other: LongDouble) -> LongDouble {
                LongDouble(result_of(|result| $function(&self.0, &other.0, result)))
            }
        }
    )*};
}

operators! {
    Add add long_double_add;
    Sub sub long_double_subtract;
    Mul mul long_double_multiply;
}

/// A NaN counts as equal to anything, which is good enough to pick a least and a greatest.
impl PartialOrd for LongDouble {
    fn partial_cmp(&self, other: &LongDouble) -> Option<Ordering> {
        Some(long_double_is_less(&other.0, &self.0).cmp(&long_double_is_less(&self.0, &other.0)))
    }
}

impl PartialEq for LongDouble {
    fn eq(&self, other: &LongDouble) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}
