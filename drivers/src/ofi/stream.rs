//! A lane as a stream of bytes, over datagrams that may come out of order, or twice. Nothing here does I/O.
//!
//! A sender keeps each byte until the peer has read it, and keeps no more than a window. That bounds what both ends
//! hold, so that a port is always emptied, whichever of its links go unread.

use std::collections::{BTreeMap, VecDeque};
use std::io;

use super::wire::Bounds;
use crate::system::invalid;

/// After this much reading, the sender is told even if no bytes are going its way. A close repeats what is untold, and
/// that has to fit in the side channel of a peer that stands still.
const TELL_AFTER: u64 = 32 * 1024;

/// The position nearest to `near` whose low bits are `low`. One before the start comes out beyond any window.
pub(super) fn widen(low: u32, near: u64) -> u64 {
    near.wrapping_add_signed((low.wrapping_sub(near as u32) as i32).into())
}

fn copy_from(bytes: &VecDeque<u8>, start: usize, into: &mut [u8]) {
    let (front, back) = bytes.as_slices();
    let (front, back) = (&front[start.min(front.len())..], &back[start.saturating_sub(front.len())..]);
    let (first, second) = into.split_at_mut(front.len().min(into.len()));
    first.copy_from_slice(&front[..first.len()]);
    second.copy_from_slice(&back[..second.len()]);
}

pub(super) struct Outbox {
    window: usize,
    /// The bytes from `read` on.
    bytes: VecDeque<u8>,
    read: u64,
    /// How far the provider has taken the stream, and how far the side channel has.
    pub sent: u64,
    pub repeated: u64,
}

impl Outbox {
    pub fn new(Bounds { window, .. }: Bounds) -> Outbox {
        Outbox { window, bytes: VecDeque::new(), read: 0, sent: 0, repeated: 0 }
    }

    pub fn end(&self) -> u64 {
        self.read + self.bytes.len() as u64
    }

    /// Adds as many of `bytes` as there is room for, and gives their number.
    pub fn put(&mut self, bytes: &[u8]) -> usize {
        let count = bytes.len().min(self.window - self.bytes.len());
        self.bytes.extend(&bytes[..count]);
        count
    }

    pub fn copy(&self, position: u64, into: &mut [u8]) {
        copy_from(&self.bytes, (position - self.read) as usize, into);
    }

    /// The peer says how far it has read. Gives whether that makes room.
    pub fn handle_read(&mut self, read: u64) -> io::Result<bool> {
        if read > self.sent.max(self.repeated) {
            return Err(invalid("it claims to have read bytes that were not sent"));
        } else if read <= self.read {
            return Ok(false);
        }
        self.bytes.drain(..(read - self.read) as usize);
        (self.read, self.sent, self.repeated) = (read, self.sent.max(read), self.repeated.max(read));
        Ok(true)
    }
}

pub(super) struct Inbox {
    window: usize,
    /// The bytes from `read` on, up to the first gap.
    bytes: VecDeque<u8>,
    pub read: u64,
    /// What the peer was last told of `read`.
    pub told: u64,
    /// How far the peer is known to have sent.
    pub promised: u64,
    /// Datagrams from beyond a gap, and their length in all.
    early: BTreeMap<u64, Vec<u8>>,
    early_len: usize,
}

impl Inbox {
    pub fn new(Bounds { window, .. }: Bounds) -> Inbox {
        let (bytes, early) = Default::default();
        Inbox { window, bytes, read: 0, told: 0, promised: 0, early, early_len: 0 }
    }

    /// The number of bytes that can be taken.
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn end(&self) -> u64 {
        self.read + self.bytes.len() as u64
    }

    pub fn has_to_tell(&self) -> bool {
        self.read - self.told >= TELL_AFTER
    }

    pub fn handle_bytes(&mut self, start: u64, bytes: &[u8]) -> io::Result<()> {
        let end = start.checked_add(bytes.len() as u64).filter(|&end| end <= self.read + self.window as u64);
        self.promised = self.promised.max(end.ok_or_else(|| invalid("it sent bytes from outside its window"))?);
        if start > self.end() && !bytes.is_empty() {
            self.early_len += bytes.len();
            if self.early_len > self.window || self.early.insert(start, bytes.into()).is_some() {
                return Err(invalid("its datagrams overlap"));
            }
        } else if start <= self.end() {
            self.append(start, bytes);
            while self.early.first_key_value().is_some_and(|(&start, _)| start <= self.end())
                && let Some((start, bytes)) = self.early.pop_first()
            {
                self.early_len -= bytes.len();
                self.append(start, &bytes);
            }
        }
        Ok(())
    }

    fn append(&mut self, start: u64, bytes: &[u8]) {
        self.bytes.extend(bytes.get((self.end() - start) as usize..).unwrap_or_default());
    }

    /// Copies the next bytes, which must be there, and leaves them in place.
    pub fn peek(&self, into: &mut [u8]) {
        copy_from(&self.bytes, 0, into);
    }

    pub fn take(&mut self, into: &mut [u8]) {
        self.peek(into);
        self.bytes.drain(..into.len());
        self.read += into.len() as u64;
    }
}
