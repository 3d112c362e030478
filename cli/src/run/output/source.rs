//! One output pipe of one rank, cut into lines.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::buffer::spare_capacity;
use rustix::io::{Errno, ioctl_fionbio, ioctl_fionread, read};

use super::sink::{Author, Sink, Stream};

/// The longest line that is sure to stay whole, and so about the most memory that a pipe can cost.
const MAX_LINE: usize = 1 << 20;

pub struct Source {
    author: Author,
    pipe: OwnedFd,
    stream: Stream,
    /// The start of a line whose end has not come.
    pending: Vec<u8>,
}

impl Source {
    pub fn new(id: usize, pipe: OwnedFd, stream: Stream) -> io::Result<Self> {
        ioctl_fionbio(&pipe, true)?;
        Ok(Self { author: Author::Pipe(id), pipe, stream, pending: Vec::new() })
    }

    /// Forwards the whole lines that the pipe holds now. Returns false once the pipe or its stream has closed.
    pub fn copy_to(&mut self, sink: &mut Sink) -> bool {
        // The first read empties the pipe. The second finds its end, if the rank has gone, before that is reported.
        (0..2).all(|_| self.read_once(sink)) && sink.is_open(self.stream)
    }

    /// Forwards an unfinished line.
    pub fn flush(&mut self, sink: &mut Sink) {
        sink.write(self.stream, self.author, &self.pending);
        self.pending.clear();
    }

    fn read_once(&mut self, sink: &mut Sink) -> bool {
        let old = self.pending.len();
        self.pending.reserve(ioctl_fionread(&self.pipe).unwrap_or(0).max(1) as usize);
        match read(&self.pipe, spare_capacity(&mut self.pending)) {
            Ok(1..) => {}
            Err(Errno::AGAIN | Errno::INTR) => return true,
            Ok(0) | Err(_) => {
                self.flush(sink);
                return false;
            }
        }
        if let Some(newline) = self.pending[old..].iter().rposition(|&byte| byte == b'\n') {
            sink.write(self.stream, self.author, &self.pending[..=old + newline]);
            self.pending.drain(..=old + newline);
        }
        if self.pending.len() > MAX_LINE {
            self.flush(sink);
        }
        true
    }
}

impl AsFd for Source {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pipe.as_fd()
    }
}
