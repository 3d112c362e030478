//! What a call gives back, and the guard that every entry point runs under.

use std::any::Any;
use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_int};
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use stratos::Error;

use self::stratos_result::*;

/// How a call or a request ended. Errors are negative, and later versions may add some.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum stratos_result {
    /// It succeeded.
    STRATOS_OK = 0,
    /// Not yet: a test or a probe found nothing, or a time limit ran out. What was under way goes on.
    STRATOS_PENDING = 1,
    /// There is no request to wait for.
    STRATOS_EMPTY = 2,
    /// An argument or a setting is wrong.
    STRATOS_ERR_INVALID = -1,
    /// A message was longer than its receive. The buffer holds its first bytes, and the status has both sizes.
    STRATOS_ERR_TRUNCATED = -2,
    /// The request was cancelled in time: its message was neither sent nor taken.
    STRATOS_ERR_CANCELLED = -3,
    /// The peer has closed its session.
    STRATOS_ERR_PEER_LEFT = -4,
    /// The peer could not be reached, went without closing its session, or broke the protocol.
    STRATOS_ERR_PEER_FAILED = -5,
    /// This session has been closed.
    STRATOS_ERR_CLOSED = -6,
    /// The session closed at its time limit, with transfers unfinished.
    STRATOS_ERR_CLOSE_TIMED_OUT = -7,
    /// The launcher could not be talked to.
    STRATOS_ERR_LAUNCHER = -8,
    /// The system refused something, such as memory or a socket.
    STRATOS_ERR_SYSTEM = -9,
    /// A collective needed a member that has failed or left, as another member has said.
    STRATOS_ERR_MEMBER_GONE = -10,
    /// A member cancelled the collective, or met an error of its own there.
    STRATOS_ERR_MEMBER_GAVE_UP = -11,
    /// A bug in the library.
    STRATOS_ERR_INTERNAL = -12,
    /// The call would pass a stated limit, such as that on a session's flow labels, and has done nothing.
    STRATOS_ERR_LIMIT = -13,
}

const MEANINGS: [(stratos_result, &CStr); 16] = [
    (STRATOS_OK, c"success"),
    (STRATOS_PENDING, c"not over yet"),
    (STRATOS_EMPTY, c"there is no request to wait for"),
    (STRATOS_ERR_INVALID, c"an argument or a setting is wrong"),
    (STRATOS_ERR_TRUNCATED, c"a message is longer than its receive"),
    (STRATOS_ERR_CANCELLED, c"the request was cancelled"),
    (STRATOS_ERR_PEER_LEFT, c"the peer has left"),
    (STRATOS_ERR_PEER_FAILED, c"the peer has failed"),
    (STRATOS_ERR_CLOSED, c"the session is closed"),
    (STRATOS_ERR_CLOSE_TIMED_OUT, c"the session closed before its transfers had finished"),
    (STRATOS_ERR_LAUNCHER, c"the launcher could not be talked to"),
    (STRATOS_ERR_SYSTEM, c"the system refused something"),
    (STRATOS_ERR_MEMBER_GONE, c"a member of the group has gone"),
    (STRATOS_ERR_MEMBER_GAVE_UP, c"a member of the group has given the collective up"),
    (STRATOS_ERR_INTERNAL, c"a bug in Stratos"),
    (STRATOS_ERR_LIMIT, c"a limit has been reached"),
];

/// Why a call does not give `STRATOS_OK`.
#[derive(Clone)]
pub(crate) enum Failure {
    Pending,
    Empty,
    Invalid(String),
    Library(Error),
    Panic(String),
}

pub(crate) type Result<T> = std::result::Result<T, Failure>;

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Library(error)
    }
}

#[cold]
pub(crate) fn invalid(problem: impl Display) -> Failure {
    Failure::Invalid(problem.to_string())
}

