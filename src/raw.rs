//! Sends and receives on raw pointers, with requests that are plain numbers: for C, MPI and the like.
//!
//! # Safety
//! Every function here that takes a [`Buffer`] asks the same. Its bytes stay valid until the call returns or, if it
//! gives a [`Request`], until that is over. Meanwhile nothing writes those of a send, and nothing at all uses those of
//! a receive, which do not overlap each other.
//!
//! ```
//! use stratos::raw::{self, Buffer};
//! # let session = stratos::Session::builder().drivers("shm").build()?;
//! # let (flow, peer) = (session.flow(0, stratos::Qos::fifo())?, session.peer(0)?);
//! let (out, mut into) = (42_u32, 0_u32);
//! // SAFETY: both variables outlive the requests, and are left alone meanwhile.
//! let receive = unsafe { raw::irecv(&flow, peer, 0, Buffer::new((&raw mut into).cast(), 4))? };
//! unsafe { raw::send(&flow, peer, 0, Buffer::new((&raw const out).cast(), 4))? };
//! receive.wait(&session)?;
//! assert_eq!(into, 42);
//! # Ok::<(), stratos::Error>(())
//! ```

use std::fmt;
use std::num::NonZeroU64;
use std::time::Duration;

use slotmap::{Key, KeyData};

use crate::data::Layout;
use crate::protocol::{Notify, RequestId, Sink};
use crate::sender::Started;
use crate::{Error, Flow, Message, Peer, PeerFilter, Result, Sender, Session, Status, TagFilter};

/// The addresses of a message's bytes. The default has none.
#[derive(Clone, Default)]
pub struct Buffer(Layout);

impl Buffer {
    /// `len` bytes in a row. The pointer may be null if there are none.
    #[inline]
    pub fn new(start: *const u8, len: usize) -> Buffer {
        let mut layout = Layout::default();
        layout.push(start.cast_mut(), len);
        Buffer(layout)
    }

    /// Appends `count` blocks of `block` bytes, each starting `stride` bytes after the one before.
    ///
    /// It is an error for the message to grow past `isize::MAX` bytes.
    pub fn push(&mut self, start: *const u8, block: usize, stride: isize, count: usize) -> Result<()> {
        if block as u128 * count as u128 + self.0.len() as u128 > isize::MAX as u128 {
            return Err(Error::invalid(format!("{count} blocks of {block} bytes are too many for one message")));
        }
        self.0.push_strided(start.cast_mut(), block, stride, count);
        Ok(())
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer").field("len", &self.0.len()).finish_non_exhaustive()
    }
}

/// As [`Flow::send`].
///
/// # Safety
/// See the [module](self).
#[inline]
pub unsafe fn send<'a>(flow: impl Into<Sender<'a>>, to: Peer, tag: u64, buffer: Buffer) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { flow.into().send_layout(to, tag, buffer.0) }
}

/// As [`Flow::isend`]. Gives no request if the send has completed already.
///
/// # Safety
/// See the [module](self).
#[inline]
pub unsafe fn isend<'a>(flow: impl Into<Sender<'a>>, to: Peer, tag: u64, buffer: Buffer) -> Result<Option<Request>> {
    let sender = flow.into();
    // SAFETY: the caller's promise.
    Ok(match unsafe { sender.isend_layout(to, tag, buffer.0) }? {
        Started::Done(_) => None,
        Started::Pending(id) => Some(Request::new(sender.flow, id)),
    })
}

/// As [`Flow::recv`].
///
/// # Safety
/// See the [module](self).
#[inline]
pub unsafe fn recv(
    flow: &Flow,
    from: impl Into<PeerFilter>,
    tag: impl Into<TagFilter>,
    buffer: Buffer,
) -> Result<Status> {
    // SAFETY: the caller's promise.
    unsafe { flow.recv_layout(from.into(), tag.into(), buffer.0) }
}

/// As [`Flow::irecv`].
///
/// # Safety
/// See the [module](self).
#[inline]
pub unsafe fn irecv(
    flow: &Flow,
    from: impl Into<PeerFilter>,
    tag: impl Into<TagFilter>,
    buffer: Buffer,
) -> Result<Request> {
    // SAFETY: the caller's promise.
    unsafe { flow.irecv_layout(from.into(), tag.into(), buffer.0, Sink::Buffer) }.map(|id| Request::new(flow, id))
}

/// As [`Message::irecv`].
///
/// # Safety
/// See the [module](self).
pub unsafe fn irecv_claimed(mut message: Message, buffer: Buffer) -> Result<Request> {
    // SAFETY: the caller's promise.
    unsafe { message.irecv_layout(buffer.0) }.map(|id| Request::new(&message.flow, id))
}

/// Waits until one of the requests is over, and gives the index of the first that is. Gives `None` if there are none.
pub fn wait_any(session: &Session, requests: &[Request]) -> Option<usize> {
    (!requests.is_empty()).then(|| session.shared.wait_any(requests, |request| request.id(session)))
}

/// A send or a receive under way. It lasts until `wait`, `then` or `release` is called on it, or its session ends.
///
/// A copy used after that, or with another session, counts as over, and waiting for it is an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Request {
    id: RequestId,
    session: u32,
}

impl Request {
    #[inline]
    fn new(flow: &Flow, id: RequestId) -> Request {
        Request { id, session: flow.shared.this.session }
    }

    #[inline]
    fn id(self, session: &Session) -> RequestId {
        if self.session == session.shared.this.session { self.id } else { RequestId::null() }
    }

    /// A number that names the request within its session.
    pub fn to_bits(self) -> NonZeroU64 {
        NonZeroU64::new(self.id.data().as_ffi()).expect("a key's version is odd")
    }

    /// The request that gave these bits.
    ///
    /// # Safety
    /// They come from `to_bits` on a request of this session.
    pub unsafe fn from_bits(session: &Session, bits: NonZeroU64) -> Request {
        Request { id: KeyData::from_ffi(bits.get()).into(), session: session.shared.this.session }
    }

    /// As [`crate::Request::test`].
    pub fn test(self, session: &Session) -> bool {
        session.shared.test(&mut session.shared.lock(), |engine| engine.core.requests.is_done(self.id(session)))
    }

    /// As [`crate::Request::wait`].
    #[inline]
    pub fn wait(self, session: &Session) -> Result<Status> {
        session.shared.finish(&mut session.shared.lock(), self.id(session)).result
    }

    /// As [`crate::Request::wait_timeout`].
    pub fn wait_timeout(self, session: &Session, limit: Duration) -> bool {
        session.shared.wait_at_most(&mut session.shared.lock(), self.id(session), Some(limit))
    }

    /// As [`crate::Request::cancel`].
    pub fn cancel(self, session: &Session) {
        session.shared.cancel(&mut session.shared.lock(), self.id(session));
    }

    /// As [`crate::Request::then`].
    pub fn then(self, session: &Session, callback: impl FnOnce(Result<Status>) + Send + 'static) {
        self.hand_to(session, Notify::Callback(Box::new(|outcome| callback(outcome.result))));
    }

    /// Lets the request run its course unwatched. Its buffer stays in use until then.
    pub fn release(self, session: &Session) {
        self.hand_to(session, Notify::Nobody);
    }

    fn hand_to(self, session: &Session, notify: Notify) {
        // A callback that is replaced may hold handles, so it is dropped once the lock has been released.
        let _replaced = session.shared.lock().core.requests.set_notify(self.id(session), notify);
    }
}
