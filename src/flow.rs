//! Flows, and receiving on them.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use bytemuck::Pod;
use stratos_pioman::Waiter;

use crate::data::{Held, Layout, layout_of_mut};
use crate::engine::{self, Engine, Guard};
use crate::protocol::{Channel, FlowId, Pattern, RequestId, Sink};
use crate::shared::Shared;
use crate::{
    Data, DataMut, Error, Failed, Message, Owned, Peer, PeerFilter, Priority, Qos, Request, Result, Sender, Status,
    TagFilter, raw,
};

/// A label with a QoS, on which messages are sent and received. Clones are handles to the same flow.
///
/// The messages of one flow from one peer are matched in the order sent, whatever their sizes or priorities. A receive
/// takes the oldest message that it accepts, and a message goes to the oldest receive that accepts it.
pub struct Flow {
    pub(crate) shared: Arc<Shared>,
    pub(crate) id: FlowId,
    pub(crate) label: u32,
}

impl Flow {
    /// The flow's label.
    pub fn label(&self) -> u32 {
        self.label
    }

    /// Changes the QoS, for the messages that are queued or under way too. Their order of matching stays.
    pub fn set_qos(&self, qos: Qos) -> Result<()> {
        let mut engine = self.shared.lock();
        engine.core.set_qos(self.id, &qos)?;
        engine::flush_control(&mut engine);
        Ok(())
    }

    /// Sends a message, and returns when `data` may be used again.
    ///
    /// For up to 8 KiB that is usually as soon as the link is open. A larger message may wait for its receive.
    #[inline]
    pub fn send(&self, to: Peer, tag: u64, data: &(impl Data + ?Sized)) -> Result<()> {
        Sender::from(self).send(to, tag, data)
    }

    /// Starts to send a buffer, which the request gives back. If the request is dropped the message is still sent.
    #[inline]
    pub fn isend<B: Owned>(&self, to: Peer, tag: u64, buffer: B) -> Result<Request<B>, Failed<B>> {
        Sender::from(self).isend(to, tag, buffer)
    }

