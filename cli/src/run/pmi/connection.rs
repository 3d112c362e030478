//! Bounded lines on one rank's socket, without ever blocking.

use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send};

/// Room for the longest `put`, with plenty to spare for fields that are ignored.
const MAX_LINE: usize = 4096;

pub struct Connection {
    socket: UnixStream,
    received: Vec<u8>,
    /// A reply did not fit in the socket. That takes hundreds of unread ones, where the protocol allows one.
    clogged: bool,
}

impl Connection {
    pub fn new(socket: UnixStream) -> Self {
        Self { socket, received: Vec::new(), clogged: false }
    }

    /// Reads what has arrived. Returns false if the rank has closed its end.
    pub fn receive(&mut self) -> bool {
        let mut buffer = [0; MAX_LINE];
        match recv(&self.socket, &mut buffer, RecvFlags::DONTWAIT) {
            Ok((0, _)) => false,
            Ok((length, _)) => {
                self.received.extend_from_slice(&buffer[..length]);
                true
            }
            Err(error) => matches!(error, Errno::AGAIN | Errno::INTR),
        }
    }

    /// The next whole line, without its newline.
    pub fn next_line(&mut self) -> Result<Option<Vec<u8>>, String> {
        if self.clogged {
            return Err("it does not read its replies".into());
        }
        let newline = self.received.iter().position(|&byte| byte == b'\n');
        if newline.unwrap_or(self.received.len()) > MAX_LINE {
            return Err(format!("a line is longer than {MAX_LINE} bytes"));
        }
        Ok(newline.map(|end| self.received.drain(..=end).take(end).collect()))
    }

    pub fn send(&mut self, reply: &str) {
        let line = format!("{reply}\n");
        self.clogged |= match send(&self.socket, line.as_bytes(), SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
            Ok(sent) => sent < line.len(),
            // Any other error means that the rank has gone, which `receive` reports.
            Err(error) => error == Errno::AGAIN,
        };
    }
}

impl AsFd for Connection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
