//! Reductions on elements of a known type.

use std::marker::PhantomData;
use std::ops::{BitAnd, BitOr, BitXor};

use bytemuck::Pod;

use super::Operation;

/// How a reduction combines two elements of type `T`.
///
/// For the same group and length the elements are always combined in the same way, so sums of floats repeat exactly, and
/// every member of an allreduce gets the same bits.
///
/// ```
/// use stratos::Op;
///
/// let total = Op::<f64>::sum();
/// let earliest = Op::new(|a: [u64; 2], b| a.min(b)).commutative(); // a time, and whose it is
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Op<T>(Operation, PhantomData<fn(T) -> T>);

/// The primitive integers and floats.
pub trait Number: sealed::Arithmetic {}

/// The primitive integers.
pub trait Integer: Number + BitAnd<Output = Self> + BitOr<Output = Self> + BitXor<Output = Self> {}

mod sealed {
    pub trait Arithmetic: bytemuck::Pod {
        const SUM: fn(Self, Self) -> Self;
        const PRODUCT: fn(Self, Self) -> Self;
        const MIN: fn(Self, Self) -> Self;
        const MAX: fn(Self, Self) -> Self;
    }
}

macro_rules! numbers {
    ($sum:expr, $product:expr; $($type:ty)*) => {$(
        impl sealed::Arithmetic for $type {
            const SUM: fn(Self, Self) -> Self = $sum;
            const PRODUCT: fn(Self, Self) -> Self = $product;
            const MIN: fn(Self, Self) -> Self = Self::min;
            const MAX: fn(Self, Self) -> Self = Self::max;
        }

        impl Number for $type {}
    )*};
}

macro_rules! integers {
    ($($type:ty)*) => {
        numbers!(Self::wrapping_add, Self::wrapping_mul; $($type)*);
        $(impl Integer for $type {})*
    };
}

integers!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);
numbers!(|a, b| a + b, |a, b| a * b; f32 f64);

/// # Safety
/// As for [`Operation::apply`].
#[inline(always)]
unsafe fn combine<T: Pod>(lower: *const u8, into: *mut u8, count: usize, function: impl Fn(T, T) -> T) {
    let (lower, into) = (lower.cast::<T>(), into.cast::<T>());
    for index in 0..count {
        // SAFETY: the caller's promise; any bits are a `T`.
        unsafe {
            let result = function(lower.add(index).read_unaligned(), into.add(index).read_unaligned());
            into.add(index).write_unaligned(result);
        }
    }
}

macro_rules! built_in {
    ($($(#[$doc:meta])* $name:ident: $function:expr;)*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $name() -> Op<T> {
            // SAFETY: only `Operation::apply` calls it.
            let function = |lower, into, count| unsafe { combine(lower, into, count, $function) };
            Op(Operation::plain(size_of::<T>(), function).commutative(), PhantomData)
        }
    )*};
}

impl<T: Number> Op<T> {
    built_in! {
        /// The sum. That of integers wraps.
        sum: T::SUM;
        /// The product. That of integers wraps.
        product: T::PRODUCT;
        /// The least. A NaN counts only if all are.
        min: T::MIN;
        /// The greatest. A NaN counts only if all are.
        max: T::MAX;
    }
}

impl<T: Integer> Op<T> {
    built_in! {
        /// The bits that are set in all.
        bit_and: T::bitand;
        /// The bits that are set in any.
        bit_or: T::bitor;
        /// The bits that are set in an odd number.
        bit_xor: T::bitxor;
    }
}

impl<T: Pod> Op<T> {
    /// Any associative function. Its first argument comes from members with lower indices than its second.
    ///
    /// It runs with no lock held, on any thread that advances the session. If it panics, the collective fails.
    pub fn new(function: impl Fn(T, T) -> T + Send + Sync + 'static) -> Op<T> {
        // SAFETY: only `Operation::apply` calls it.
        let function = move |lower, into, count| unsafe { combine(lower, into, count, &function) };
        Op(Operation::new(size_of::<T>(), function), PhantomData)
    }

    /// Lets the members' elements be combined in any order, which takes fewer steps for long messages.
    pub fn commutative(self) -> Op<T> {
        Op(self.0.commutative(), PhantomData)
    }
}

impl<T> From<Op<T>> for Operation {
    #[inline]
    fn from(op: Op<T>) -> Operation {
        op.0
    }
}
