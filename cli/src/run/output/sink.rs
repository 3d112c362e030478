//! The launcher's stdout and stderr.

use std::io::{self, ErrorKind};
use std::os::fd::BorrowedFd;

use rustix::fs::fstat;
use rustix::io::Errno;
use rustix::stdio::{stderr, stdout};

use crate::run::wait;

#[derive(Clone, Copy)]
pub enum Stream {
    Stdout,
    Stderr,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Author {
    Launcher,
    Pipe(usize),
}

pub struct Sink {
    open: [bool; 2],
    /// Who wrote last to each stream, if that write did not end its line.
    mid_line: [Option<Author>; 2],
    /// Both streams go to one place, as on a terminal, and so share a current line.
    merged: bool,
    complete: bool,
}

impl Sink {
    pub fn new() -> Self {
        let identity = |fd| fstat(fd).map(|stat| (stat.st_dev, stat.st_ino));
        Self { open: [true; 2], mid_line: [None; 2], merged: identity(stdout()) == identity(stderr()), complete: true }
    }

    pub fn is_open(&self, stream: Stream) -> bool {
        self.open[stream as usize]
    }

    /// Whether every byte was written, or else unwanted by a reader that had left.
    pub fn is_complete(&self) -> bool {
        self.complete
    }

    pub fn report(&mut self, message: &str) {
        self.write(Stream::Stderr, Author::Launcher, format!("stratos: {message}\n").as_bytes());
    }

    /// Adds a newline only to keep two authors apart, so the output of a single one passes byte for byte.
    pub fn write(&mut self, stream: Stream, author: Author, bytes: &[u8]) {
        if bytes.is_empty() || !self.is_open(stream) {
            return;
        }
        let (descriptor, name) = match stream {
            Stream::Stdout => (stdout(), "stdout"),
            Stream::Stderr => (stderr(), "stderr"),
        };
        let mid_line = &mut self.mid_line[if self.merged { 0 } else { stream as usize }];
        let separator: &[u8] = if mid_line.is_some_and(|last| last != author) { b"\n" } else { b"" };
        *mid_line = (!bytes.ends_with(b"\n")).then_some(author);
        if let Err(error) = write_all(descriptor, separator).and_then(|()| write_all(descriptor, bytes)) {
            self.open[stream as usize] = false;
            if error.kind() != ErrorKind::BrokenPipe {
                self.complete = false;
                self.report(&format!("cannot write to {name}: {error}"));
            }
        }
    }
}

fn write_all(descriptor: BorrowedFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(descriptor, bytes) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(written) => bytes = &bytes[written..],
            // Any process that shares the stream can make it non-blocking.
            Err(Errno::AGAIN | Errno::INTR) => wait::writable(descriptor)?,
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}
