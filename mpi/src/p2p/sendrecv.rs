//! A send and a receive in one call. If one names a dead rank the other still happens, or its own peer would wait for ever.

use super::receive::Incoming;
use super::send::{Mode, Outgoing};
use crate::comm::Comm;
use crate::datatype::Datatype;
use crate::lifetime;
use crate::prelude::*;
use crate::request::{self, Activity, Request};
use crate::status::StatusOut;

/// The send goes first. It is usually over at once, and the receive can then take the small path.
fn swap(comm: &Comm, send: Outgoing, receive: Incoming, status: StatusOut) -> Result<()> {
    let session = lifetime::session()?;
    let sending = send.start(comm, Mode::Standard);
    let received = receive.receive(comm, status);
    sending?.map_or(Ok(()), |sending| sending.wait(session).map(drop))?;
    received
}

fn start(comm: &Comm, send: Outgoing, receive: Incoming) -> Activity {
    let sending = send.start(comm, Mode::Standard);
    receive.start(comm).unwrap_or_else(|error| Activity::transfers(None, None).and(Err(error))).and(sending)
}

pub fn sendrecv<C: Integer>(
    sendbuf: Memory,
    sendcount: C,
    sendtype: Handle<Datatype>,
    dest: c_int,
    sendtag: c_int,
    recvbuf: Memory,
    recvcount: C,
    recvtype: Handle<Datatype>,
    source: c_int,
    recvtag: c_int,
    comm: Handle<Comm>,
    status: StatusOut,
) -> Result<()> {
    let comm = comm.get()?;
    let send = Outgoing::new(&comm, sendbuf, sendcount, sendtype, dest, sendtag)?;
    swap(&comm, send, Incoming::new(&comm, recvbuf, recvcount, recvtype, source, recvtag)?, status)
}

pub fn isendrecv<C: Integer>(
    sendbuf: Memory,
    sendcount: C,
    sendtype: Handle<Datatype>,
    dest: c_int,
    sendtag: c_int,
    recvbuf: Memory,
    recvcount: C,
    recvtype: Handle<Datatype>,
    source: c_int,
    recvtag: c_int,
    comm: Handle<Comm>,
    request: Out<Request>,
) -> Result<()> {
    let comm = comm.get()?;
    let send = Outgoing::new(&comm, sendbuf, sendcount, sendtype, dest, sendtag)?;
    let activity = start(&comm, send, Incoming::new(&comm, recvbuf, recvcount, recvtype, source, recvtag)?);
    request::give(request, comm, activity)
}

pub fn sendrecv_replace(
    buf: Memory,
    count: impl Integer,
    datatype: Handle<Datatype>,
    dest: c_int,
    sendtag: c_int,
    source: c_int,
    recvtag: c_int,
    comm: Handle<Comm>,
    status: StatusOut,
) -> Result<()> {
    let comm = comm.get()?;
    let (send, _copy) = Outgoing::new(&comm, buf, count, datatype, dest, sendtag)?.copied()?;
    swap(&comm, send, Incoming::new(&comm, buf, count, datatype, source, recvtag)?, status)
}

pub fn isendrecv_replace(
    buf: Memory,
    count: impl Integer,
    datatype: Handle<Datatype>,
    dest: c_int,
    sendtag: c_int,
    source: c_int,
    recvtag: c_int,
    comm: Handle<Comm>,
    request: Out<Request>,
) -> Result<()> {
    let comm = comm.get()?;
    let (send, copy) = Outgoing::new(&comm, buf, count, datatype, dest, sendtag)?.copied()?;
    let activity = start(&comm, send, Incoming::new(&comm, buf, count, datatype, source, recvtag)?);
    request::give(request, comm, activity.keeping(copy))
}
