//! Links, lanes and frames.
//!
//! Each end of each lane is an object of its own, so that a thread can take it and copy or make a system call while
//! other threads use the rest of the link.

use std::io;

use crate::{Profile, Reader, Regions, Writer};

/// One of a link's two streams of frames. Neither waits for the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// Control and urgent small messages.
    Express = 0,
    /// Everything else.
    Main = 1,
}

impl Lane {
    /// Both lanes, in the order in which they are served.
    pub const BOTH: [Lane; 2] = [Lane::Express, Lane::Main];

    /// The longest head that a frame on this lane may have.
    pub const fn max_head(self) -> usize {
        match self {
            Lane::Express => 12 * 1024,
            Lane::Main => 36 * 1024,
        }
    }
}

/// Room for a head that shares one cache line with a driver's own word.
pub type ShortHead = [u8; 56];

/// An open link. Its arrays are indexed by [`Lane`].
pub struct Link {
    /// How to drive it.
    pub profile: Profile,
    /// The sending ends.
    pub senders: [Box<dyn Sender>; 2],
    /// The receiving ends.
    pub receivers: [Box<dyn Receiver>; 2],
    /// Its way of moving bytes straight between two buffers, if it has one.
    pub regions: Option<Box<dyn Regions>>,
}

/// The sending end of a lane.
pub trait Sender: Send {
    /// Makes room for a frame and gives its head to fill, or `None` if the lane is full; a poll says when to retry.
    ///
    /// The head is not empty and at most [`Lane::max_head`]. The payload is at most [`Profile::loose_slice`], and
    /// follows a head of at most 1 KiB. On the express lane the two together are at most `max_head`.
    fn reserve(&mut self, head: usize, payload: usize) -> Option<Writer<'_>>;

    /// Sends the reserved frame, followed by its payload.
    ///
    /// Gives false if the lane filled up part way. Call it again with the same payload when a poll says so.
    fn commit(&mut self, payload: &[u8]) -> io::Result<bool>;

    /// On an [inline](Profile::inline) link, sends the first `len` bytes as a frame, or gives false if the lane is full.
    fn inject(&mut self, head: &ShortHead, len: usize) -> bool {
        let Some(mut writer) = self.reserve(len, 0) else { return false };
        writer.put_bytes(&head[..len]);
        self.commit(&[]).expect("an inline lane takes a whole frame")
    }

    /// As [`inject`](Sender::inject), for a head of any length in two parts. `front` is at most a [`ShortHead`].
    fn inject_parts(&mut self, front: &[u8], rest: &[u8]) -> bool {
        let Some(mut writer) = self.reserve(front.len() + rest.len(), 0) else { return false };
        writer.put_bytes(front);
        writer.put_bytes(rest);
        self.commit(&[]).expect("an inline lane takes a whole frame")
    }

    /// Whether the committed frames would still arrive if this process ended now.
    fn is_settled(&self) -> bool {
        true
    }
}

/// The receiving end of a lane. When the peer has gone, the frames that it sent come first, and then an error.
pub trait Receiver: Send {
    /// The next frame, once all of its head is here. The last frame's payload must have been read to its end.
    fn head(&mut self) -> io::Result<Option<Frame<'_>>>;

    /// Reads on in the present frame's payload, of which at least `into.len()` bytes remain. 0 means "not yet".
    fn payload(&mut self, into: &mut [u8]) -> io::Result<usize>;

    /// Whether there are bytes to read of which the driver's descriptor may not tell.
    fn holds_more(&self) -> bool {
        true
    }

    /// Whether a read finds bytes that no poll has reported, and at about the cost of one.
    fn needs_no_poll(&self) -> bool {
        false
    }

    /// Whether the system holds bytes that a poll has yet to report. It is asked only of a link that is ending.
    fn has_unreported(&self) -> bool {
        false
    }

    /// A look at the next frame's head that leaves the frame in place, for [inline](Profile::inline) links.
    ///
    /// `None` means that nothing has come. An empty head means that only [`Receiver::head`] can tell, as it does for a
    /// frame with a payload.
    fn peek(&mut self) -> Option<Reader<'_>> {
        Some([][..].into())
    }

    /// Drops the frame whose head the last call, a [`Receiver::peek`], gave.
    fn skip(&mut self) {}
}

/// A frame as it arrives: the head first, so that the reader can name the payload's destination.
pub struct Frame<'a> {
    /// The bytes that the sender wrote after its `reserve`.
    pub head: Reader<'a>,
    /// The length of the payload that follows.
    pub payload: usize,
}
