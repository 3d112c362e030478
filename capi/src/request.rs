//! Requests, which cross by value, and what can be done to one.

use std::ffi::c_void;
use std::hash::{BuildHasher, RandomState};
use std::mem::MaybeUninit;
use std::num::NonZeroU64;
use std::time::Duration;

use stratos::{Completion, Session, Status, raw};

use crate::cast::{Context, borrow_mut, given, limit};
use crate::result::{Failure, Result, guard, invalid, stratos_result};
use crate::session::{owner_of, stratos_session};
use crate::status::{guard_status, stratos_status};

/// A send, a receive or a collective under way. It is a plain value, whose fields are private.
///
/// A call that gives its outcome, or hands it to a callback, a queue or nobody, sets it to STRATOS_REQUEST_NULL. Each
/// request needs one such call. A copy that is used after that, or with another session, is an error; though one of a
/// send that was over from the start just succeeds again.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct stratos_request {
    /// Private.
    pub id: u64,
    /// Private.
    pub kind: u32,
    /// Private.
    pub seal: u32,
}

/// The kinds. Only a receive has an envelope to give, since a send that is over at once keeps none.
const PLAIN: u32 = 1;
const RECEIVE: u32 = 2;

/// A session, as the handles that make or take its requests hold it.
#[derive(Clone)]
pub(crate) struct Owner {
    pub session: Session,
    /// Seals its requests, so that foreign, damaged and uninitialised ones are told from them.
    secret: u64,
}

/// A request whose seal has been checked.
#[derive(Clone, Copy)]
pub(crate) struct Opened {
    /// `None` if it was over from the start.
    pub raw: Option<raw::Request>,
    kind: u32,
}

impl Owner {
    pub fn new(session: Session) -> Owner {
        Owner { session, secret: RandomState::new().hash_one(0) }
    }

    #[inline]
    fn seal(&self, id: u64, kind: u32) -> u32 {
        // The golden ratio, in 64 bits: the product's high half depends on every bit.
        ((id ^ self.secret.rotate_left(kind)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
    }

    #[inline]
    fn close(&self, request: Option<raw::Request>, kind: u32) -> stratos_request {
        let id = request.map_or(0, |request| request.to_bits().get());
        stratos_request { id, kind, seal: self.seal(id, kind) }
    }

    /// A send or a collective.
    #[inline]
    pub fn plain(&self, request: Option<raw::Request>) -> stratos_request {
        self.close(request, PLAIN)
    }

    #[inline]
    pub fn receive(&self, request: raw::Request) -> stratos_request {
        self.close(Some(request), RECEIVE)
    }
}

impl stratos_request {
    /// `STRATOS_REQUEST_NULL`, which is in `cbindgen.toml`.
    pub(crate) const NULL: stratos_request = stratos_request { id: 0, kind: 0, seal: 0 };

    /// It may still be stale, which the session finds out.
    #[inline]
    pub(crate) fn open(self, owner: &Owner) -> Result<Opened> {
        let stratos_request { id, kind, seal } = self;
        if self == stratos_request::NULL {
            return Err(invalid(
                "the request is STRATOS_REQUEST_NULL: it was never started, or has been ended already",
            ));
        } else if !matches!(kind, PLAIN | RECEIVE) || seal != owner.seal(id, kind) {
            return Err(invalid("the request is not one of this session's"));
        }
        // SAFETY: the seal shows that the bits come from a request of this session.
        let raw = NonZeroU64::new(id).map(|bits| unsafe { raw::Request::from_bits(&owner.session, bits) });
        Ok(Opened { raw, kind })
    }

    /// As `open`, and refuses a stale one too.
    pub(crate) fn open_held(self, owner: &Owner) -> Result<Opened> {
        let opened = self.open(owner)?;
        opened.check_held(&owner.session).map(|()| opened)
    }
}

impl Opened {
    fn check_held(self, session: &Session) -> Result<()> {
        if self.raw.is_none_or(|raw| raw.is_held(session)) {
            return Ok(());
        }
        Err(invalid("the request is a copy of one that has been ended already"))
    }

    pub fn completion(self, completion: Completion<()>) -> Result<Option<Status>> {
        self.outcome(completion.map(|(status, ())| status).map_err(Into::into))
    }

    #[inline]
    fn outcome(self, result: stratos::Result<Status>) -> Result<Option<Status>> {
        Ok(Some(result?).filter(|_| self.kind == RECEIVE))
    }
}

/// Gives a request's outcome if it is over within the limit, and then clears it.
#[inline]
pub(crate) fn finish(owner: &Owner, request: &mut stratos_request, limit: Duration) -> Result<Option<Status>> {
    let (opened, session) = (request.open(owner)?, &owner.session);
    let Some(raw) = opened.raw else {
        *request = stratos_request::NULL;
        return Ok(None);
    };
    let result = match raw.try_wait(session) {
        Some(result) => result,
        None => {
            opened.check_held(session)?;
            if limit != Duration::MAX && (limit.is_zero() || !raw.wait_timeout(session, limit)) {
                return Err(Failure::Pending);
            }
            raw.wait(session)
        }
    };
    *request = stratos_request::NULL;
    opened.outcome(result)
}

/// Waits for a request to be over, and gives how it ended.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_wait(
    session: Option<&stratos_session>,
    request: Option<&mut stratos_request>,
    status: Option<&mut MaybeUninit<stratos_status>>,
) -> stratos_result {
    guard_status(status, || finish(owner_of(session)?, given(request, "request")?, Duration::MAX))
}

/// As stratos_wait, but gives STRATOS_PENDING if the request is not over within the limit.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_wait_timeout(
    session: Option<&stratos_session>,
    request: Option<&mut stratos_request>,
    nanoseconds: u64,
    status: Option<&mut MaybeUninit<stratos_status>>,
) -> stratos_result {
    guard_status(status, || finish(owner_of(session)?, given(request, "request")?, limit(nanoseconds)))
}

