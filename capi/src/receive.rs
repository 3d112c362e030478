//! Receiving on a flow, and looking before that.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use stratos::raw;

use crate::cast::{self, given, out};
use crate::flow::stratos_flow;
use crate::peer::stratos_peer;
use crate::request::stratos_request;
use crate::result::{Failure, guard, stratos_result};
use crate::segment::{Access, buffer_of, stratos_segment};
use crate::status::{guard_status, stratos_status};

/// `STRATOS_ANY_TAG`, which is in `cbindgen.toml`, is `None`.
#[inline]
pub(crate) fn filter(tag: u64) -> Option<u64> {
    (tag != u64::MAX).then_some(tag)
}

/// Receives the oldest message from a peer, or STRATOS_ANY_PEER, that has a tag, or STRATOS_ANY_TAG.
///
/// One that is longer than `capacity` is STRATOS_ERR_TRUNCATED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_recv(
    flow: Option<&stratos_flow>,
    from: stratos_peer,
    tag: u64,
    buffer: *mut c_void,
    capacity: usize,
    status: Option<&mut MaybeUninit<stratos_status>>,
) -> stratos_result {
    guard_status(status, || {
        let (flow, from) = (given(flow, "flow")?, from.filter()?);
        // SAFETY: the header's rules.
        Ok(Some(unsafe { raw::recv(&flow.flow, from, filter(tag), cast::buffer(buffer, capacity, "buffer")?) }?))
    })
}

/// Starts to receive a message.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_irecv(
    flow: Option<&stratos_flow>,
    from: stratos_peer,
    tag: u64,
    buffer: *mut c_void,
    capacity: usize,
    request: Option<&mut MaybeUninit<stratos_request>>,
) -> stratos_result {
    guard(|| {
        let request = out(request, "request", stratos_request::NULL)?;
        let (flow, from, buffer) = (given(flow, "flow")?, from.filter()?, cast::buffer(buffer, capacity, "buffer")?);
        // SAFETY: the header's rules.
        *request = flow.owner.receive(unsafe { raw::irecv(&flow.flow, from, filter(tag), buffer) }?);
        Ok(())
    })
}

/// Receives a message into `count` segments, which must not overlap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_recvv(
    flow: Option<&stratos_flow>,
    from: stratos_peer,
    tag: u64,
    segments: *const stratos_segment,
    count: usize,
    status: Option<&mut MaybeUninit<stratos_status>>,
) -> stratos_result {
    guard_status(status, || {
        let (flow, from) = (given(flow, "flow")?, from.filter()?);
        // SAFETY: the header's rules.
        Ok(Some(unsafe { raw::recv(&flow.flow, from, filter(tag), buffer_of(segments, count, Access::Write)?) }?))
    })
}

/// Starts to receive a message into `count` segments, which must not overlap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_irecvv(
    flow: Option<&stratos_flow>,
    from: stratos_peer,
    tag: u64,
    segments: *const stratos_segment,
    count: usize,
    request: Option<&mut MaybeUninit<stratos_request>>,
) -> stratos_result {
    guard(|| {
        let request = out(request, "request", stratos_request::NULL)?;
        let (flow, from) = (given(flow, "flow")?, from.filter()?);
        // SAFETY: the header's rules.
        let posted = unsafe { raw::irecv(&flow.flow, from, filter(tag), buffer_of(segments, count, Access::Write)?) }?;
        *request = flow.owner.receive(posted);
        Ok(())
    })
}

/// Waits for a message that such a receive would get, and gives its status. The message stays unreceived.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_probe(
    flow: Option<&stratos_flow>,
    from: stratos_peer,
    tag: u64,
    status: Option<&mut MaybeUninit<stratos_status>>,
) -> stratos_result {
    guard_status(status, || Ok(Some(given(flow, "flow")?.flow.probe(from.filter()?, filter(tag))?)))
}

/// As stratos_probe, but gives STRATOS_PENDING rather than wait.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_try_probe(
    flow: Option<&stratos_flow>,
    from: stratos_peer,
    tag: u64,
    status: Option<&mut MaybeUninit<stratos_status>>,
) -> stratos_result {
    guard_status(status, || {
        given(flow, "flow")?.flow.try_probe(from.filter()?, filter(tag))?.map(Some).ok_or(Failure::Pending)
    })
}
