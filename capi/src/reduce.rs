//! The collectives that combine elements. Their counts are in elements.

use std::ffi::{c_int, c_void};
use std::iter::repeat_n;
use std::mem::MaybeUninit;

use stratos::Group;
use stratos::raw::{Buffer, Collective, Operation};

use crate::blocks::{Span, check_apart, in_place};
use crate::cast::{array, index};
use crate::group::{perform, stratos_group};
use crate::op::{operation, stratos_op};
use crate::request::stratos_request;
use crate::result::{Result, stratos_result};

/// Each buffer comes with its count.
#[inline]
fn arguments(
    input: (*const c_void, usize),
    output: (*mut c_void, usize),
    op: Option<&stratos_op>,
) -> Result<(Option<Buffer>, Buffer, Operation)> {
    let operation = operation(op)?;
    let input = Span::unless_in_place(input.0, input.1, operation.element(), "input")?;
    let output = Span::new(output.0, output.1, operation.element(), "output")?;
    check_apart(input.as_slice(), &[output])?;
    Ok((input.map(Span::buffer), output.buffer(), operation))
}

fn plan_scatter<'g>(
    group: &'g Group,
    (input, output): (*const c_void, *mut c_void),
    counts: impl Iterator<Item = usize> + Clone,
    op: Option<&stratos_op>,
) -> Result<Collective<'g>> {
    let total = counts.clone().fold(0, usize::saturating_add);
    let own = if in_place(input) { total } else { counts.clone().nth(group.index()).unwrap_or(0) };
    let (input, output, operation) = arguments((input, total), (output, own), op)?;
    Ok(Collective::reduce_scatter(group, input, output, counts, operation)?)
}

/// Combines the members' `count` elements, one by one, into the root's `output`. The others' is not used.
///
/// The root's `input` may be STRATOS_IN_PLACE, and is then taken from its `output`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_reduce(
    group: Option<&stratos_group>,
    root: c_int,
    input: *const c_void,
    output: *mut c_void,
    count: usize,
    op: Option<&stratos_op>,
    request: Option<&mut MaybeUninit<stratos_request>>,
) -> stratos_result {
    // SAFETY: the header's rules.
    unsafe {
        perform(group, request, |group| {
            let root = index(root, "root")?;
            let wanted = if group.index() == root { count } else { 0 };
            let (input, output, operation) = arguments((input, count), (output, wanted), op)?;
            Ok(Collective::reduce(group, root, input, output, operation)?)
        })
    }
}

/// As stratos_reduce, into the `output` of every member. `input` may be STRATOS_IN_PLACE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_allreduce(
    group: Option<&stratos_group>,
    input: *const c_void,
    output: *mut c_void,
    count: usize,
    op: Option<&stratos_op>,
    request: Option<&mut MaybeUninit<stratos_request>>,
) -> stratos_result {
    // SAFETY: the header's rules.
    unsafe {
        perform(group, request, |group| {
            let (input, output, operation) = arguments((input, count), (output, count), op)?;
            Ok(Collective::allreduce(group, input, output, operation)?)
        })
    }
}

/// Gives each member the combination of the inputs up to and including its own. `input` may be STRATOS_IN_PLACE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_scan(
    group: Option<&stratos_group>,
    input: *const c_void,
    output: *mut c_void,
    count: usize,
    op: Option<&stratos_op>,
    request: Option<&mut MaybeUninit<stratos_request>>,
) -> stratos_result {
    // SAFETY: the header's rules.
    unsafe {
        perform(group, request, |group| {
            let (input, output, operation) = arguments((input, count), (output, count), op)?;
            Ok(Collective::scan(group, input, output, operation)?)
        })
    }
}

/// As stratos_scan, of the inputs before its own. The first member's `output` is left as it is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_exclusive_scan(
    group: Option<&stratos_group>,
    input: *const c_void,
    output: *mut c_void,
    count: usize,
    op: Option<&stratos_op>,
    request: Option<&mut MaybeUninit<stratos_request>>,
) -> stratos_result {
    // SAFETY: the header's rules.
    unsafe {
        perform(group, request, |group| {
            let (input, output, operation) = arguments((input, count), (output, count), op)?;
            Ok(Collective::exclusive_scan(group, input, output, operation)?)
        })
    }
}

/// Combines inputs that have a block of `count` elements for each member, and gives each its block of the result.
///
/// `input` may be STRATOS_IN_PLACE. Then `output` holds the whole input, and the result goes to its front.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_reduce_scatter(
    group: Option<&stratos_group>,
    input: *const c_void,
    output: *mut c_void,
    count: usize,
    op: Option<&stratos_op>,
    request: Option<&mut MaybeUninit<stratos_request>>,
) -> stratos_result {
    // SAFETY: the header's rules.
    unsafe { perform(group, request, |group| plan_scatter(group, (input, output), repeat_n(count, group.size()), op)) }
}

/// As stratos_reduce_scatter, with blocks of these counts, end to end.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_reduce_scatterv(
    group: Option<&stratos_group>,
    input: *const c_void,
    output: *mut c_void,
    counts: *const usize,
    op: Option<&stratos_op>,
    request: Option<&mut MaybeUninit<stratos_request>>,
) -> stratos_result {
    // SAFETY: the header's rules.
    unsafe {
        perform(group, request, |group| {
            plan_scatter(group, (input, output), array(counts, group.size(), "counts")?.iter().copied(), op)
        })
    }
}
