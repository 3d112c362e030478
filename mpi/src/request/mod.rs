//! Requests.

mod activity;
pub mod generalized;
pub mod many;
pub mod plain;
pub mod single;

use parking_lot::Mutex;
use stratos::raw;

pub use self::activity::{Activity, Report};
use self::generalized::Generalized;
use self::plain::Plain;
use crate::boundary::handle::RESERVED;
use crate::comm::Comm;
use crate::lifetime;
use crate::prelude::*;
use crate::status::StatusOut;

pub struct Request {
    comm: Ref<Comm>,
    kind: Kind,
    /// `None` while the request is inactive. The lock is never held during a wait, so another thread can cancel.
    activity: Mutex<Option<Activity>>,
}

enum Kind {
    Once,
    Persistent(Starter),
    Generalized(Box<Generalized>),
}

type Starter = Box<dyn Fn(&Ref<Comm>) -> Result<Activity> + Send + Sync>;

object!(Request, "request", MPI_REQUEST_NULL, MPI_ERR_REQUEST);

/// The handle of every send that was over before its call returned. It needs no object.
pub const SENT: Handle<Request> = Handle::new(RESERVED);

/// How hard to try for a request's end.
#[derive(Clone, Copy)]
enum Effort {
    /// The caller has just made progress, for many requests.
    Look,
    Test,
    Wait,
}

/// Gives the program a request for what has been started.
pub fn give(place: Out<Request>, comm: Ref<Comm>, activity: Activity) -> Result<()> {
    create(place, Request::once(comm, activity))
}

/// As `give`, for a send that may be over already.
#[inline]
pub fn give_send(place: Out<Request>, comm: Ref<Comm>, send: Option<raw::Request>) -> Result<()> {
    match send {
        Some(send) => plain::give(place, comm, send, false),
        None => place.set(SENT),
    }
    Ok(())
}

pub fn give_persistent(
    place: Out<Request>,
    comm: Ref<Comm>,
    start: impl Fn(&Ref<Comm>) -> Result<Activity> + Send + Sync + 'static,
) -> Result<()> {
    create(place, Request { comm, kind: Kind::Persistent(Box::new(start)), activity: Mutex::new(None) })
}

/// What a request's handle stands for, to a call that would complete it.
enum State {
    /// It is null, or inactive.
    Idle,
    Sent,
    Plain(Plain),
    Active(Ref<Request>),
}

impl State {
    #[inline(always)]
    fn of(handle: Handle<Request>) -> Result<State> {
        if handle.0 == SENT.0 {
            return Ok(State::Sent);
        }
        Plain::of(handle).map_or_else(|| State::of_object(handle), |plain| Ok(State::Plain(plain)))
    }

    fn of_object(handle: Handle<Request>) -> Result<State> {
        let active = handle.get_optional()?.filter(|request| request.is_active());
        Ok(active.map_or(State::Idle, State::Active))
    }

    fn is_idle(&self) -> bool {
        matches!(self, State::Idle)
    }

    /// One of its parts that is not known to be over.
    fn pending(&self) -> Option<raw::Request> {
        match self {
            State::Plain(plain) => Some(plain.request),
            State::Active(request) => request.activity.lock().as_ref()?.pending(),
            State::Idle | State::Sent => None,
        }
    }

    /// Gives whether it is over. The wait for a plain one is left to `complete`.
    #[inline(always)]
    fn advance(&self, effort: Effort) -> Result<bool> {
        match (self, effort) {
            (State::Plain(plain), Effort::Look) => Ok(plain.request.is_over(lifetime::session()?)),
            (State::Plain(plain), Effort::Test) => Ok(plain.request.test(lifetime::session()?)),
            (State::Active(request), _) => self.advance_parts(request, effort),
            _ => Ok(true),
        }
    }

    fn advance_parts(&self, request: &Request, effort: Effort) -> Result<bool> {
        let (session, mut pending) = (lifetime::session()?, self.pending());
        while let Some(part) = pending {
            let result = match effort {
                Effort::Look => part.is_over(session).then(|| part.wait(session)),
                Effort::Test => part.try_wait(session),
                Effort::Wait => Some(part.wait(session)),
            };
            let Some(result) = result else { return Ok(false) };
            pending =
                request.activity.lock().as_mut().and_then(|activity| activity.record(&request.comm, part, result));
        }
        Ok(true)
    }

    /// How it has ended. It stays as it is.
    fn report(&self) -> Report {
        let request = match self {
            State::Idle | State::Sent => return Report::default(),
            State::Plain(plain) => return plain.report(),
            State::Active(request) => request,
        };
        let mut report = request.activity.lock().as_mut().map(Activity::conclude).unwrap_or_default();
        if let Kind::Generalized(generalized) = &request.kind {
            report = generalized.query();
        }
        report.on(&request.comm)
    }

    /// How it has ended. It becomes inactive and, unless it is persistent, is freed.
    #[inline(always)]
    fn complete(&self, place: Out<Request>) -> Report {
        match self {
            State::Idle => Report::default(),
            State::Sent => {
                place.set(Handle::NULL);
                Report::default()
            }
            State::Plain(plain) => plain.complete(place),
            State::Active(request) => State::complete_object(request, place),
        }
    }

    fn complete_object(request: &Ref<Request>, place: Out<Request>) -> Report {
        let activity = request.activity.lock().take();
        let mut report = activity.map(|mut activity| activity.conclude()).unwrap_or_default();
        if let Kind::Generalized(generalized) = &request.kind {
            report = generalized.query();
        }
        if !matches!(request.kind, Kind::Persistent(_)) {
            report.result = report.result.and(free(request, place));
        }
        report.on(&request.comm)
    }
}

impl Request {
    fn once(comm: Ref<Comm>, activity: Activity) -> Request {
        Request { comm, kind: Kind::Once, activity: Mutex::new(Some(activity)) }
    }

    fn is_active(&self) -> bool {
        !matches!(self.kind, Kind::Persistent(_)) || self.activity.lock().is_some()
    }
}

#[inline(always)]
fn needs_no_object(handle: Handle<Request>) -> bool {
    handle.0 == SENT.0 || plain::is_pending(handle)
}

/// The shortcut of a wait: gives true if the request needed no object, and has ended well and been freed.
#[inline(always)]
fn succeed(place: Out<Request>, status: StatusOut) -> bool {
    if place.get().0 == SENT.0 {
        return State::Sent.complete(place).deliver(status).is_ok();
    }
    Plain::of(place.get()).is_some_and(|plain| plain.succeed(place, status))
}

fn free(request: &Ref<Request>, place: Out<Request>) -> Result<()> {
    request.take_back()?;
    place.set(Handle::NULL);
    if let Kind::Generalized(generalized) = &request.kind { generalized.let_go() } else { Ok(()) }
}
