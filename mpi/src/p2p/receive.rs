//! Receives.

use stratos::Peer;
use stratos::raw::{self, Buffer};

use super::check_tag;
use crate::comm::Comm;
use crate::datatype::{self, Datatype};
use crate::prelude::*;
use crate::request::{self, Activity, Report, Request};
use crate::status::{Status, StatusOut};

/// Which messages a receive or a probe takes. `None` is any.
#[derive(Clone, Copy)]
pub struct Pattern {
    pub from: Option<Peer>,
    pub tag: Option<u64>,
}

impl Pattern {
    /// Gives `None` for `MPI_PROC_NULL`.
    #[inline(always)]
    pub fn new(comm: &Comm, source: c_int, tag: c_int) -> Result<Option<Pattern>> {
        let tag = if tag == MPI_ANY_TAG { None } else { Some(check_tag(tag)?) };
        Ok(match source {
            MPI_PROC_NULL => None,
            MPI_ANY_SOURCE => Some(Pattern { from: None, tag }),
            rank => Some(Pattern { from: Some(comm.peer(rank)?), tag }),
        })
    }
}

/// A receive whose arguments have been checked.
#[derive(Clone)]
pub struct Incoming {
    pattern: Option<Pattern>,
    buffer: Buffer,
}

impl Incoming {
    #[inline(always)]
    pub fn new(
        comm: &Comm,
        buf: Memory,
        count: impl Integer,
        datatype: Handle<Datatype>,
        source: c_int,
        tag: c_int,
    ) -> Result<Incoming> {
        Ok(Incoming {
            pattern: Pattern::new(comm, source, tag)?,
            buffer: datatype::describe(buf, count.count()?, datatype)?,
        })
    }

    #[inline(always)]
    fn post(self, comm: &Comm) -> Result<Option<raw::Request>> {
        let Some(Pattern { from, tag }) = self.pattern else { return Ok(None) };
        // SAFETY: see the module above.
        Ok(Some(unsafe { raw::irecv(comm.flow()?, from, tag, self.buffer) }?))
    }

    pub fn start(self, comm: &Comm) -> Result<Activity> {
        Ok(self.post(comm)?.map_or_else(Activity::from_nobody, |receive| Activity::transfers(Some(receive), None)))
    }

    pub fn receive(self, comm: &Comm, status: StatusOut) -> Result<()> {
        let Some(Pattern { from, tag }) = self.pattern else {
            Status::FROM_NOBODY.deliver(status);
            return Ok(());
        };
        // SAFETY: see the module above.
        report(comm, unsafe { raw::recv(comm.flow()?, from, tag, self.buffer) }).deliver(status)
    }
}

#[inline]
pub fn status_of(comm: &Comm, message: stratos::Status) -> Status {
    Status { source: comm.rank_of(message.peer()), tag: message.tag() as c_int, bytes: message.len(), ..Status::EMPTY }
}

pub fn report(comm: &Comm, result: stratos::Result<stratos::Status>) -> Report {
    let status = match result {
        Ok(message) => status_of(comm, message),
        Err(stratos::Error::Truncated { status, capacity, .. }) => {
            Status { bytes: capacity, ..status_of(comm, status) }
        }
        Err(stratos::Error::PeerFailed { peer, .. } | stratos::Error::PeerLeft { peer, .. }) => {
            Status { source: comm.rank_of(peer), ..Status::EMPTY }
        }
        Err(_) => Status::EMPTY,
    };
    Report { status, result: result.map(drop).map_err(Error::from) }
}

pub fn recv(
    buf: Memory,
    count: impl Integer,
    datatype: Handle<Datatype>,
    source: c_int,
    tag: c_int,
    comm: Handle<Comm>,
    status: StatusOut,
) -> Result<()> {
    let comm = comm.get()?;
    Incoming::new(&comm, buf, count, datatype, source, tag)?.receive(&comm, status)
}

pub fn irecv(
    buf: Memory,
    count: impl Integer,
    datatype: Handle<Datatype>,
    source: c_int,
    tag: c_int,
    comm: Handle<Comm>,
    request: Out<Request>,
) -> Result<()> {
    request.set(Handle::NULL);
    let comm = comm.get()?;
    match Incoming::new(&comm, buf, count, datatype, source, tag)?.post(&comm)? {
        Some(receive) => request::plain::give(request, comm, receive, true),
        None => request::give(request, comm, Activity::from_nobody())?,
    }
    Ok(())
}

pub fn recv_init(
    buf: Memory,
    count: impl Integer,
    datatype: Handle<Datatype>,
    source: c_int,
    tag: c_int,
    comm: Handle<Comm>,
    request: Out<Request>,
) -> Result<()> {
    let comm = comm.get()?;
    let receive = Incoming::new(&comm, buf, count, datatype, source, tag)?;
    request::give_persistent(request, comm, move |comm| receive.clone().start(comm))
}
