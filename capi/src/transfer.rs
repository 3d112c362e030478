//! The collectives that only move bytes. Their lengths and offsets are in bytes.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;

use stratos::Group;
use stratos::raw::{self, Buffer, Collective};

use crate::blocks::{Blocks, Span, check_apart, in_place};
use crate::cast::{buffer, index};
use crate::group::{perform, stratos_group};
use crate::request::stratos_request;
use crate::result::{Result, stratos_result};

/// Which way bytes go between a member's own buffer and the blocks.
#[derive(Clone, Copy)]
enum Way {
    Gather,
    Scatter,
}

/// Checks a member's own buffer against the blocks.
fn pair(
    group: &Group,
    way: Way,
    own: *const c_void,
    length: usize,
    all: Blocks,
) -> Result<(Option<Buffer>, raw::Blocks)> {
    let own = Span::unless_in_place(own, length, 1, "own")?;
    own.map_or(Ok(()), |own| all.check_length(group.index(), own.len))?;
    match way {
        Way::Gather => check_apart(own.as_slice(), all.spans())?,
        Way::Scatter => check_apart(all.spans(), own.as_slice())?,
    }
    Ok((own.map(Span::buffer), all.into_raw()))
}

/// Gives the root's index, and how many blocks there are here: none away from the root.
fn rooted(group: &Group, root: c_int) -> Result<(usize, usize)> {
    index(root, "root").map(|root| (root, if group.index() == root { group.size() } else { 0 }))
}

fn plan_alltoall(group: &Group, from: Option<Blocks>, to: Blocks) -> Result<Collective<'_>> {
    if let Some(Blocks::Listed(from)) = &from {
        to.check_length(group.index(), from[group.index()].len)?;
    }
    check_apart(from.as_ref().map_or(&[], Blocks::spans), to.spans())?;
    Ok(Collective::alltoall(group, from.map(Blocks::into_raw), to.into_raw())?)
}

/// Ends at no member before it has started at all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_barrier(
    group: Option<&stratos_group>,
    request: Option<&mut MaybeUninit<stratos_request>>,
) -> stratos_result {
    // SAFETY: the header's rules.
    unsafe { perform(group, request, |group| Ok(Collective::barrier(group)?)) }
}

/// Copies the root's `length` bytes of `data` into that of every other member.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_broadcast(
    group: Option<&stratos_group>,
    root: c_int,
    data: *mut c_void,
    length: usize,
    request: Option<&mut MaybeUninit<stratos_request>>,
) -> stratos_result {
    // SAFETY: the header's rules.
    unsafe {
        perform(group, request, |group| {
            Ok(Collective::broadcast(group, index(root, "root")?, buffer(data, length, "data")?)?)
        })
    }
}

/// Puts each member's `length` bytes in its block of the root's `all`. The others' `all` is not used.
///
/// The root's `own` may be STRATOS_IN_PLACE, if its block holds its bytes already.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_gather(
    group: Option<&stratos_group>,
    root: c_int,
    own: *const c_void,
    length: usize,
    all: *mut c_void,
    request: Option<&mut MaybeUninit<stratos_request>>,
) -> stratos_result {
    // SAFETY: the header's rules.
    unsafe {
        perform(group, request, |group| {
            let (root, blocks) = rooted(group, root)?;
            let (own, all) = pair(group, Way::Gather, own, length, Blocks::even(all, blocks, length, "all")?)?;
            Ok(Collective::gather(group, root, own, all)?)
        })
    }
}

/// As stratos_gather, with blocks of these lengths in bytes, which only the root needs to give.
///
/// `offsets` has their distances in bytes from `all`, or is NULL if they lie end to end.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_gatherv(
    group: Option<&stratos_group>,
    root: c_int,
    own: *const c_void,
    length: usize,
    all: *mut c_void,
    lengths: *const usize,
    offsets: *const usize,
    request: Option<&mut MaybeUninit<stratos_request>>,
) -> stratos_result {
    // SAFETY: the header's rules.
    unsafe {
        perform(group, request, |group| {
            let (root, blocks) = rooted(group, root)?;
            let all = Blocks::listed(all, blocks, (lengths, offsets), "all")?;
            let (own, all) = pair(group, Way::Gather, own, length, all)?;
            Ok(Collective::gather(group, root, own, all)?)
        })
    }
}