    /// For sends that have a priority of their own: see [`Sender::with_priority`].
    pub fn with_priority(&self, level: impl Into<Priority>) -> Sender<'_> {
        Sender::from(self).with_priority(level)
    }

    /// For sends that complete only once they have been matched: see [`Sender::synchronous`].
    pub fn synchronous(&self) -> Sender<'_> {
        Sender::from(self).synchronous()
    }

    /// Receives a message into the front of `buffer`. A longer message is [`Error::Truncated`].
    #[inline]
    pub fn recv(
        &self,
        from: impl Into<PeerFilter>,
        tag: impl Into<TagFilter>,
        buffer: &mut (impl DataMut + ?Sized),
    ) -> Result<Status> {
        let (from, tag, layout) = (from.into(), tag.into(), layout_of_mut(buffer));
        if let (Some(peer), Some(tag), Some(start)) = (from.0, tag.0, layout.contiguous())
            // SAFETY: the buffer is borrowed for the whole call.
            && let Some(len) = unsafe { raw::try_recv(self, &peer, tag, start, layout.len()) }
        {
            return Ok(Status { peer, tag, len });
        }
        // SAFETY: as above.
        unsafe { self.recv_layout(from, tag, layout) }
    }

    /// Starts to receive into a buffer, which the request gives back. Dropping the request cancels it if it can, and
    /// otherwise drops its message.
    #[inline]
    pub fn irecv<B: DataMut + Owned>(
        &self,
        from: impl Into<PeerFilter>,
        tag: impl Into<TagFilter>,
        buffer: B,
    ) -> Result<Request<B>, Failed<B>> {
        let mut buffer = Held::new(buffer);
        // SAFETY: the request owns the buffer, whose bytes stay put, and hands it on if it is dropped early.
        match unsafe { self.irecv_layout(from.into(), tag.into(), buffer.layout_mut(), Sink::Buffer) } {
            Ok(id) => Ok(Request::receiving(&self.shared, id, buffer)),
            Err(error) => Err(Failed { error, buffer: buffer.into_inner() }),
        }
    }

    /// Receives a message of unknown length into a new `Vec`.
    ///
    /// If the length is no multiple of `T`'s or is over the [limit](crate::Builder::allocation_limit), or if memory is
    /// refused, that is an error and the message stays unreceived.
    pub fn recv_vec<T: Pod + Send>(
        &self,
        from: impl Into<PeerFilter>,
        tag: impl Into<TagFilter>,
    ) -> Result<(Status, Vec<T>)> {
        Ok(self.irecv_vec(from, tag)?.wait()?)
    }

    /// Starts a [`recv_vec`](Flow::recv_vec).
    pub fn irecv_vec<T: Pod + Send>(
        &self,
        from: impl Into<PeerFilter>,
        tag: impl Into<TagFilter>,
    ) -> Result<Request<Vec<T>>> {
        // SAFETY: no buffer is lent.
        let id =
            unsafe { self.irecv_layout(from.into(), tag.into(), Layout::default(), Sink::Allocate(allocate::<T>)) }?;
        Ok(Request::receiving(&self.shared, id, Held::new(Vec::new())).filled_by(|vec, made| {
            *vec = *made.downcast().expect("the receive allocated this type");
        }))
    }

    /// Waits for a message that such a receive would get, and gives its envelope. The message stays unreceived.
    pub fn probe(&self, from: impl Into<PeerFilter>, tag: impl Into<TagFilter>) -> Result<Status> {
        let (from, tag, mut engine) = (from.into(), tag.into(), self.shared.lock());
        self.reach(&mut engine, from);
        let waiter = Waiter { grade: engine.core.grade_of(self.id), ..Waiter::default() };
        self.shared.wait_as(&mut engine, waiter, None, |engine| self.look(engine, from, tag) != Ok(None));
        self.look(&mut engine, from, tag).map(|found| found.expect("the wait ended on a message"))
    }

    /// As [`probe`](Flow::probe), but gives `None` rather than wait.
    pub fn try_probe(&self, from: impl Into<PeerFilter>, tag: impl Into<TagFilter>) -> Result<Option<Status>> {
        let (from, tag, mut engine) = (from.into(), tag.into(), self.shared.lock());
        self.reach(&mut engine, from);
        self.shared.test(&mut engine, |engine| self.look(engine, from, tag) != Ok(None));
        self.look(&mut engine, from, tag)
    }

    /// A matched probe: waits for a message and takes it, so that no other receive can. Its buffer is named afterwards.
    pub fn claim(&self, from: impl Into<PeerFilter>, tag: impl Into<TagFilter>) -> Result<Message> {
        Ok(self.iclaim(from, tag)?.wait()?.1)
    }

    /// As [`claim`](Flow::claim), but gives `None` rather than wait.
    pub fn try_claim(&self, from: impl Into<PeerFilter>, tag: impl Into<TagFilter>) -> Result<Option<Message>> {
        let mut request = self.iclaim(from, tag)?;
        if !request.test() {
            request.cancel();
        }
        match request.wait() {
            Err(Failed { error: Error::Cancelled, .. }) => Ok(None),
            completion => Ok(Some(completion?.1)),
        }
    }

    /// Posts a [`claim`](Flow::claim) as a request, which takes its turn among the receives.
    pub fn iclaim(&self, from: impl Into<PeerFilter>, tag: impl Into<TagFilter>) -> Result<Request<Message>> {
        let message = Message::unmatched(self.clone());
        // SAFETY: no buffer is lent.
        let id = unsafe { self.irecv_layout(from.into(), tag.into(), Layout::default(), Sink::Claim) }?;
        Ok(Request::receiving(&self.shared, id, Held::new(message)).filled_by(Message::fill))
    }

    #[inline]
    fn pattern(&self, engine: &Engine, from: PeerFilter, tag: TagFilter) -> Result<Pattern> {
        let peer = from.0.map(|peer| engine.core.peer_id(peer)).transpose()?;
        Ok(Pattern { flow: self.id, channel: Channel::Program, peer, tag: tag.0 })
    }

    /// Opens the link to a probe's peer, so that its going is noticed.
    fn reach(&self, engine: &mut Engine, from: PeerFilter) {
        if let Some(peer) = from.0.filter(|&peer| engine.core.check_peer(peer).is_ok()) {
            engine.reach(peer.index);
        }
    }

    fn look(&self, engine: &mut Engine, from: PeerFilter, tag: TagFilter) -> Result<Option<Status>> {
        let pattern = self.pattern(engine, from, tag)?;
        engine.core.probe(pattern)
    }

    /// # Safety
    /// The layout's bytes are valid to write, and left alone, during the call.
    pub(crate) unsafe fn recv_layout(&self, from: PeerFilter, tag: TagFilter, layout: Layout) -> Result<Status> {
        let mut engine = self.shared.lock();
        let pattern = self.pattern(&engine, from, tag)?;
        // SAFETY: the caller's promise.
        match unsafe { engine::receive_now(&mut engine, pattern, &layout) } {
            Some(status) => {
                // A sender that is stuck behind this message has roused the progress thread itself.
                if !engine.core.has_packets() {
                    engine.release_quietly();
                }
                Ok(status)
            }
            // SAFETY: the caller's promise.
            None => unsafe { self.post_and_wait(engine, pattern, layout) },
        }
    }

    /// # Safety
    /// As for `recv_layout`.
    #[inline(never)]
    unsafe fn post_and_wait(&self, engine: Guard<'_>, pattern: Pattern, layout: Layout) -> Result<Status> {
        // SAFETY: `block_on` returns only when the request is done.
        self.shared.block_on(engine, |engine| unsafe { engine::receive(engine, pattern, layout, Sink::Buffer) }).result
    }

    /// # Safety
    /// The layout's bytes are valid to write, and left alone, until the request is done.
    #[inline]
    pub(crate) unsafe fn irecv_layout(
        &self,
        from: PeerFilter,
        tag: TagFilter,
        layout: Layout,
        sink: Sink,
    ) -> Result<RequestId> {
        let engine = self.shared.lock();
        let pattern = self.pattern(&engine, from, tag)?;
        // SAFETY: the caller's promise.
        unsafe { engine::irecv(engine, pattern, layout, sink) }
    }
}

fn allocate<T: Pod + Send>(len: usize) -> Result<(Box<dyn Any + Send>, Layout)> {
    if !len.is_multiple_of(size_of::<T>()) {
        let name = std::any::type_name::<T>();
        return Err(Error::invalid(format!("a message of {len} bytes is not a whole number of {name}")));
    }
    let mut vec = bytemuck::try_zeroed_vec::<T>(len / size_of::<T>().max(1))
        .map_err(|()| Error::system(format!("allocate {len} bytes for a message"), "out of memory"))?;
    let layout = layout_of_mut(&mut vec);
    Ok((Box::new(vec), layout))
}

impl Clone for Flow {
    fn clone(&self) -> Flow {
        self.shared.lock().core.retain_flow(self.id);
        Flow { shared: self.shared.clone(), id: self.id, label: self.label }
    }
}

impl Drop for Flow {
    fn drop(&mut self) {
        if self.shared.is_inherited() {
            return;
        }
        let mut engine = self.shared.lock();
        engine.core.release_flow(self.id);
        engine::flush_control(&mut engine);
    }
}

impl fmt::Debug for Flow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Flow").field("label", &self.label).finish_non_exhaustive()
    }
}