/// As stratos_wait, but gives STRATOS_PENDING if the request is not over after some progress.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_test(
    session: Option<&stratos_session>,
    request: Option<&mut stratos_request>,
    status: Option<&mut MaybeUninit<stratos_status>>,
) -> stratos_result {
    guard_status(status, || finish(owner_of(session)?, given(request, "request")?, Duration::ZERO))
}

/// Asks for a request to be taken back. It must still be waited for.
///
/// It then ends in STRATOS_ERR_CANCELLED or, if it was too late, as it would have. A collective that is cancelled
/// fails at the members that needed this one.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_cancel(
    session: Option<&stratos_session>,
    request: Option<&stratos_request>,
) -> stratos_result {
    guard(|| {
        let owner = owner_of(session)?;
        if let Some(raw) = given(request, "request")?.open_held(owner)?.raw {
            raw.cancel(&owner.session);
        }
        Ok(())
    })
}

/// Lets a request run its course unwatched. Its buffers stay in use until then, or until the session is closed.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_release(
    session: Option<&stratos_session>,
    request: Option<&mut stratos_request>,
) -> stratos_result {
    guard(|| {
        let (owner, request) = (owner_of(session)?, given(request, "request")?);
        if let Some(raw) = request.open_held(owner)?.raw {
            raw.release(&owner.session);
        }
        *request = stratos_request::NULL;
        Ok(())
    })
}

/// Told how a request ended. `status` lasts for the call, and after an error stratos_last_error() has the message.
pub type stratos_callback = Option<unsafe extern "C" fn(context: *mut c_void, status: *const stratos_status)>;

/// Has `callback` called, once, when the request is over.
///
/// It runs on the progress thread, or inside a later call that waits or makes progress, on any thread; never inside
/// this call. No lock is held: it may send, receive and even block. Callbacks may run at the same time as each other.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_then(
    session: Option<&stratos_session>,
    request: *mut stratos_request,
    callback: stratos_callback,
    context: *mut c_void,
) -> stratos_result {
    guard(|| {
        let (owner, callback) = (owner_of(session)?, given(callback, "callback")?);
        // SAFETY: the header's rules. The borrow ends before the callback can run, which may free or reuse the place.
        let request = given(unsafe { borrow_mut(request) }, "request")?;
        let (opened, context) = (request.open_held(owner)?, Context::new(context));
        *request = stratos_request::NULL;
        raw::adopt(&owner.session, opened.raw).then(move |completion| {
            let status = stratos_status::of(opened.completion(completion));
            // SAFETY: the program gave this function for this context.
            unsafe { callback(context.get(), &status) }
        });
        Ok(())
    })
}
