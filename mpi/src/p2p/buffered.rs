//! Buffered sends.
//!
//! The attached buffer only sets how much may be held. The copies are on the heap, so they need no allocator of their own.

use parking_lot::{Mutex, MutexGuard};
use stratos::raw;

use super::send::{Mode, Outgoing};
use crate::comm::Comm;
use crate::lifetime;
use crate::prelude::*;
use crate::request::{self, Activity, Request};

/// For the communicators that have no buffer of their own.
pub static PROCESS: Pool = Pool::new();

pub struct Pool(Mutex<State>);

struct State {
    attached: Option<(Memory, usize)>,
    sends: Vec<(raw::Request, Vec<u8>)>,
    /// The bytes of those copies, and of those that are being made.
    held: usize,
    /// The number of sends at which to look next for those that are over.
    next_sweep: usize,
}

impl Pool {
    pub const fn new() -> Pool {
        Pool(Mutex::new(State { attached: None, sends: Vec::new(), held: 0, next_sweep: 0 }))
    }

    fn attach(&self, buffer: Memory, size: impl Integer) -> Result<()> {
        let size = if buffer.0.addr() == MPI_BUFFER_AUTOMATIC { 0 } else { size.signed() };
        ensure!(size >= 0, MPI_ERR_ARG, "the size is {size}, and cannot be negative");
        ensure!(size == 0 || !buffer.0.is_null(), MPI_ERR_BUFFER, "the buffer is a null pointer");
        let attached = &mut self.0.lock().attached;
        ensure!(attached.is_none(), MPI_ERR_BUFFER, "a buffer is attached already");
        *attached = Some((buffer, size as usize));
        Ok(())
    }

    /// With none attached, it gives a null pointer.
    fn detach<C: Integer>(&self, buffer: &Cell<Memory>, size: &Cell<C>) -> Result<()> {
        let (start, len) = self.0.lock().attached.take().unwrap_or((Memory::NULL, 0));
        buffer.set(start);
        size.set(C::or_undefined(Some(len)));
        self.flush()
    }

    /// Forgets the sends that are over. Like any whose call has returned, they have nobody to tell of a failure.
    fn sweep(&self) -> Result<()> {
        let session = lifetime::session()?;
        session.progress();
        let mut state = self.0.lock();
        let over: Vec<_> = state.sends.extract_if(.., |(send, _)| send.is_over(session)).collect();
        state.held -= over.iter().map(|(_, copy)| copy.len()).sum::<usize>();
        state.next_sweep = 2 * state.sends.len();
        drop(state);
        over.into_iter().for_each(|(send, _)| send.release(session));
        Ok(())
    }

    /// Takes room for a copy.
    fn reserve(&self, len: usize) -> Result<()> {
        let mut state = self.0.lock();
        let Some((buffer, size)) = state.attached else { fail!(MPI_ERR_BUFFER, "no buffer is attached") };
        let room = if buffer.0.addr() == MPI_BUFFER_AUTOMATIC { usize::MAX } else { size };
        if state.held + len > room || state.sends.len() > state.next_sweep {
            MutexGuard::unlocked(&mut state, || self.sweep())?;
        }
        let held = state.held;
        ensure!(
            held + len <= room,
            MPI_ERR_BUFFER,
            "the attached buffer of {size} bytes holds {held}, and not {len} more"
        );
        state.held += len;
        Ok(())
    }

    /// Hands over the sends that are under way.
    fn drain(&self) -> Activity {
        let mut state = self.0.lock();
        let (sends, copies): (Vec<_>, Vec<_>) = state.sends.drain(..).unzip();
        state.held -= copies.iter().map(Vec::len).sum::<usize>();
        state.next_sweep = 0;
        Activity::of_all(sends).keeping(copies)
    }

    pub fn flush(&self) -> Result<()> {
        let comm = Handle::<Comm>::new(MPI_COMM_SELF).get()?;
        self.drain().wait(&comm)?.result
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        drop(self.drain());
    }
}

pub fn send(comm: &Comm, message: Outgoing) -> Result<()> {
    let has_own = comm.buffer.0.lock().attached.is_some();
    let (pool, len) = (if has_own { &comm.buffer } else { &PROCESS }, message.buffer.len());
    pool.reserve(len)?;
    // The lock is not held, so that a large copy holds up no urgent send.
    let started = message.copied().and_then(|(message, copy)| Ok(message.start(comm, Mode::Standard)?.zip(Some(copy))));
    let mut state = pool.0.lock();
    if !matches!(started, Ok(Some(_))) {
        state.held -= len;
    }
    started.map(|send| state.sends.extend(send))
}

pub fn buffer_attach(buffer: Memory, size: impl Integer) -> Result<()> {
    PROCESS.attach(buffer, size)
}

pub fn buffer_detach<C: Integer>(buffer: &Cell<Memory>, size: &Cell<C>) -> Result<()> {
    PROCESS.detach(buffer, size)
}

pub fn buffer_flush() -> Result<()> {
    PROCESS.flush()
}

pub fn buffer_iflush(request: Out<Request>) -> Result<()> {
    request::give(request, Handle::new(MPI_COMM_SELF).get()?, PROCESS.drain())
}

pub fn comm_attach_buffer(comm: Handle<Comm>, buffer: Memory, size: impl Integer) -> Result<()> {
    comm.get()?.buffer.attach(buffer, size)
}

pub fn comm_detach_buffer<C: Integer>(comm: Handle<Comm>, buffer: &Cell<Memory>, size: &Cell<C>) -> Result<()> {
    comm.get()?.buffer.detach(buffer, size)
}

pub fn comm_flush_buffer(comm: Handle<Comm>) -> Result<()> {
    comm.get()?.buffer.flush()
}

pub fn comm_iflush_buffer(comm: Handle<Comm>, request: Out<Request>) -> Result<()> {
    let comm = comm.get()?;
    let activity = comm.buffer.drain();
    request::give(request, comm, activity)
}
