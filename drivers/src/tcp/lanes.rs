//! Frames on a TCP connection: two little-endian `u32`s give the lengths of the head and the payload, which follow.

use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::AsRawFd;
use std::sync::Arc;

use rustix::event::epoll::EventFlags;
use rustix::net::{RecvFlags, SendFlags};
use socket2::Socket;

use crate::fork::Private;
use crate::system::{Epoll, hung_up, invalid};
use crate::{Frame, Lane, Receiver, Sender, Writer};

const PREFIX: usize = 8;

/// How much to read when the next frame's length is unknown. Trades system calls for small frames against payload that
/// passes through the lane's buffer.
const READ_AHEAD: usize = 8 * 1024;

/// How much to read past a payload's end: enough for the head of another slice.
const PEEK_AHEAD: usize = 64;

/// One lane's connection, which its two ends and the driver share.
pub(super) struct Connection {
    pub socket: Private<Socket>,
    pub epoll: Arc<Epoll>,
    pub token: u64,
}

pub(super) struct TcpSender {
    connection: Arc<Connection>,
    /// The prefix and head of the frame being sent.
    head: Vec<u8>,
    /// Bytes of that frame which the kernel has taken.
    written: usize,
    awaits_room: bool,
}

impl TcpSender {
    pub fn new(connection: Arc<Connection>) -> TcpSender {
        TcpSender { connection, head: Vec::new(), written: 0, awaits_room: false }
    }

    fn await_room(&mut self, awaits: bool) -> io::Result<()> {
        if std::mem::replace(&mut self.awaits_room, awaits) == awaits {
            return Ok(());
        }
        let Connection { socket, epoll, token } = &*self.connection;
        epoll.modify(socket, *token, if awaits { EventFlags::IN | EventFlags::OUT } else { EventFlags::IN })
    }
}

impl Sender for TcpSender {
    fn reserve(&mut self, head: usize, payload: usize) -> Option<Writer<'_>> {
        self.head.resize(PREFIX + head, 0);
        self.written = 0;
        let mut writer = Writer::from(&mut self.head[..]);
        writer.put([head as u32, payload as u32].map(u32::to_le));
        Some(writer)
    }

    fn commit(&mut self, payload: &[u8]) -> io::Result<bool> {
        let socket = &self.connection.socket;
        let sent = if payload.is_empty() {
            let flags = SendFlags::NOSIGNAL;
            rustix::net::send(socket, &self.head[self.written..], flags).map_err(io::Error::from)
        } else {
            let mut parts = &mut [IoSlice::new(&self.head), IoSlice::new(payload)][..];
            IoSlice::advance_slices(&mut parts, self.written);
            // Slices are sized for the link, so the kernel is kept from joining those that wait into longer packets.
            socket.send_vectored_with_flags(parts, libc::MSG_NOSIGNAL | libc::MSG_EOR)
        };
        match sent {
            Ok(count) => self.written += count,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
        let done = self.written == self.head.len() + payload.len();
        self.await_room(!done)?;
        Ok(done)
    }

    /// A connection that is closed with bytes unread is reset, which loses what the peer has not acknowledged.
    fn is_settled(&self) -> bool {
        let mut unacknowledged: libc::c_int = 0;
        // SAFETY: this request writes one `int`.
        let failed = unsafe { libc::ioctl(self.connection.socket.as_raw_fd(), libc::TIOCOUTQ, &mut unacknowledged) };
        failed != 0 || unacknowledged == 0
    }
}

pub(super) struct TcpReceiver {
    connection: Arc<Connection>,
    lane: Lane,
    buffer: Vec<u8>,
    /// The part of the buffer not yet handed on.
    start: usize,
    end: usize,
    payload_left: usize,
    /// The last frame's prefix and head. The next is likely to be as long, and is then read in one call.
    last_len: usize,
    /// The last read came up short, so the next would most likely find nothing; the next poll will tell.
    drained: bool,
}

impl TcpReceiver {
    pub fn new(connection: Arc<Connection>, lane: Lane) -> TcpReceiver {
        let buffer = Vec::new();
        TcpReceiver { connection, lane, buffer, start: 0, end: 0, payload_left: 0, last_len: 0, drained: false }
    }

    /// Reads into `first`, and then up to `more` bytes onto the end of the buffer. Gives the bytes read in all.
    fn read(&mut self, first: &mut [u8], more: usize) -> io::Result<usize> {
        if std::mem::take(&mut self.drained) {
            return Ok(0);
        }
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        self.buffer.resize(self.buffer.len().max(self.end + more), 0);
        let (direct, socket, rest) = (first.len(), &self.connection.socket, &mut self.buffer[self.end..][..more]);
        let read = match direct {
            0 => rustix::net::recv(socket, rest, RecvFlags::empty()).map(|(count, _)| count),
            _ => rustix::io::readv(socket, &mut [IoSliceMut::new(first), IoSliceMut::new(rest)]),
        };
        let error = match read {
            Ok(0) => hung_up(),
            Ok(count) => {
                self.drained = count < direct + more;
                self.end += count.saturating_sub(direct);
                return Ok(count);
            }
            Err(rustix::io::Errno::AGAIN) => return Ok(0),
            Err(error) => error.into(),
        };
        // An ended connection is always ready.
        self.connection.epoll.remove(&self.connection.socket);
        Err(error)
    }
}

impl Receiver for TcpReceiver {
    fn head(&mut self) -> io::Result<Option<Frame<'_>>> {
        loop {
            let held = &self.buffer[self.start..self.end];
            let mut needed = PREFIX;
            if let Some(prefix) = held.get(..PREFIX) {
                let [head, payload] =
                    bytemuck::pod_read_unaligned::<[u32; 2]>(prefix).map(|n| u32::from_le(n) as usize);
                if head == 0 || head > self.lane.max_head() {
                    return Err(invalid("a frame's head is empty or too long"));
                }
                needed += head;
                if held.len() >= needed {
                    let head = &self.buffer[self.start + PREFIX..self.start + needed];
                    self.start += needed;
                    (self.payload_left, self.last_len) = (payload, needed);
                    return Ok(Some(Frame { head: head.into(), payload }));
                }
            }
            let wanted = needed.max(self.last_len) - held.len() + PEEK_AHEAD;
            if self.read(&mut [], wanted.max(READ_AHEAD))? == 0 {
                return Ok(None);
            }
        }
    }

    fn payload(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let mut count = into.len().min(self.end - self.start);
        into[..count].copy_from_slice(&self.buffer[self.start..][..count]);
        self.start += count;
        if count == 0 {
            let more = if into.len() == self.payload_left { PEEK_AHEAD } else { 0 };
            count = self.read(into, more)?.min(into.len());
        }
        self.payload_left -= count;
        Ok(count)
    }

    fn holds_more(&self) -> bool {
        self.start < self.end
    }

    fn needs_no_poll(&self) -> bool {
        true
    }

    fn has_unreported(&self) -> bool {
        rustix::io::ioctl_fionread(&self.connection.socket).is_ok_and(|bytes| bytes > 0)
    }
}
