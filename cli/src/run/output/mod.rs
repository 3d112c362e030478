//! Forwards the ranks' output by whole lines, on a thread of its own.
//!
//! That thread is the only writer, the launcher's messages included, so lines cannot mix. It blocks when its reader is
//! slow, which in turn blocks the ranks, so nothing piles up.

mod sink;
mod source;

use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

use rustix::net::{SendFlags, send};

use super::wait;
use sink::Sink;
pub use sink::Stream;
use source::Source;

enum Order {
    Forward(OwnedFd, Stream),
    Report(String),
}

/// The supervisor's handle on the output thread. Its descriptor becomes readable when the thread has ended.
pub struct Output {
    orders: Sender<Order>,
    /// Wakes the thread, which sleeps on descriptors and so cannot sleep on the channel.
    bell: UnixStream,
    thread: JoinHandle<io::Result<bool>>,
}

impl Output {
    pub fn start() -> io::Result<Self> {
        let (orders, inbox) = mpsc::channel();
        let (bell, threads_end) = UnixStream::pair()?;
        let thread = thread::Builder::new().name("output".into()).spawn(move || pump(&inbox, threads_end))?;
        Ok(Self { orders, bell, thread })
    }

    /// Copies `pipe`, if there is one, to `stream`.
    pub fn forward(&self, pipe: Option<OwnedFd>, stream: Stream) {
        if let Some(pipe) = pipe {
            self.order(Order::Forward(pipe, stream));
        }
    }

    /// Writes a line to stderr, after the lines that the ranks have written so far.
    pub fn report(&self, message: String) {
        self.order(Order::Report(message));
    }

    /// Has the thread forward what is left and end.
    pub fn close(&self) -> io::Result<()> {
        self.bell.shutdown(Shutdown::Write)
    }

    /// Returns false if output was lost to a write error, which has then been reported.
    pub fn join(self) -> io::Result<bool> {
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    fn order(&self, order: Order) {
        // If the thread has failed, `join` says why. If the bell is full, it is already ringing.
        let _ = self.orders.send(order);
        let _ = send(&self.bell, &[0], SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
    }
}

impl AsFd for Output {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }
}

fn pump(inbox: &Receiver<Order>, mut bell: UnixStream) -> io::Result<bool> {
    let mut sink = Sink::new();
    let mut sources: Vec<Source> = Vec::new();
    let mut opened = 0;
    let mut closing = false;
    while !closing {
        let ready = wait::readable(sources.iter().map(AsFd::as_fd).chain([bell.as_fd()]), None)?;
        closing = ready[sources.len()] && bell.read(&mut [0; 256])? == 0;
        let mut ready = ready.into_iter();
        // Dropping a source closes its pipe, so a rank learns of a lost reader as it would in a pipeline.
        sources.retain_mut(|source| ready.next() == Some(false) || source.copy_to(&mut sink));
        for order in inbox.try_iter() {
            match order {
                Order::Forward(pipe, stream) => {
                    sources.push(Source::new(opened, pipe, stream)?);
                    opened += 1;
                }
                Order::Report(message) => {
                    sources.retain_mut(|source| source.copy_to(&mut sink));
                    sink.report(&message);
                }
            }
        }
    }
    // This does not wait for the pipes to close: a process outside the job may have been handed one.
    for source in &mut sources {
        source.copy_to(&mut sink);
        source.flush(&mut sink);
    }
    Ok(sink.is_complete())
}
