//! Waiting for any or all of an array of requests.

use std::mem::MaybeUninit;
use std::time::Duration;

use smallvec::SmallVec;
use stratos::raw;

use crate::cast::{array_mut, out};
use crate::request::{Owner, finish, stratos_request};
use crate::result::{Failure, Result, guard, stratos_result};
use crate::session::{owner_of, stratos_session};
use crate::status::{guard_status, stratos_status};

/// Arrays up to this long need no allocation.
const INLINE: usize = 16;

/// The requests of an array that are not null. Making it checks them all, so that a wrong one leaves the rest alone.
struct Active<'a> {
    owner: &'a Owner,
    /// The first that was over from the start.
    over: Option<usize>,
    /// The others, and their places in the array.
    raw: SmallVec<[raw::Request; INLINE]>,
    places: SmallVec<[usize; INLINE]>,
}

impl<'a> Active<'a> {
    fn new(owner: &'a Owner, requests: &[stratos_request]) -> Result<Active<'a>> {
        let mut active = Active { owner, over: None, raw: SmallVec::new(), places: SmallVec::new() };
        for (place, request) in requests.iter().enumerate().filter(|(_, request)| **request != stratos_request::NULL) {
            if let Some(raw) = request.open_held(owner)?.raw {
                active.raw.push(raw);
                active.places.push(place);
            } else {
                active.over.get_or_insert(place);
            }
        }
        Ok(active)
    }

    fn wait_any(&self) -> Result<usize> {
        raw::wait_any(&self.owner.session, &self.raw).map(|found| self.places[found]).ok_or(Failure::Empty)
    }

    fn test_any(&self) -> Result<usize> {
        let session = &self.owner.session;
        // One test makes the progress for all.
        self.raw.first().ok_or(Failure::Empty)?.test(session);
        self.raw.iter().position(|raw| raw.is_over(session)).map(|found| self.places[found]).ok_or(Failure::Pending)
    }
}

/// # Safety
/// The header's rules hold for the array.
unsafe fn any<'a>(
    session: Option<&'a stratos_session>,
    (requests, count): (*mut stratos_request, usize),
    index: Option<&mut MaybeUninit<usize>>,
    status: Option<&mut MaybeUninit<stratos_status>>,
    find: fn(&Active<'a>) -> Result<usize>,
) -> stratos_result {
    guard_status(status, || {
        let (index, owner) = (out(index, "index", count)?, owner_of(session)?);
        // SAFETY: the caller's promise.
        let requests = unsafe { array_mut(requests, count, "requests") }?;
        let active = Active::new(owner, requests)?;
        *index = active.over.map_or_else(|| find(&active), Ok)?;
        finish(owner, &mut requests[*index], Duration::MAX)
    })
}

/// Waits for one of `count` requests to be over, and gives how it ended. `index` gets its place, or else `count`.
///
/// Null requests are passed over, and if all are null that is STRATOS_EMPTY. For many requests, use a queue.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_wait_any(
    session: Option<&stratos_session>,
    requests: *mut stratos_request,
    count: usize,
    index: Option<&mut MaybeUninit<usize>>,
    status: Option<&mut MaybeUninit<stratos_status>>,
) -> stratos_result {
    // SAFETY: the header's rules.
    unsafe { any(session, (requests, count), index, status, Active::wait_any) }
}

/// As stratos_wait_any, but gives STRATOS_PENDING if none is over after some progress.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_test_any(
    session: Option<&stratos_session>,
    requests: *mut stratos_request,
    count: usize,
    index: Option<&mut MaybeUninit<usize>>,
    status: Option<&mut MaybeUninit<stratos_status>>,
) -> stratos_result {
    // SAFETY: the header's rules.
    unsafe { any(session, (requests, count), index, status, Active::test_any) }
}

/// Waits for all of `count` requests, even if some fail, and gives the first error. A null request counts as a success.
///
/// `statuses` is NULL, or has room for `count`. A stale or foreign request is an error in its own place.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_wait_all(
    session: Option<&stratos_session>,
    requests: *mut stratos_request,
    count: usize,
    statuses: *mut MaybeUninit<stratos_status>,
) -> stratos_result {
    guard(|| {
        let (owner, wanted) = (owner_of(session)?, if statuses.is_null() { 0 } else { count });
        // SAFETY: the header's rules.
        let (requests, statuses) =
            unsafe { (array_mut(requests, count, "requests")?, array_mut(statuses, wanted, "statuses")?) };
        let mut first = Ok(());
        for (place, request) in requests.iter_mut().enumerate() {
            let outcome =
                if *request == stratos_request::NULL { Ok(None) } else { finish(owner, request, Duration::MAX) };
            if let Some(status) = statuses.get_mut(place) {
                status.write(stratos_status::of(outcome.clone()));
            }
            first = first.and(outcome.map(drop));
        }
        first
    })
}
