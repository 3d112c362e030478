//! Sending on a flow.

use crate::data::{Held, Layout, layout_of};
use crate::engine::{self, Guard};
use crate::protocol::{Channel, PeerId, RequestId, SELF, SendOptions};
use crate::{Data, Failed, Flow, Owned, Peer, Priority, Request, Result, Status, raw};

/// A flow, with options for the sends made through it. A plain `&Flow` converts to one that has none.
///
/// ```
/// # use stratos::{Priority, Qos, Session};
/// # let session = Session::builder().drivers("shm").build()?;
/// # let (tasks, peer) = (session.flow(0, Qos::priority(0))?, session.peer(0)?);
/// tasks.with_priority(Priority::HIGH).send(peer, 0, &[1.0, 2.0])?;
/// # Ok::<(), stratos::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Sender<'a> {
    pub(crate) flow: &'a Flow,
    options: SendOptions,
}

impl<'a> From<&'a Flow> for Sender<'a> {
    #[inline]
    fn from(flow: &'a Flow) -> Sender<'a> {
        Sender { flow, options: SendOptions::default() }
    }
}

/// How a non-blocking send began.
pub(crate) enum Started {
    Done(Status),
    Pending(RequestId),
}

impl Sender<'_> {
    /// Gives messages this priority instead of their flow's, at both ends.
    ///
    /// Under a built-in policy they are then served as PRIORITY messages; a policy of your own is told the priority.
    /// They are still matched in order, so the messages queued ahead of one in its flow are hurried along with it.
    pub fn with_priority(mut self, level: impl Into<Priority>) -> Self {
        self.options.priority = Some(level.into().0);
        self
    }

    /// Makes a send complete only once a receive has matched it, however small it is.
    pub fn synchronous(mut self) -> Self {
        self.options.synchronous = true;
        self
    }

    /// As [`Flow::send`].
    #[inline]
    pub fn send(self, to: Peer, tag: u64, data: &(impl Data + ?Sized)) -> Result<()> {
        let layout = layout_of(data);
        // SAFETY: the data is borrowed for the whole call.
        unsafe {
            match layout.contiguous().filter(|_| self.options.is_plain()) {
                Some(start) if raw::try_send(self.flow, &to, tag, start, layout.len()) => Ok(()),
                _ => self.send_layout(to, tag, layout),
            }
        }
    }

    /// As [`Flow::isend`].
    #[inline]
    pub fn isend<B: Owned>(self, to: Peer, tag: u64, buffer: B) -> Result<Request<B>, Failed<B>> {
        let buffer = Held::new(buffer);
        // SAFETY: the request owns the buffer, whose bytes stay put, and hands it on if it is dropped early.
        match unsafe { self.isend_layout(to, tag, buffer.layout()) } {
            Ok(started) => Ok(Request::sending(&self.flow.shared, started, buffer)),
            Err(error) => Err(Failed { error, buffer: buffer.into_inner() }),
        }
    }

    /// Tries the small path. If the message has to be queued, gives the lock to do that under.
    ///
    /// # Safety
    /// The layout's bytes are valid during the call.
    #[inline(always)]
    unsafe fn send_now(&self, to: Peer, tag: u64, layout: &Layout) -> Result<Option<(Guard<'_>, PeerId)>> {
        let mut engine = self.flow.shared.lock();
        let peer = engine.core.peer_id(to)?;
        if self.options.is_plain()
            // SAFETY: the caller's promise.
            && unsafe { engine::send_now(&mut engine, self.flow.id, Channel::Program, peer, tag, layout) }
        {
            // Another process's link wakes its own sleepers, but this session's own has no descriptor.
            if peer != SELF {
                engine.release_quietly();
            }
            return Ok(None);
        }
        Ok(Some((engine, peer)))
    }

    /// # Safety
    /// The layout's bytes are valid, and unchanged, during the call.
    pub(crate) unsafe fn send_layout(self, to: Peer, tag: u64, layout: Layout) -> Result<()> {
        // SAFETY: the caller's promise.
        let Some((engine, peer)) = unsafe { self.send_now(to, tag, &layout) }? else { return Ok(()) };
        // SAFETY: the caller's promise.
        unsafe { self.queue_and_wait(engine, peer, tag, layout) }
    }

    /// # Safety
    /// As for `send_layout`.
    #[inline(never)]
    unsafe fn queue_and_wait(self, engine: Guard<'_>, peer: PeerId, tag: u64, layout: Layout) -> Result<()> {
        // SAFETY: `block_on` returns only when the request is done.
        let start = |engine: &mut Guard<'_>| unsafe {
            engine::send(engine, self.flow.id, peer, tag, layout, self.options, true)
        };
        self.flow.shared.block_on(engine, start).result.map(drop)
    }

    /// # Safety
    /// The layout's bytes are valid, and unchanged, until the request is done.
    pub(crate) unsafe fn isend_layout(self, to: Peer, tag: u64, layout: Layout) -> Result<Started> {
        // SAFETY: the caller's promise.
        let Some((mut engine, peer)) = unsafe { self.send_now(to, tag, &layout) }? else {
            return Ok(Started::Done(Status { peer: to, tag, len: layout.len() }));
        };
        // SAFETY: the caller's promise.
        unsafe { engine::send(&mut engine, self.flow.id, peer, tag, layout, self.options, false) }.map(Started::Pending)
    }
}
