//! Sends. A ready send is a standard one.

use stratos::raw::{self, Buffer};
use stratos::{Peer, Sender};

use super::{buffered, check_tag};
use crate::comm::Comm;
use crate::datatype::{self, Datatype};
use crate::prelude::*;
use crate::request::{self, Activity, Request};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Standard,
    Synchronous,
    Buffered,
}

/// A send whose arguments have been checked.
#[derive(Clone)]
pub struct Outgoing {
    /// `None` is `MPI_PROC_NULL`.
    pub to: Option<Peer>,
    pub tag: u64,
    pub buffer: Buffer,
}

impl Outgoing {
    #[inline(always)]
    pub fn new(
        comm: &Comm,
        buf: Memory,
        count: impl Integer,
        datatype: Handle<Datatype>,
        dest: c_int,
        tag: c_int,
    ) -> Result<Outgoing> {
        let to = if dest == MPI_PROC_NULL { None } else { Some(comm.peer(dest)?) };
        Ok(Outgoing { to, tag: check_tag(tag)?, buffer: datatype::describe(buf, count.count()?, datatype)? })
    }

    /// Gives no request if the send is over already.
    #[inline(always)]
    pub fn start(self, comm: &Comm, mode: Mode) -> Result<Option<raw::Request>> {
        match self.to {
            None => Ok(None),
            Some(_) if mode == Mode::Buffered => buffered::send(comm, self).map(|()| None),
            // SAFETY: see the module above.
            Some(to) => Ok(unsafe { raw::isend(sender(comm, mode)?, to, self.tag, self.buffer) }?),
        }
    }

    fn send(self, comm: &Comm, mode: Mode) -> Result<()> {
        let Some(to) = self.to.filter(|_| mode != Mode::Buffered) else { return self.start(comm, mode).map(drop) };
        // SAFETY: see the module above.
        Ok(unsafe { raw::send(sender(comm, mode)?, to, self.tag, self.buffer) }?)
    }

    /// The same send, from a packed copy of its data. The caller keeps that until the send is over.
    pub fn copied(self) -> Result<(Outgoing, Vec<u8>)> {
        let copy = datatype::pack::to_vec(&self.buffer)?;
        Ok((Outgoing { buffer: Buffer::new(copy.as_ptr(), copy.len()), ..self }, copy))
    }
}

#[inline(always)]
fn sender(comm: &Comm, mode: Mode) -> Result<Sender<'_>> {
    comm.flow().map(|flow| if mode == Mode::Synchronous { flow.synchronous() } else { flow.into() })
}

/// The blocking, the non-blocking and the persistent call of each mode.
macro_rules! modes {
    ($($mode:ident: $blocking:ident $started:ident $persistent:ident;)*) => {$(
        pub fn $blocking(buf: Memory, count: impl Integer, datatype: Handle<Datatype>, dest: c_int, tag: c_int, comm: Handle<Comm>) -> Result<()> {
            let comm = comm.get()?;
            Outgoing::new(&comm, buf, count, datatype, dest, tag)?.send(&comm, Mode::$mode)
        }

        pub fn $started(
            buf: Memory, count: impl Integer, datatype: Handle<Datatype>, dest: c_int, tag: c_int, comm: Handle<Comm>,
            request: Out<Request>,
        ) -> Result<()> {
            request.set(Handle::NULL);
            let comm = comm.get()?;
            let send = Outgoing::new(&comm, buf, count, datatype, dest, tag)?.start(&comm, Mode::$mode)?;
            request::give_send(request, comm, send)
        }

        pub fn $persistent(
            buf: Memory, count: impl Integer, datatype: Handle<Datatype>, dest: c_int, tag: c_int, comm: Handle<Comm>,
            request: Out<Request>,
        ) -> Result<()> {
            let comm = comm.get()?;
            let send = Outgoing::new(&comm, buf, count, datatype, dest, tag)?;
            let start = move |comm: &Ref<Comm>| Ok(Activity::transfers(None, send.clone().start(comm, Mode::$mode)?));
            request::give_persistent(request, comm, start)
        }
    )*};
}

modes! {
    Standard: send isend send_init;
    Synchronous: ssend issend ssend_init;
    Buffered: bsend ibsend bsend_init;
}
