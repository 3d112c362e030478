//! A message that has been matched but not yet received.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use stratos::raw::{self, Buffer};
use stratos::{Flow, Message, Peer};

use crate::cast::{self, create, given, out};
use crate::flow::stratos_flow;
use crate::peer::stratos_peer;
use crate::receive::filter;
use crate::request::{Owner, stratos_request};
use crate::result::{Failure, Result, free, guard, stratos_result};
use crate::segment::{Access, buffer_of, stratos_segment};
use crate::status::{guard_status, stratos_status};

/// A message that a claim has taken, and that waits for a buffer.
pub struct stratos_message {
    message: Message,
    owner: Owner,
}

fn claim(
    (flow, from, tag): (Option<&stratos_flow>, stratos_peer, u64),
    message: Option<&mut MaybeUninit<*mut stratos_message>>,
    status: Option<&mut MaybeUninit<stratos_status>>,
    take: impl FnOnce(&Flow, Option<Peer>, Option<u64>) -> stratos::Result<Option<Message>>,
) -> stratos_result {
    guard_status(status, || {
        let mut envelope = None;
        create(message, "message", || {
            let stratos_flow { flow, owner } = given(flow, "flow")?;
            let message = take(flow, from.filter()?, filter(tag))?.ok_or(Failure::Pending)?;
            envelope = Some(message.status());
            Ok(stratos_message { message, owner: owner.clone() })
        })?;
        Ok(envelope)
    })
}

/// Takes the handle, so all the other arguments must have been checked.
///
/// # Safety
/// The header's rules hold for the buffer.
unsafe fn post(handle: Option<&mut Option<Box<stratos_message>>>, buffer: Buffer) -> Result<(raw::Request, Owner)> {
    let stratos_message { message, owner } = *given(given(handle, "message")?.take(), "*message")?;
    // SAFETY: the caller's promise.
    Ok((unsafe { raw::irecv_claimed(message, buffer) }?, owner))
}

/// Waits for a message as stratos_probe does, and takes it, so that no other receive can.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_claim(
    flow: Option<&stratos_flow>,
    from: stratos_peer,
    tag: u64,
    message: Option<&mut MaybeUninit<*mut stratos_message>>,
    status: Option<&mut MaybeUninit<stratos_status>>,
) -> stratos_result {
    claim((flow, from, tag), message, status, |flow, from, tag| flow.claim(from, tag).map(Some))
}

/// As stratos_claim, but gives STRATOS_PENDING rather than wait.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_try_claim(
    flow: Option<&stratos_flow>,
    from: stratos_peer,
    tag: u64,
    message: Option<&mut MaybeUninit<*mut stratos_message>>,
    status: Option<&mut MaybeUninit<stratos_status>>,
) -> stratos_result {
    claim((flow, from, tag), message, status, Flow::try_claim)
}

/// Receives a claimed message. Unless an argument is wrong, that frees `*message` and sets it to NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_message_recv(
    message: Option<&mut Option<Box<stratos_message>>>,
    buffer: *mut c_void,
    capacity: usize,
    status: Option<&mut MaybeUninit<stratos_status>>,
) -> stratos_result {
    guard_status(status, || {
        // SAFETY: the header's rules.
        let (request, owner) = unsafe { post(message, cast::buffer(buffer, capacity, "buffer")?) }?;
        Ok(Some(request.wait(&owner.session)?))
    })
}

/// Starts to receive a claimed message into `count` segments. It frees `*message` as stratos_message_recv does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_message_irecvv(
    message: Option<&mut Option<Box<stratos_message>>>,
    segments: *const stratos_segment,
    count: usize,
    request: Option<&mut MaybeUninit<stratos_request>>,
) -> stratos_result {
    guard(|| {
        let request = out(request, "request", stratos_request::NULL)?;
        // SAFETY: the header's rules.
        let (posted, owner) = unsafe { post(message, buffer_of(segments, count, Access::Write)?) }?;
        *request = owner.receive(posted);
        Ok(())
    })
}

/// Discards a claimed message, which may be NULL. Its send completes.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_message_free(message: Option<Box<stratos_message>>) {
    free(message);
}
