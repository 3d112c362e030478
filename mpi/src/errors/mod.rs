//! Errors: what one is, [who handles it](handler), and [what its code means](codes).

pub mod codes;
pub mod handler;

use std::any::Any;

use crate::comm::Comm;
use crate::prelude::*;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// It is one word, so that a success costs next to nothing.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    code: c_int,
    /// The handler gets the code, but the call returns `MPI_ERR_IN_STATUS`.
    is_in_status: bool,
    message: String,
    /// The communicator that it is raised on, if no argument of the call is that.
    comm: Option<Ref<Comm>>,
}

/// Returns an error of a class, with a formatted message.
macro_rules! fail {
    ($class:expr, $($message:tt)+) => {
        return Err(Error::new($class, format!($($message)+)))
    };
}

/// Fails unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        if !$condition {
            fail!($($error)+)
        }
    };
}

pub(crate) use {ensure, fail};

impl Error {
    #[cold]
    pub fn new(code: c_int, message: impl Into<String>) -> Error {
        Error(Box::new(Details { code, is_in_status: false, message: message.into(), comm: None }))
    }

    #[cold]
    pub fn unsupported(topic: &str) -> Error {
        Error::new(MPI_ERR_UNSUPPORTED_OPERATION, format!("Stratos does not support this function ({topic})"))
    }

    #[cold]
    pub fn of_panic(panic: Box<dyn Any + Send>) -> Error {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Error::new(MPI_ERR_INTERN, format!("a fault in Stratos: {}", text.unwrap_or("it panicked")))
    }

    /// Makes a result of what one of the program's callbacks has returned.
    pub fn check_callback(code: c_int, callback: &str) -> Result<()> {
        ensure!(code == MPI_SUCCESS, code, "{callback} returned {code}");
        Ok(())
    }

    #[cold]
    pub fn on(mut self, comm: &Ref<Comm>) -> Error {
        self.0.comm.get_or_insert_with(|| comm.clone());
        self
    }

    pub fn code(&self) -> c_int {
        self.0.code
    }

    /// What a call on many requests gives when this is the first error among them.
    pub fn in_status(mut self, index: usize) -> Error {
        (self.0.is_in_status, self.0.message) = (true, format!("request {index}: {}", self.0.message));
        self
    }
}

impl From<stratos::Error> for Error {
    #[cold]
    #[inline(never)]
    fn from(error: stratos::Error) -> Error {
        use stratos::Error::*;
        let class = match error {
            // Arguments are checked before the library gets them, so this is a collective whose lengths disagree.
            Truncated { .. } | Invalid { .. } => MPI_ERR_TRUNCATE,
            PeerFailed { .. } | PeerLeft { .. } | MemberFailed { gone: true, .. } => MPI_ERR_PROC_ABORTED,
            Closed => return Error::new(MPI_ERR_OTHER, "MPI_Finalize has been called"),
            // That includes `Limit`: the standard has no class for running out of anything but memory.
            _ => MPI_ERR_OTHER,
        };
        Error::new(class, error.to_string())
    }
}
