//! How a reduction combines elements.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::LazyLock;

use stratos::raw::Operation;
use stratos::{Integer, Number, Op};

use crate::cast::{Context, create, given, unknown};
use crate::result::{Result, free, guard, guard_or, invalid, stratos_result};

/// A built-in way to combine two numbers.
pub type stratos_reduction = u32;
/// That of integers wraps.
pub const STRATOS_SUM: stratos_reduction = 1;
/// That of integers wraps.
pub const STRATOS_PRODUCT: stratos_reduction = 2;
/// A NaN counts only if all are.
pub const STRATOS_MIN: stratos_reduction = 3;
/// A NaN counts only if all are.
pub const STRATOS_MAX: stratos_reduction = 4;
/// For integers.
pub const STRATOS_BIT_AND: stratos_reduction = 5;
/// For integers.
pub const STRATOS_BIT_OR: stratos_reduction = 6;
/// For integers.
pub const STRATOS_BIT_XOR: stratos_reduction = 7;

/// A type of number. No value is also a stratos_reduction, so to swap the two is an error.
pub type stratos_type = u32;
pub const STRATOS_INT8: stratos_type = 101;
pub const STRATOS_INT16: stratos_type = 102;
pub const STRATOS_INT32: stratos_type = 103;
pub const STRATOS_INT64: stratos_type = 104;
pub const STRATOS_UINT8: stratos_type = 105;
pub const STRATOS_UINT16: stratos_type = 106;
pub const STRATOS_UINT32: stratos_type = 107;
pub const STRATOS_UINT64: stratos_type = 108;
pub const STRATOS_FLOAT: stratos_type = 109;
pub const STRATOS_DOUBLE: stratos_type = 110;

/// How a reduction combines elements, and how large those are.
///
/// For the same group and count they are always combined in the same way, so sums of floats repeat exactly.
pub struct stratos_op(Operation);

type Row = Vec<(stratos_reduction, stratos_op)>;

fn row<T, const N: usize>(ops: [(stratos_reduction, Op<T>); N]) -> Row {
    ops.map(|(reduction, op)| (reduction, stratos_op(op.into()))).into()
}

fn numbers<T: Number>() -> Row {
    row::<T, _>([
        (STRATOS_SUM, Op::sum()),
        (STRATOS_PRODUCT, Op::product()),
        (STRATOS_MIN, Op::min()),
        (STRATOS_MAX, Op::max()),
    ])
}

fn integers<T: Integer>() -> Row {
    let bits = [(STRATOS_BIT_AND, Op::bit_and()), (STRATOS_BIT_OR, Op::bit_or()), (STRATOS_BIT_XOR, Op::bit_xor())];
    numbers::<T>().into_iter().chain(row::<T, _>(bits)).collect()
}

static BUILT_IN: LazyLock<[(stratos_type, Row); 10]> = LazyLock::new(|| {
    [
        (STRATOS_INT8, integers::<i8>()),
        (STRATOS_INT16, integers::<i16>()),
        (STRATOS_INT32, integers::<i32>()),
        (STRATOS_INT64, integers::<i64>()),
        (STRATOS_UINT8, integers::<u8>()),
        (STRATOS_UINT16, integers::<u16>()),
        (STRATOS_UINT32, integers::<u32>()),
        (STRATOS_UINT64, integers::<u64>()),
        (STRATOS_FLOAT, numbers::<f32>()),
        (STRATOS_DOUBLE, numbers::<f64>()),
    ]
});

#[inline]
pub(crate) fn operation(op: Option<&stratos_op>) -> Result<Operation> {
    op.map(|op| op.0.clone()).ok_or_else(|| invalid("`op` is NULL, as stratos_op_of gives for a pair that it lacks"))
}

/// Gives a built-in operation, which is never freed; or NULL if the type has no such reduction.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_op_of(reduction: stratos_reduction, number: stratos_type) -> *const stratos_op {
    guard_or(ptr::null(), || {
        let (_, row) = BUILT_IN.iter().find(|row| row.0 == number).ok_or_else(|| unknown("stratos_type", number))?;
        let found = row.iter().find(|op| op.0 == reduction);
        Ok(&raw const found.ok_or_else(|| unknown("stratos_reduction of this type", reduction))?.1)
    })
}

/// Sets each of `count` elements of `into` to the combination of that of `lower` with it, in that order.
///
/// `lower` comes from members with lower indices. Elements that need an alignment of up to 16 bytes have it, if they do
/// in the program's buffers.
pub type stratos_combine =
    Option<unsafe extern "C" fn(context: *mut c_void, lower: *const c_void, into: *mut c_void, count: usize)>;

/// Makes an operation of your own, which must be associative, on elements of `element_size` bytes.
///
/// If it is `commutative`, long messages take fewer steps. `combine` runs with no lock held, on any thread that
/// advances the session.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_op_new(
    element_size: usize,
    combine: stratos_combine,
    context: *mut c_void,
    commutative: bool,
    op: Option<&mut MaybeUninit<*mut stratos_op>>,
) -> stratos_result {
    let make = || {
        let (combine, context) = (given(combine, "combine")?, Context::new(context));
        if !(1..=isize::MAX as usize).contains(&element_size) {
            return Err(invalid(format_args!("`element_size` cannot be {element_size}")));
        }
        let operation = Operation::new(element_size, move |lower, into, count| {
            // SAFETY: the program gave this function for this context, and for such elements.
            unsafe { combine(context.get(), lower.cast(), into.cast(), count) }
        });
        Ok(stratos_op(if commutative { operation.commutative() } else { operation }))
    };
    guard(|| create(op, "op", make))
}

/// Frees an operation of your own, which may be NULL. The collectives that use it go on, and still need its context.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_op_free(op: Option<Box<stratos_op>>) {
    free(op);
}
