//! Sends and receives that are under way.

use std::any::Any;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use crate::data::Held;
use crate::protocol::{Notify, Outcome, RequestId};
use crate::sender::Started;
use crate::shared::Shared;
use crate::{Failed, Status};

/// How a request ended. Either way it has the buffer back.
pub type Completion<B> = Result<(Status, B), Failed<B>>;

/// Puts into a request's buffer what a receive has made.
type Fill<B> = fn(&mut B, Box<dyn Any + Send>);

/// A send, a receive or a collective that is under way, and that holds its buffer until it is over.
///
/// The buffer cannot be reached meanwhile. If the request is dropped, the session keeps the buffer for as long as it
/// needs it; if the request is forgotten, the buffer is leaked. A request is also a [`Future`].
pub struct Request<B> {
    pub(crate) shared: Arc<Shared>,
    pub(crate) state: Started,
    /// `None` only once the request has been consumed.
    buffer: Option<Held<B>>,
    fill: Fill<B>,
    awaited: bool,
    /// What to do if it is dropped unfinished.
    abandon: fn(&mut Request<B>, RequestId),
}

impl<B: Send + 'static> Request<B> {
    #[inline]
    pub(crate) fn sending(shared: &Arc<Shared>, state: Started, buffer: Held<B>) -> Request<B> {
        Request::new(shared, state, buffer, Request::detach)
    }

    #[inline]
    pub(crate) fn receiving(shared: &Arc<Shared>, id: RequestId, buffer: Held<B>) -> Request<B> {
        Request::new(shared, Started::Pending(id), buffer, |request, id| {
            request.cancel();
            request.detach(id);
        })
    }

    /// Leaves the buffer with the session until the request is over.
    fn detach(&mut self, id: RequestId) {
        let (buffer, fill) = (self.take_buffer(), self.fill);
        let mut engine = self.shared.lock();
        let release = move |outcome| drop(complete(outcome, buffer, fill));
        if engine.core.requests.is_done(id) {
            let outcome = engine.core.requests.collect(id);
            engine.unlocked(|| release(outcome));
        } else {
            engine.core.requests.set_notify(id, Notify::Release(Box::new(release)));
        }
        // A program that only sends runs no callbacks, and would keep every buffer.
        while let Some((release, outcome)) = engine.core.requests.pop_release() {
            engine.unlocked(|| release(outcome));
        }
    }

    /// Has `callback` called when the request is over.
    ///
    /// It runs on the progress thread, or inside a later wait or [`progress`](crate::Session::progress) on any thread,
    /// never inside this call. No lock is held: it may send, receive and even block, though the progress thread does
    /// nothing else meanwhile. If it holds a flow or the session, that stays open until the callback has run or
    /// [`close`](crate::Session::close) is called. A panic in it unwinds out of the call that ran it; the progress thread
    /// goes on.
    ///
    /// Callbacks may run at the same time as each other, and so out of order. If they hold handles, call `close` before
    /// the program ends: the last handle may otherwise be dropped on the progress thread, which the exit cuts short.
    pub fn then(mut self, callback: impl FnOnce(Completion<B>) + Send + 'static) {
        let (buffer, fill) = (self.take_buffer(), self.fill);
        let callback = Box::new(move |outcome| callback(complete(outcome, buffer, fill)));
        let requests = &mut self.shared.lock().core.requests;
        match self.state {
            Started::Done(status) => requests.push_callback(callback, Outcome { result: Ok(status), product: None }),
            Started::Pending(id) => drop(requests.set_notify(id, Notify::Callback(callback))),
        }
    }
}

#[inline]
fn complete<B>(outcome: Outcome, buffer: Held<B>, fill: Fill<B>) -> Completion<B> {
    let mut buffer = buffer.into_inner();
    if let Some(product) = outcome.product {
        fill(&mut buffer, product);
    }
    match outcome.result {
        Ok(status) => Ok((status, buffer)),
        Err(error) => Err(Failed { error, buffer }),
    }
}

impl<B> Request<B> {
    #[inline]
    fn new(
        shared: &Arc<Shared>,
        state: Started,
        buffer: Held<B>,
        abandon: fn(&mut Request<B>, RequestId),
    ) -> Request<B> {
        Request { shared: shared.clone(), state, buffer: Some(buffer), fill: |_, _| {}, awaited: false, abandon }
    }

    /// A request whose scope waits for it if nobody else does.
    pub(crate) fn scoped(shared: &Arc<Shared>, state: Started, buffer: Held<B>) -> Request<B> {
        Request::new(shared, state, buffer, |request, id| drop(request.shared.lock().core.requests.let_go(id)))
    }

