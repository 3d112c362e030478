//! A listening socket, which lets in only as many as there is room for, and answers even with no descriptor left.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use rustix::event::epoll::EventFlags;
use rustix::event::{EventfdFlags, eventfd};
use rustix::io::Errno;
use rustix::net::{SendFlags, SocketFlags};

use crate::Events;
use crate::fork::Private;
use crate::system::Epoll;

/// The most connections taken in one poll. Trades the wait of open links against the polls that a crowd needs.
const BATCH: usize = 8;

/// The error of a dial that was answered with a door's refusal.
pub(crate) fn refused() -> io::Error {
    io::Error::other("it has run out of descriptors: raise its limit, `ulimit -n`")
}

pub(crate) struct Door<T: AsFd> {
    listener: Private<T>,
    epoll: Arc<Epoll>,
    /// What a dialler is sent if there is no descriptor for it.
    refusal: &'static [u8],
    /// Given up for a moment, in order to send that.
    spare: Option<OwnedFd>,
    room: usize,
    is_stuck: bool,
    is_watched: bool,
}

impl<T: AsFd + From<OwnedFd>> Door<T> {
    /// The listener's token in the epoll set.
    pub const TOKEN: u64 = u64::MAX;

    pub fn new(listener: Private<T>, epoll: Arc<Epoll>, refusal: &'static [u8]) -> io::Result<Door<T>> {
        epoll.add(&listener, Self::TOKEN, EventFlags::IN)?;
        let spare = Some(eventfd(0, EventfdFlags::CLOEXEC)?);
        Ok(Door { listener, epoll, refusal, spare, room: usize::MAX, is_stuck: false, is_watched: true })
    }

    pub fn set_room(&mut self, room: usize) {
        self.room = room;
        self.watch();
    }

    /// Whether the system has refused to accept. The listener is then not watched, and `admit` is worth another try.
    pub fn is_stuck(&self) -> bool {
        self.is_stuck
    }

    /// Takes some of the connections that are waiting.
    pub fn admit(&mut self, events: &mut Events) -> Vec<Private<T>> {
        let mut admitted = Vec::new();
        self.is_stuck = false;
        for _ in 0..BATCH.min(self.room) {
            match self.accept_or_refuse() {
                Ok(socket) => admitted.extend(socket),
                Err(error) => {
                    self.is_stuck = matches!(error, Errno::MFILE | Errno::NFILE | Errno::NOMEM | Errno::NOBUFS);
                    break;
                }
            }
        }
        events.stuck |= self.is_stuck;
        self.set_room(self.room - admitted.len());
        admitted
    }

    fn accept_or_refuse(&mut self) -> Result<Option<Private<T>>, Errno> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let accept = || Private::new(|| rustix::net::accept_with(&self.listener, flags).map(T::from));
        let outcome = match accept() {
            Err(Errno::MFILE | Errno::NFILE) if self.spare.take().is_some() => accept().map(|socket| {
                // If this fails the dialler has gone.
                let _ = rustix::net::send(&socket, self.refusal, SendFlags::NOSIGNAL);
                None
            }),
            accepted => accepted.map(Some),
        };
        self.spare = self.spare.take().or_else(|| eventfd(0, EventfdFlags::CLOEXEC).ok());
        outcome
    }

    /// A listener with diallers that cannot be taken would keep the set ready.
    fn watch(&mut self) {
        let wanted = self.room > 0 && !self.is_stuck;
        let flags = if wanted { EventFlags::IN } else { EventFlags::empty() };
        if wanted != self.is_watched && self.epoll.modify(&self.listener, Self::TOKEN, flags).is_ok() {
            self.is_watched = wanted;
        }
    }
}
