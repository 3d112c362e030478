//! Generalized requests, which the program completes. Each is a receive from oneself, so any wait serves for it.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;
use stratos::Peer;
use stratos::raw::{self, Buffer};

use super::{Activity, Kind, Report, Request};
use crate::lifetime;
use crate::prelude::*;
use crate::status::Status;

pub struct Generalized {
    query: Option<callbacks::Grequest_query_function>,
    free: Option<callbacks::Grequest_free_function>,
    cancel: Option<callbacks::Grequest_cancel_function>,
    extra: Memory,
    tag: u64,
    /// The request itself until it is complete, since the program may have freed it by then.
    incomplete: Mutex<Option<Ref<Request>>>,
    /// It has been either completed or freed. Whichever comes second calls `free`.
    is_half_free: AtomicBool,
}

impl Generalized {
    pub(super) fn query(&self) -> Report {
        let mut status = Status::EMPTY;
        // SAFETY: the program has given this function, for these arguments.
        let code = self.query.map_or(MPI_SUCCESS, |query| unsafe { query(self.extra, &mut status) });
        Report { status, result: Error::check_callback(code, "the request's query callback") }
    }

    pub(super) fn cancel(&self) -> Result<()> {
        let is_complete = self.incomplete.lock().is_none();
        // SAFETY: as above.
        let code = self.cancel.map_or(MPI_SUCCESS, |cancel| unsafe { cancel(self.extra, is_complete.into()) });
        Error::check_callback(code, "the request's cancel callback")
    }

    pub(super) fn let_go(&self) -> Result<()> {
        let free = self.free.filter(|_| self.is_half_free.swap(true, SeqCst));
        // SAFETY: as above.
        Error::check_callback(
            free.map_or(MPI_SUCCESS, |free| unsafe { free(self.extra) }),
            "the request's free callback",
        )
    }
}

fn this_peer() -> Result<Peer> {
    let session = lifetime::session()?;
    Ok(session.peer(session.rank())?)
}

pub fn grequest_start(
    query: Option<callbacks::Grequest_query_function>,
    free: Option<callbacks::Grequest_free_function>,
    cancel: Option<callbacks::Grequest_cancel_function>,
    extra: Memory,
    place: Out<Request>,
) -> Result<()> {
    static NEXT_TAG: AtomicU64 = AtomicU64::new(0);
    let (comm, tag) = (Handle::new(MPI_COMM_SELF).get()?, NEXT_TAG.fetch_add(1, SeqCst));
    // SAFETY: no buffer is lent.
    let activity = Activity::of(unsafe { raw::irecv(lifetime::own_flow()?, this_peer()?, tag, Buffer::default()) }?);
    let (incomplete, is_half_free) = Default::default();
    let kind = Kind::Generalized(Box::new(Generalized { query, free, cancel, extra, tag, incomplete, is_half_free }));
    let request = Entry::new(Request { comm, kind, activity: Mutex::new(Some(activity)) });
    *generalized(&request)?.incomplete.lock() = Some(request.clone());
    place.set(request.give());
    Ok(())
}

fn generalized(request: &Request) -> Result<&Generalized> {
    let Kind::Generalized(generalized) = &request.kind else {
        fail!(MPI_ERR_REQUEST, "the request is not a generalized one")
    };
    Ok(generalized)
}

pub fn grequest_complete(request: Handle<Request>) -> Result<()> {
    let request = request.get()?;
    let generalized = generalized(&request)?;
    ensure!(generalized.incomplete.lock().take().is_some(), MPI_ERR_REQUEST, "the request is complete already");
    let freed = generalized.let_go();
    lifetime::own_flow()?.send(this_peer()?, generalized.tag, "")?;
    freed
}
