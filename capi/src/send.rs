//! Sending on a flow.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use stratos::{Sender, raw};

use crate::cast::{Growing, buffer, given, growing, out};
use crate::flow::stratos_flow;
use crate::peer::stratos_peer;
use crate::request::stratos_request;
use crate::result::{Result, guard, invalid, stratos_result};
use crate::segment::{Access, buffer_of, stratos_segment};

/// The message has the options' priority instead of its flow's. Those queued ahead of it are hurried along with it.
pub const STRATOS_SEND_PRIORITY: u32 = 1;
/// The send completes only once a receive has matched it, however small it is.
pub const STRATOS_SEND_SYNCHRONOUS: u32 = 2;

/// Options for one send.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct stratos_send_options {
    /// `sizeof(stratos_send_options)`
    pub size: usize,
    /// Any of the STRATOS_SEND_ flags, joined by `|`.
    pub flags: u32,
    /// It needs the flag STRATOS_SEND_PRIORITY.
    pub priority: i32,
}

// SAFETY: it is integers, with no gap.
unsafe impl Growing for stratos_send_options {
    const NAME: &'static str = "stratos_send_options";
    const FIRST_SIZE: usize = 16;
}

impl stratos_send_options {
    fn apply(self, flow: &stratos_flow) -> Result<Sender<'_>> {
        let (mut sender, flags) = (Sender::from(&flow.flow), self.flags);
        if flags & !(STRATOS_SEND_PRIORITY | STRATOS_SEND_SYNCHRONOUS) != 0 {
            return Err(invalid(format_args!("the send's flags, {flags:#x}, include one that is unknown")));
        } else if flags & STRATOS_SEND_PRIORITY != 0 {
            sender = sender.with_priority(self.priority);
        } else if self.priority != 0 {
            return Err(invalid("the send has a priority, but not the flag STRATOS_SEND_PRIORITY"));
        }
        Ok(if flags & STRATOS_SEND_SYNCHRONOUS != 0 { sender.synchronous() } else { sender })
    }
}

#[inline]
fn real(tag: u64) -> Result<u64> {
    if tag == u64::MAX { Err(invalid("STRATOS_ANY_TAG is only for receives and probes")) } else { Ok(tag) }
}

/// Sends a message, and returns when `data` may be used again.
///
/// For up to 8 KiB that is usually as soon as the link is open. A larger message may wait for its receive.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_send(
    flow: Option<&stratos_flow>,
    to: stratos_peer,
    tag: u64,
    data: *const c_void,
    length: usize,
) -> stratos_result {
    guard(|| {
        let (flow, to, tag) = (given(flow, "flow")?, to.get()?, real(tag)?);
        // SAFETY: the header's rules.
        Ok(unsafe { raw::send(&flow.flow, to, tag, buffer(data, length, "data")?) }?)
    })
}

/// Starts to send a message.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_isend(
    flow: Option<&stratos_flow>,
    to: stratos_peer,
    tag: u64,
    data: *const c_void,
    length: usize,
    request: Option<&mut MaybeUninit<stratos_request>>,
) -> stratos_result {
    guard(|| {
        let request = out(request, "request", stratos_request::NULL)?;
        let (flow, to, tag) = (given(flow, "flow")?, to.get()?, real(tag)?);
        // SAFETY: the header's rules.
        *request = flow.owner.plain(unsafe { raw::isend(&flow.flow, to, tag, buffer(data, length, "data")?) }?);
        Ok(())
    })
}

/// Sends `count` segments as one message. `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_sendv(
    flow: Option<&stratos_flow>,
    to: stratos_peer,
    tag: u64,
    segments: *const stratos_segment,
    count: usize,
    options: *const stratos_send_options,
) -> stratos_result {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        let sender = growing(options)?.apply(given(flow, "flow")?)?;
        Ok(raw::send(sender, to.get()?, real(tag)?, buffer_of(segments, count, Access::Read)?)?)
    })
}

/// Starts to send `count` segments as one message. `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_isendv(
    flow: Option<&stratos_flow>,
    to: stratos_peer,
    tag: u64,
    segments: *const stratos_segment,
    count: usize,
    options: *const stratos_send_options,
    request: Option<&mut MaybeUninit<stratos_request>>,
) -> stratos_result {
    guard(|| {
        let (request, flow) = (out(request, "request", stratos_request::NULL)?, given(flow, "flow")?);
        // SAFETY: the header's rules.
        *request = flow.owner.plain(unsafe {
            let sender = growing(options)?.apply(flow)?;
            raw::isend(sender, to.get()?, real(tag)?, buffer_of(segments, count, Access::Read)?)?
        });
        Ok(())
    })
}
