//! Sends, receives and collectives on raw pointers, with requests that are plain numbers: for C, MPI and the like.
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

mod buffer;
mod collective;
mod request;
mod small;

pub use self::buffer::{Buffer, Shape};
pub use self::collective::{Blocks, Collective, Persistent};
pub use self::request::{Request, adopt, events_ready, wait_any};
pub use self::small::{known_peer, try_irecv, try_recv, try_send};
pub use crate::collective::Operation;
use crate::protocol::Sink;
use crate::sender::Started;
use crate::setup::Communicator;
use crate::{Flow, Message, Peer, PeerFilter, Result, Sender, Status, TagFilter};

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

/// Says that a flow is a communicator of MPI or the like, with its order of creation, from 1, and its name, which may be
/// empty. The settings file gives it a QoS by either, and stats and traces show both. A later call replaces them.
pub fn set_communicator(flow: &Flow, order: Option<u64>, name: &str) {
    let mut engine = flow.shared.lock();
    engine.core.set_communicator(flow.id, Communicator { order, name: name.into() });
    crate::engine::flush_control(&mut engine);
}
