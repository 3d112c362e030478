//! Requests that are plain numbers.

use std::num::NonZeroU64;
use std::time::Duration;

use slotmap::{Key, KeyData};

use crate::data::Held;
use crate::engine::Guard;
use crate::protocol::{Notify, RequestId};
use crate::sender::Started;
use crate::shared::Shared;
use crate::{Events, Flow, Result, Session, Status};

/// Waits until one of the requests is over, and gives the index of the first that is. Gives `None` if there are none.
pub fn wait_any(session: &Session, requests: &[Request]) -> Option<usize> {
    (!requests.is_empty()).then(|| session.shared.wait_any(requests, |request| request.id(session)))
}

/// Makes an ordinary request of a raw one, for a [`CompletionQueue`](crate::CompletionQueue), a callback or `.await`.
///
/// Dropping it is as [`Request::release`]. `None`, as [`isend`](super::isend) may give, makes one that is over, with an
/// empty status.
pub fn adopt(session: &Session, request: Option<Request>) -> crate::Request<()> {
    let over = Started::Done(Status { peer: session.shared.this, tag: 0, len: 0 });
    let state = request.map_or(over, |request| Started::Pending(request.id(session)));
    crate::Request::sending(&session.shared, state, Held::new(()))
}

/// As [`Events::ready`].
pub fn events_ready(events: &Events) -> Request {
    Request { id: events.watch(), session: events.shared.this.session }
}

/// A send, a receive or a collective under way. It lasts until `wait` or `try_wait` has given its outcome, `then` or
/// `release` is called on it, or its session ends.
///
/// A copy used after that, or with another session, counts as over, and waiting for it is an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Request {
    id: RequestId,
    session: u32,
}

impl Request {
    #[inline]
    pub(super) fn new(flow: &Flow, id: RequestId) -> Request {
        Request { id, session: flow.shared.this.session }
    }

    #[inline]
    fn id(self, session: &Session) -> RequestId {
        if self.session == session.shared.this.session { self.id } else { RequestId::null() }
    }

    /// A number that names the request within its session.
    #[inline]
    pub fn to_bits(self) -> NonZeroU64 {
        NonZeroU64::new(self.id.data().as_ffi()).expect("a key's version is odd")
    }

    /// A number that no other request of the session has while this one lasts, for a table of the caller's.
    ///
    /// It is at most the greatest number of requests that the session has had at once.
    #[inline]
    pub fn index(self) -> usize {
        self.id.data().as_ffi() as u32 as usize
    }

    /// The request that gave these bits.
    ///
    /// # Safety
    /// They come from `to_bits` on a request of this session.
    #[inline]
    pub unsafe fn from_bits(session: &Session, bits: NonZeroU64) -> Request {
        Request { id: KeyData::from_ffi(bits.get()).into(), session: session.shared.this.session }
    }

    /// Whether the request has yet to be collected, and has not been handed to a callback, a queue or `release`.
    pub fn is_held(self, session: &Session) -> bool {
        session.shared.lock().core.requests.is_held(self.id(session))
    }

    /// As [`crate::Request::test`].
    pub fn test(self, session: &Session) -> bool {
        session.shared.test(&mut session.shared.lock(), |engine| engine.core.requests.is_done(self.id(session)))
    }

    /// Whether the request is over. It makes no progress: to look at many, [`test`](Request::test) only one of them.
    pub fn is_over(self, session: &Session) -> bool {
        let engine = session.shared.lock();
        let over = engine.core.requests.is_done(self.id(session));
        engine.release_quietly();
        over
    }

    /// The outcome of a request that is over, which still has to be collected. It makes no progress.
    pub fn peek(self, session: &Session) -> Option<Result<Status>> {
        session.shared.lock().core.requests.outcome(self.id(session))
    }

    /// A [`test`](Request::test) and, if the request is over, its [`wait`](Request::wait).
    pub fn try_wait(self, session: &Session) -> Option<Result<Status>> {
        let (mut engine, id) = (session.shared.lock(), self.id(session));
        let over = session.shared.test(&mut engine, |engine| engine.core.requests.is_done(id));
        over.then(|| engine.core.requests.collect_unqueued(id))
    }

    /// As [`crate::Request::wait`].
    #[inline]
    pub fn wait(self, session: &Session) -> Result<Status> {
        self.wait_for_success(session).map_or_else(|| self.wait_in_full(session), Ok)
    }

    #[cold]
    fn wait_in_full(self, session: &Session) -> Result<Status> {
        session.shared.finish(&mut session.shared.lock(), self.id(session)).result
    }

    /// The cheapest way to [`wait`](Request::wait). A request that has failed is left for that to collect.
    #[inline(always)]
    pub fn wait_for_success(self, session: &Session) -> Option<Status> {
        #[inline(never)]
        fn wait(shared: &Shared, engine: &mut Guard<'_>, id: RequestId) {
            shared.wait_for(engine, id);
        }
        let (mut engine, id) = (session.shared.lock(), self.id(session));
        let is_quiet = engine.is_at_rest() && engine.core.requests.is_done(id);
        if !is_quiet {
            wait(&session.shared, &mut engine, id);
        }
        let status = engine.core.requests.collect_success(id);
        if is_quiet {
            engine.release_quietly();
        }
        status
    }

    /// As [`crate::Request::wait_timeout`].
    pub fn wait_timeout(self, session: &Session, limit: Duration) -> bool {
        session.shared.wait_at_most(&mut session.shared.lock(), self.id(session), Some(limit))
    }

    /// As [`crate::Request::cancel`].
    pub fn cancel(self, session: &Session) {
        session.shared.cancel(&mut session.shared.lock(), self.id(session));
    }

    /// As [`crate::Request::then`].
    pub fn then(self, session: &Session, callback: impl FnOnce(Result<Status>) + Send + 'static) {
        self.hand_to(session, Notify::Callback(Box::new(|outcome| callback(outcome.result))));
    }

    /// Lets the request run its course unwatched. Its buffer stays in use until then.
    pub fn release(self, session: &Session) {
        self.hand_to(session, Notify::Nobody);
    }

    fn hand_to(self, session: &Session, notify: Notify) {
        // A callback that is replaced may hold handles, so it is dropped once the lock has been released.
        let _replaced = session.shared.lock().core.requests.set_notify(self.id(session), notify);
    }
}
