//! Probes, matched probes, and the receiving of what those have matched.

use std::time::Duration;

use parking_lot::Mutex;
use stratos::raw;

use super::receive::{Pattern, status_of};
use crate::comm::Comm;
use crate::datatype::{self, Datatype};
use crate::lifetime;
use crate::prelude::*;
use crate::request::{self, Activity, Request};
use crate::status::{Status, StatusOut};

pub struct Message {
    comm: Ref<Comm>,
    claimed: Mutex<Option<stratos::Message>>,
}

object!(Message, "message", MPI_MESSAGE_NULL, MPI_ERR_REQUEST);

fn look(source: c_int, tag: c_int, comm: Handle<Comm>, waits: bool, status: StatusOut) -> Result<bool> {
    let comm = comm.get()?;
    let found = match Pattern::new(&comm, source, tag)? {
        None => Some(Status::FROM_NOBODY),
        Some(Pattern { from, tag }) if waits => Some(status_of(&comm, comm.flow()?.probe(from, tag)?)),
        Some(Pattern { from, tag }) => comm.flow()?.try_probe(from, tag)?.map(|message| status_of(&comm, message)),
    };
    Ok(found.inspect(|found| found.deliver(status)).is_some())
}

fn claim(
    source: c_int,
    tag: c_int,
    comm: Handle<Comm>,
    waits: bool,
    message: Out<Message>,
    status: StatusOut,
) -> Result<bool> {
    message.set(Handle::NULL);
    let comm = comm.get()?;
    let Some(Pattern { from, tag }) = Pattern::new(&comm, source, tag)? else {
        message.set(Handle::new(MPI_MESSAGE_NO_PROC));
        Status::FROM_NOBODY.deliver(status);
        return Ok(true);
    };
    let claimed = if waits { Some(comm.flow()?.claim(from, tag)?) } else { comm.flow()?.try_claim(from, tag)? };
    let Some(claimed) = claimed else { return Ok(false) };
    status_of(&comm, claimed.status()).deliver(status);
    create(message, Message { comm, claimed: Mutex::new(Some(claimed)) }).map(|()| true)
}

pub fn probe(source: c_int, tag: c_int, comm: Handle<Comm>, status: StatusOut) -> Result<()> {
    look(source, tag, comm, true, status).map(drop)
}

pub fn iprobe(source: c_int, tag: c_int, comm: Handle<Comm>, flag: &Cell<c_int>, status: StatusOut) -> Result<()> {
    flag.set(0);
    look(source, tag, comm, false, status).map(|found| flag.set(found.into()))
}

pub fn mprobe(source: c_int, tag: c_int, comm: Handle<Comm>, message: Out<Message>, status: StatusOut) -> Result<()> {
    claim(source, tag, comm, true, message, status).map(drop)
}

pub fn improbe(
    source: c_int,
    tag: c_int,
    comm: Handle<Comm>,
    flag: &Cell<c_int>,
    message: Out<Message>,
    status: StatusOut,
) -> Result<()> {
    flag.set(0);
    claim(source, tag, comm, false, message, status).map(|found| flag.set(found.into()))
}

fn start(
    buf: Memory,
    count: impl Integer,
    datatype: Handle<Datatype>,
    place: Out<Message>,
) -> Result<(Ref<Comm>, Activity)> {
    if place.get().0 == MPI_MESSAGE_NO_PROC {
        place.set(Handle::NULL);
        return Ok((Handle::new(MPI_COMM_SELF).get()?, Activity::from_nobody()));
    }
    let message = place.get().get()?;
    let post = || {
        let buffer = datatype::describe(buf, count.count()?, datatype)?;
        Handle::free(place)?;
        let claimed = message.claimed.lock().take().expect("a message's one handle is freed once");
        let (session, from) = (lifetime::session()?, claimed.status().peer());
        // SAFETY: see the module above.
        let receive = unsafe { raw::irecv_claimed(claimed, buffer) }?;
        // Other libraries copy a message from oneself here and now, and programs have come to count on that.
        if from.rank() == Some(session.rank()) {
            receive.wait_timeout(session, Duration::MAX);
        }
        Ok(Activity::transfers(Some(receive), None))
    };
    post().map(|activity| (message.comm.clone(), activity)).map_err(|error: Error| error.on(&message.comm))
}

pub fn mrecv(
    buf: Memory,
    count: impl Integer,
    datatype: Handle<Datatype>,
    message: Out<Message>,
    status: StatusOut,
) -> Result<()> {
    let (comm, activity) = start(buf, count, datatype, message)?;
    activity.wait(&comm)?.on(&comm).deliver(status)
}

pub fn imrecv(
    buf: Memory,
    count: impl Integer,
    datatype: Handle<Datatype>,
    message: Out<Message>,
    request: Out<Request>,
) -> Result<()> {
    request.set(Handle::NULL);
    let (comm, activity) = start(buf, count, datatype, message)?;
    request::give(request, comm, activity)
}
