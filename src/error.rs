//! What can go wrong.

use std::sync::Arc;
use std::{fmt, io};

use crate::{Peer, Status};

/// A result whose error is Stratos's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call or a request failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A message was longer than its receive. The buffer holds its first bytes, and the rest is discarded.
    #[error("a message of {} bytes from {} with tag {} is longer than its receive, of {capacity} bytes", .status.len(), .status.peer(), .status.tag())]
    #[non_exhaustive]
    Truncated {
        /// The message, with its whole length.
        status: Status,
        /// The length of the receive, in bytes.
        capacity: usize,
    },

    /// The request was cancelled in time: its message was neither sent nor taken.
    #[error("the request was cancelled")]
    Cancelled,

    /// The peer has closed its session.
    #[error("{peer} has left")]
    #[non_exhaustive]
    PeerLeft {
        /// Which peer.
        peer: Peer,
    },

    /// The peer could not be reached, went without closing its session, or broke the protocol.
    #[error("{peer} has failed: {cause}")]
    #[non_exhaustive]
    PeerFailed {
        /// Which peer.
        peer: Peer,
        /// What happened, for people to read.
        cause: Arc<str>,
    },

    /// A collective cannot be completed because of one of its members, as this session has heard from another.
    #[error("the collective has failed: member {member} of its group has {}", if *.gone { "gone" } else { "given it up" })]
    #[non_exhaustive]
    MemberFailed {
        /// Its index in the group.
        member: usize,
        /// It has failed or left. Otherwise it cancelled the collective, or met an error of its own there.
        gone: bool,
    },

    /// This session has been closed.
    #[error("the session is closed")]
    Closed,

    /// The session closed at its time limit, with transfers unfinished.
    #[error("the session closed before its transfers had finished: receive every message, or raise `close_timeout`")]
    CloseTimedOut,

    /// An argument or a setting is wrong.
    #[error("{message}")]
    #[non_exhaustive]
    Invalid {
        /// What happened, for people to read.
        message: Arc<str>,
    },

    /// The call would pass a stated limit, and has done nothing.
    #[error("{message}")]
    #[non_exhaustive]
    Limit {
        /// Which limit, and what to do about it.
        message: Arc<str>,
    },

    /// The launcher could not be talked to.
    #[error("{message}")]
    #[non_exhaustive]
    Launcher {
        /// What happened, for people to read.
        message: Arc<str>,
    },

    /// The system refused something, such as memory or a socket.
    #[error("{message}")]
    #[non_exhaustive]
    System {
        /// What happened, for people to read.
        message: Arc<str>,
    },
}

impl Error {
    #[cold]
    pub(crate) fn invalid(problem: impl Into<Arc<str>>) -> Error {
        Error::Invalid { message: problem.into() }
    }

    #[cold]
    pub(crate) fn limit(problem: impl Into<Arc<str>>) -> Error {
        Error::Limit { message: problem.into() }
    }

    #[cold]
    pub(crate) fn io(action: impl fmt::Display, cause: io::Error) -> Error {
        Error::system(action, stratos_drivers::describe_error(&cause))
    }

    #[cold]
    pub(crate) fn system(action: impl fmt::Display, cause: impl fmt::Display) -> Error {
        Error::System { message: format!("cannot {action}: {cause}").into() }
    }
}

/// An [`Error`], with the buffer that the failed call had been given. `?` turns it into the error alone.
#[non_exhaustive]
pub struct Failed<B> {
    /// What went wrong.
    pub error: Error,
    /// The buffer, which the library no longer touches.
    pub buffer: B,
}

impl<B> From<Failed<B>> for Error {
    fn from(failed: Failed<B>) -> Error {
        failed.error
    }
}

impl<B> fmt::Debug for Failed<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Failed").field("error", &self.error).finish_non_exhaustive()
    }
}

impl<B> fmt::Display for Failed<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<B> std::error::Error for Failed<B> {}
