//! Completion queues.

use std::mem::MaybeUninit;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use stratos::{CompletionQueue, raw};

use crate::cast::{create, given, limit, out};
use crate::request::{Opened, Owner, stratos_request};
use crate::result::{Failure, Result, free, guard, guard_or, invalid, stratos_result};
use crate::session::{owner_of, stratos_session};
use crate::status::{guard_status, stratos_status};

type Requests = CompletionQueue<(), (u64, Opened)>;

/// Holds requests, and gives them back in the order in which they end, at a cost that does not grow with their number.
///
/// It takes one call at a time. Another, from a second thread or from a callback that runs in its wait, is an error.
pub struct stratos_queue {
    owner: Owner,
    requests: Mutex<Requests>,
}

impl stratos_queue {
    fn enter(&self) -> Result<MutexGuard<'_, Requests>> {
        self.requests.try_lock().ok_or_else(|| invalid("the queue is in another call, and takes one at a time"))
    }
}

fn next(
    queue: Option<&stratos_queue>,
    limit: Duration,
    token: Option<&mut MaybeUninit<u64>>,
    status: Option<&mut MaybeUninit<stratos_status>>,
) -> stratos_result {
    guard_status(status, || {
        let (token, mut requests) = (out(token, "token", 0)?, given(queue, "queue")?.enter()?);
        let nothing = if requests.is_empty() { Failure::Empty } else { Failure::Pending };
        let ended = if limit.is_zero() { requests.test() } else { requests.wait_timeout(limit) };
        let ((given_token, opened), completion) = ended.ok_or(nothing)?;
        *token = given_token;
        opened.completion(completion)
    })
}

/// Makes an empty queue for requests of a session.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_queue_new(
    session: Option<&stratos_session>,
    queue: Option<&mut MaybeUninit<*mut stratos_queue>>,
) -> stratos_result {
    let make = || {
        let owner = owner_of(session)?.clone();
        Ok(stratos_queue { requests: CompletionQueue::new(&owner.session).into(), owner })
    };
    guard(|| create(queue, "queue", make))
}

/// Frees a queue, which may be NULL. The requests that it holds go on, as after stratos_release.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_queue_free(queue: Option<Box<stratos_queue>>) {
    free(queue);
}

/// Moves a request into a queue. It comes out with `token`, which may be a pointer cast through `uintptr_t`.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_queue_push(
    queue: Option<&stratos_queue>,
    request: Option<&mut stratos_request>,
    token: u64,
) -> stratos_result {
    guard(|| {
        let (queue, request) = (given(queue, "queue")?, given(request, "request")?);
        let (mut requests, opened) = (queue.enter()?, request.open_held(&queue.owner)?);
        requests.push((token, opened), raw::adopt(&queue.owner.session, opened.raw)).map_err(|failed| failed.error)?;
        *request = stratos_request::NULL;
        Ok(())
    })
}

/// Gives the number of requests that a queue holds, over or not; or -1 on an error.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_queue_length(queue: Option<&stratos_queue>) -> isize {
    guard_or(-1, || Ok(given(queue, "queue")?.enter()?.len() as isize))
}

/// Waits for the next request to be over, and gives its token and how it ended. An empty queue gives STRATOS_EMPTY.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_queue_wait(
    queue: Option<&stratos_queue>,
    token: Option<&mut MaybeUninit<u64>>,
    status: Option<&mut MaybeUninit<stratos_status>>,
) -> stratos_result {
    next(queue, Duration::MAX, token, status)
}

/// As stratos_queue_wait, but gives STRATOS_PENDING if no request is over within the limit.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_queue_wait_timeout(
    queue: Option<&stratos_queue>,
    nanoseconds: u64,
    token: Option<&mut MaybeUninit<u64>>,
    status: Option<&mut MaybeUninit<stratos_status>>,
) -> stratos_result {
    next(queue, limit(nanoseconds), token, status)
}

/// As stratos_queue_wait, but gives STRATOS_PENDING if no request is over after some progress.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_queue_test(
    queue: Option<&stratos_queue>,
    token: Option<&mut MaybeUninit<u64>>,
    status: Option<&mut MaybeUninit<stratos_status>>,
) -> stratos_result {
    next(queue, Duration::ZERO, token, status)
}

/// Cancels the requests whose tokens are from `first` to `last`, both included. They still come out of the queue.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_queue_cancel(queue: Option<&stratos_queue>, first: u64, last: u64) -> stratos_result {
    guard(|| {
        if first > last {
            return Err(invalid(format_args!("the first token, {first}, is above the last, {last}")));
        }
        given(queue, "queue")?.enter()?.cancel(|(token, _)| (first..=last).contains(token));
        Ok(())
    })
}