impl Failure {
    /// Gives its code. If it is an error, its message becomes this thread's last.
    #[cold]
    pub fn report(&self) -> stratos_result {
        let (code, message) = match self {
            Failure::Pending => return STRATOS_PENDING,
            Failure::Empty => return STRATOS_EMPTY,
            Failure::Invalid(problem) => (STRATOS_ERR_INVALID, problem.clone()),
            Failure::Library(error) => (code_of(error), error.to_string()),
            Failure::Panic(text) => (STRATOS_ERR_INTERNAL, format!("a bug in Stratos: {text}")),
        };
        let message = CString::new(message.replace('\0', "\\0")).unwrap_or_default();
        // A call from an `atexit` handler comes after the thread's storage has gone, and has only its code.
        let _ = LAST_ERROR.try_with(|last| last.replace(message));
        code
    }
}

fn code_of(error: &Error) -> stratos_result {
    match error {
        Error::Invalid { .. } => STRATOS_ERR_INVALID,
        Error::Truncated { .. } => STRATOS_ERR_TRUNCATED,
        Error::Cancelled => STRATOS_ERR_CANCELLED,
        Error::PeerLeft { .. } => STRATOS_ERR_PEER_LEFT,
        Error::PeerFailed { .. } => STRATOS_ERR_PEER_FAILED,
        Error::MemberFailed { gone: true, .. } => STRATOS_ERR_MEMBER_GONE,
        Error::MemberFailed { gone: false, .. } => STRATOS_ERR_MEMBER_GAVE_UP,
        Error::Closed => STRATOS_ERR_CLOSED,
        Error::CloseTimedOut => STRATOS_ERR_CLOSE_TIMED_OUT,
        Error::Launcher { .. } => STRATOS_ERR_LAUNCHER,
        Error::System { .. } => STRATOS_ERR_SYSTEM,
        Error::Limit { .. } => STRATOS_ERR_LIMIT,
        _ => STRATOS_ERR_INTERNAL,
    }
}

/// The one place where a panic is stopped.
#[inline(always)]
pub(crate) fn catch<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|payload| Err(panicked(payload)))
}

#[cold]
fn panicked(payload: Box<dyn Any + Send>) -> Failure {
    let text = payload.downcast_ref().copied().or(payload.downcast_ref().map(String::as_str));
    Failure::Panic(text.unwrap_or("it panicked").into())
}

/// Runs an entry point that gives a result.
#[inline(always)]
pub(crate) fn guard(body: impl FnOnce() -> Result<()>) -> stratos_result {
    match catch(body) {
        Ok(()) => STRATOS_OK,
        Err(failure) => failure.report(),
    }
}

/// Runs an entry point that gives a value, which is `otherwise` if it fails.
#[inline]
pub(crate) fn guard_or<T>(otherwise: T, body: impl FnOnce() -> Result<T>) -> T {
    catch(body).inspect_err(|failure| _ = failure.report()).unwrap_or(otherwise)
}

/// Runs an entry point that frees a handle, which may be null.
pub(crate) fn free<T>(handle: Option<Box<T>>) {
    guard_or((), || {
        drop(handle);
        Ok(())
    });
}

/// Gives a few words on what a result means. They are never NULL, and never freed.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_result_string(result: c_int) -> *const c_char {
    MEANINGS.iter().find(|(code, _)| *code as c_int == result).map_or(c"an unknown result", |found| found.1).as_ptr()
}

/// Gives the message of this thread's last error, which says what happened and to which peer, argument or setting.
///
/// It is "" if there has been none. It is valid until this thread's next error, or its end.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ntest::timeout(10_000)]
    fn a_panic_becomes_an_error_with_its_message() {
        let last = || LAST_ERROR.with_borrow(CString::clone);
        assert_eq!(guard(|| panic!("plain")), STRATOS_ERR_INTERNAL);
        assert_eq!(last(), c"a bug in Stratos: plain");
        assert_eq!(guard_or(-1, || std::panic::panic_any(String::from("a\0b"))), -1);
        assert_eq!(last(), c"a bug in Stratos: a\\0b");
    }
}