/// Gives each member its block, of `length` bytes, of the root's `all`. The others' `all` is not used.
///
/// The root's `own` may be STRATOS_IN_PLACE, and its block then stays where it is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_scatter(
    group: Option<&stratos_group>,
    root: c_int,
    all: *const c_void,
    own: *mut c_void,
    length: usize,
    request: Option<&mut MaybeUninit<stratos_request>>,
) -> stratos_result {
    // SAFETY: the header's rules.
    unsafe {
        perform(group, request, |group| {
            let (root, blocks) = rooted(group, root)?;
            let (own, all) = pair(group, Way::Scatter, own, length, Blocks::even(all, blocks, length, "all")?)?;
            Ok(Collective::scatter(group, root, all, own)?)
        })
    }
}

/// As stratos_scatter, with blocks as in stratos_gatherv.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_scatterv(
    group: Option<&stratos_group>,
    root: c_int,
    all: *const c_void,
    lengths: *const usize,
    offsets: *const usize,
    own: *mut c_void,
    length: usize,
    request: Option<&mut MaybeUninit<stratos_request>>,
) -> stratos_result {
    // SAFETY: the header's rules.
    unsafe {
        perform(group, request, |group| {
            let (root, blocks) = rooted(group, root)?;
            let all = Blocks::listed(all, blocks, (lengths, offsets), "all")?;
            let (own, all) = pair(group, Way::Scatter, own, length, all)?;
            Ok(Collective::scatter(group, root, all, own)?)
        })
    }
}

/// As stratos_gather, into the `all` of every member. `own` may be STRATOS_IN_PLACE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_allgather(
    group: Option<&stratos_group>,
    own: *const c_void,
    length: usize,
    all: *mut c_void,
    request: Option<&mut MaybeUninit<stratos_request>>,
) -> stratos_result {
    // SAFETY: the header's rules.
    unsafe {
        perform(group, request, |group| {
            let (own, all) = pair(group, Way::Gather, own, length, Blocks::even(all, group.size(), length, "all")?)?;
            Ok(Collective::allgather(group, own, all)?)
        })
    }
}

/// As stratos_allgather, with blocks as in stratos_gatherv.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_allgatherv(
    group: Option<&stratos_group>,
    own: *const c_void,
    length: usize,
    all: *mut c_void,
    lengths: *const usize,
    offsets: *const usize,
    request: Option<&mut MaybeUninit<stratos_request>>,
) -> stratos_result {
    // SAFETY: the header's rules.
    unsafe {
        perform(group, request, |group| {
            let all = Blocks::listed(all, group.size(), (lengths, offsets), "all")?;
            let (own, all) = pair(group, Way::Gather, own, length, all)?;
            Ok(Collective::allgather(group, own, all)?)
        })
    }
}

/// Sends each member its block of `from`, and puts what each sends in its block of `to`. A block has `length` bytes.
///
/// `from` may be STRATOS_IN_PLACE, at all the members or at none. The blocks of `to` are then sent, and replaced.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_alltoall(
    group: Option<&stratos_group>,
    from: *const c_void,
    to: *mut c_void,
    length: usize,
    request: Option<&mut MaybeUninit<stratos_request>>,
) -> stratos_result {
    // SAFETY: the header's rules.
    unsafe {
        perform(group, request, |group| {
            let from = (!in_place(from)).then(|| Blocks::even(from, group.size(), length, "from")).transpose()?;
            plan_alltoall(group, from, Blocks::even(to, group.size(), length, "to")?)
        })
    }
}

/// As stratos_alltoall, with blocks as in stratos_gatherv. In place, the lengths and offsets of `from` are not used.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_alltoallv(
    group: Option<&stratos_group>,
    from: *const c_void,
    from_lengths: *const usize,
    from_offsets: *const usize,
    to: *mut c_void,
    to_lengths: *const usize,
    to_offsets: *const usize,
    request: Option<&mut MaybeUninit<stratos_request>>,
) -> stratos_result {
    // SAFETY: the header's rules.
    unsafe {
        perform(group, request, |group| {
            let sent = || Blocks::listed(from, group.size(), (from_lengths, from_offsets), "from");
            let from = (!in_place(from)).then(sent).transpose()?;
            plan_alltoall(group, from, Blocks::listed(to, group.size(), (to_lengths, to_offsets), "to")?)
        })
    }
}