    /// The waker of a task that has awaited the request is dropped here, without the lock.
    fn forget_waker(&self, id: RequestId) {
        if self.awaited {
            let _waker = self.shared.lock().core.requests.replace_notify(id, Notify::Caller);
        }
    }

    pub(crate) fn filled_by(mut self, fill: Fill<B>) -> Request<B> {
        self.fill = fill;
        self
    }

    #[inline]
    fn take_buffer(&mut self) -> Held<B> {
        self.buffer.take().expect("a request is consumed once")
    }

    #[inline]
    pub(crate) fn id(&self) -> RequestId {
        match self.state {
            // It names no request, and so counts as done.
            Started::Done(_) => RequestId::default(),
            Started::Pending(id) => id,
        }
    }

    /// Whether the request is over, so that [`wait`](Request::wait) would not block. If not, makes some progress.
    pub fn test(&mut self) -> bool {
        matches!(self.state, Started::Done(_))
            || self.shared.test(&mut self.shared.lock(), |engine| engine.core.requests.is_done(self.id()))
    }

    /// Waits for the request to be over, and gives its status and its buffer.
    #[inline]
    pub fn wait(mut self) -> Completion<B> {
        self.finish()
    }

    #[inline]
    fn finish(&mut self) -> Completion<B> {
        let outcome = match self.state {
            Started::Done(status) => Outcome { result: Ok(status), product: None },
            Started::Pending(id) => self.shared.finish(&mut self.shared.lock(), id),
        };
        complete(outcome, self.take_buffer(), self.fill)
    }

    /// Waits for at most `limit`, and gives whether the request is over. If it is not, it goes on.
    pub fn wait_timeout(&mut self, limit: Duration) -> bool {
        self.shared.wait_at_most(&mut self.shared.lock(), self.id(), Some(limit))
    }

    /// Asks for the request to be taken back. It must still be waited for.
    ///
    /// It then ends either in [`Error::Cancelled`](crate::Error::Cancelled), with its message neither sent nor taken,
    /// or as it would have if it was too late. A send that its peer has heard of needs that peer's answer. A
    /// collective is given up where it stands, and fails at the members that still needed this one.
    pub fn cancel(&mut self) {
        if let Started::Pending(id) = self.state {
            self.shared.cancel(&mut self.shared.lock(), id);
        }
    }
}

/// A buffer's bytes do not move with its request.
impl<B> Unpin for Request<B> {}

/// Any executor will do. The task is woken by whichever thread is advancing the session; if the session has no progress
/// thread, the task does that itself, and keeps its executor busy.
impl<B> Future for Request<B> {
    type Output = Completion<B>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Completion<B>> {
        // Virtual time moves only in a wait.
        if self.test() || self.shared.world.is_some() {
            return Poll::Ready(self.finish());
        }
        self.awaited = true;
        let waker = Notify::Waker(context.waker().clone());
        let mut engine = self.shared.lock();
        let _replaced = engine.core.requests.replace_notify(self.id(), waker);
        if !engine.release_to_background() {
            context.waker().wake_by_ref();
        }
        Poll::Pending
    }
}

impl<B> Drop for Request<B> {
    #[inline]
    fn drop(&mut self) {
        if let (Started::Pending(id), Some(_)) = (&self.state, &self.buffer)
            && !self.shared.is_inherited()
        {
            let id = *id;
            self.forget_waker(id);
            (self.abandon)(self, id);
        }
    }
}

impl<B> fmt::Debug for Request<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").finish_non_exhaustive()
    }
}

/// Waits for all the requests, and gives how each ended, in their order.
pub fn wait_all<B>(requests: impl IntoIterator<Item = Request<B>>) -> Vec<Completion<B>> {
    // All must have started before any is waited for, and the iterator may start them.
    let requests: Vec<_> = requests.into_iter().collect();
    requests.into_iter().map(Request::wait).collect()
}

/// Waits until one of the requests is over, and gives the index of the first that is. Gives `None` if there are none.
///
/// It looks at them all each time that something completes: for many, use a [`CompletionQueue`](crate::CompletionQueue).
/// Requests of different sessions are polled by turns, which keeps a core busy.
pub fn wait_any<B>(requests: &mut [Request<B>]) -> Option<usize> {
    let shared = requests.first()?.shared.clone();
    if requests.iter().all(|request| Arc::ptr_eq(&request.shared, &shared)) {
        return Some(shared.wait_any(requests, Request::id));
    }
    let indices = (0..requests.len()).cycle();
    indices.into_iter().find(|&index| requests[index].wait_timeout(Duration::from_micros(10)))
}
