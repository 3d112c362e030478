//! Shortcuts for a small message of a plain type, to or from a rank that has been named before.
//!
//! Each has the arguments of its function, and gives `None` to leave the call to that.

use stratos::raw;

use crate::comm::Comm;
use crate::datatype::{Datatype, plain_len};
use crate::prelude::*;
use crate::request::{Request, SENT, plain};
use crate::status::{Status, StatusOut};

#[inline(always)]
pub fn send(
    buf: Memory,
    count: impl Integer,
    datatype: Handle<Datatype>,
    dest: c_int,
    tag: c_int,
    comm: Handle<Comm>,
) -> Option<()> {
    let (len, tag) = (plain_len(buf, count, datatype)?, u64::try_from(tag).ok()?);
    comm.peek(|comm| {
        let (flow, to) = comm.route(dest)?;
        // SAFETY: see the module above.
        unsafe { raw::try_send(flow, to, tag, buf.0, len) }.then_some(())
    })
}

#[inline(always)]
pub fn isend(
    buf: Memory,
    count: impl Integer,
    datatype: Handle<Datatype>,
    dest: c_int,
    tag: c_int,
    comm: Handle<Comm>,
    request: Out<Request>,
) -> Option<()> {
    send(buf, count, datatype, dest, tag, comm).map(|()| request.set(SENT))
}

#[inline(always)]
pub fn recv(
    buf: Memory,
    count: impl Integer,
    datatype: Handle<Datatype>,
    source: c_int,
    tag: c_int,
    comm: Handle<Comm>,
    status: StatusOut,
) -> Option<()> {
    let (capacity, wanted) = (plain_len(buf, count, datatype)?, u64::try_from(tag).ok()?);
    // What is known beforehand is written now, and need not be kept through the call.
    Status { source, tag, ..Status::EMPTY }.deliver(status);
    let bytes = comm.peek(|comm| {
        let (flow, from) = comm.route(source)?;
        // SAFETY: see the module above.
        unsafe { raw::try_recv(flow, from, wanted, buf.0, capacity) }
    })?;
    Status::deliver_len(bytes, status);
    Some(())
}

#[inline(always)]
pub fn irecv(
    buf: Memory,
    count: impl Integer,
    datatype: Handle<Datatype>,
    source: c_int,
    tag: c_int,
    comm: Handle<Comm>,
    request: Out<Request>,
) -> Option<()> {
    let (capacity, tag, comm) = (plain_len(buf, count, datatype)?, u64::try_from(tag).ok()?, comm.get().ok()?);
    let (flow, from) = comm.route(source)?;
    // SAFETY: see the module above.
    let receive = unsafe { raw::try_irecv(flow, from, tag, buf.0, capacity) }?;
    plain::give(request, comm, receive, true);
    Some(())
}
