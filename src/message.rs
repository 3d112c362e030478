//! A message that has been matched but not yet received.

use std::any::Any;
use std::fmt;

use crate::data::{Held, Layout, layout_of_mut};
use crate::engine::{self, Guard};
use crate::protocol::{Arrival, Notify, RequestId};
use crate::{DataMut, Error, Failed, Flow, Owned, Request, Result, Status};

/// A message that [`Flow::claim`] has taken, and that waits for a buffer. Dropping it drops the message.
pub struct Message {
    pub(crate) flow: Flow,
    /// `None` in what a failed claim gives back.
    arrival: Option<Box<Arrival>>,
}

impl Message {
    pub(crate) fn unmatched(flow: Flow) -> Message {
        Message { flow, arrival: None }
    }

    pub(crate) fn fill(&mut self, claimed: Box<dyn Any + Send>) {
        self.arrival = Some(claimed.downcast().expect("a claim makes an arrival"));
    }

    /// The message's envelope. (What a failed claim gives back has no message, and shows 0 bytes from oneself.)
    pub fn status(&self) -> Status {
        self.arrival.as_ref().map_or(Status { peer: self.flow.shared.this, tag: 0, len: 0 }, |arrival| arrival.status)
    }

    /// Receives the message, as [`Flow::recv`] would.
    pub fn recv(mut self, buffer: &mut (impl DataMut + ?Sized)) -> Result<Status> {
        let (shared, layout) = (self.flow.shared.clone(), layout_of_mut(buffer));
        // SAFETY: the buffer is borrowed for the whole call, and `block_on` returns only when the request is done.
        shared.block_on(shared.lock(), |engine| unsafe { self.post(engine, layout) }).result
    }

    /// Starts to receive the message, as [`Flow::irecv`] would.
    pub fn irecv<B: DataMut + Owned>(mut self, buffer: B) -> Result<Request<B>, Failed<B>> {
        let mut buffer = Held::new(buffer);
        // SAFETY: the request owns the buffer, whose bytes stay put, and hands it on if it is dropped early.
        match unsafe { self.irecv_layout(buffer.layout_mut()) } {
            Ok(id) => Ok(Request::receiving(&self.flow.shared, id, buffer)),
            Err(error) => Err(Failed { error, buffer: buffer.into_inner() }),
        }
    }

    /// # Safety
    /// The layout's bytes are valid to write, and left alone, until the request is done.
    pub(crate) unsafe fn irecv_layout(&mut self, layout: Layout) -> Result<RequestId> {
        let shared = self.flow.shared.clone();
        // SAFETY: the caller's promise.
        unsafe { self.post(&mut shared.lock(), layout) }
    }

    /// # Safety
    /// As for `irecv_layout`.
    unsafe fn post(&mut self, engine: &mut Guard<'_>, layout: Layout) -> Result<RequestId> {
        let arrival = self.arrival.take().ok_or_else(|| Error::invalid("the claim failed, so there is no message"))?;
        // SAFETY: the caller's promise.
        unsafe { engine::receive_claimed(engine, self.flow.id, *arrival, layout) }
    }
}

impl Drop for Message {
    /// Receives none of its bytes, which lets the sender complete.
    fn drop(&mut self) {
        if self.arrival.is_none() || self.flow.shared.is_inherited() {
            return;
        }
        // SAFETY: no buffer is lent.
        if let Ok(id) = unsafe { self.irecv_layout(Layout::default()) } {
            self.flow.shared.lock().core.requests.set_notify(id, Notify::Nobody);
        }
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message").field("flow", &self.flow.label).field("status", &self.status()).finish()
    }
}
