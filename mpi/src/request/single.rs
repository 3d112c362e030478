//! Calls on one request.

use super::{Effort, Kind, Plain, Request, SENT, State, succeed};
use crate::lifetime;
use crate::prelude::*;
use crate::status::{Status, StatusOut};

/// The status of a request that is null or inactive has its error set too.
pub(super) fn deliver_empty(status: StatusOut) {
    status.inspect(|status| status.set(Status::EMPTY));
}

#[inline]
fn complete(place: Out<Request>, effort: Effort, flag: &Cell<c_int>, status: StatusOut) -> Result<()> {
    let state = State::of(place.get())?;
    let is_over = state.advance(effort)?;
    flag.set(is_over.into());
    if state.is_idle() {
        deliver_empty(status);
    }
    if is_over { state.complete(place).deliver(status) } else { Ok(()) }
}

pub fn wait(request: Out<Request>, status: StatusOut) -> Result<()> {
    if succeed(request, status) { Ok(()) } else { complete(request, Effort::Wait, &Cell::new(0), status) }
}

pub fn test(request: Out<Request>, flag: &Cell<c_int>, status: StatusOut) -> Result<()> {
    if let Some(plain) = Plain::of(request.get()) {
        let is_over = plain.request.test(lifetime::session()?);
        flag.set(is_over.into());
        if !is_over || plain.succeed(request, status) {
            return Ok(());
        }
    }
    complete(request, Effort::Test, flag, status)
}

pub fn request_get_status(request: Handle<Request>, flag: &Cell<c_int>, status: StatusOut) -> Result<()> {
    let state = State::of(request)?;
    let is_over = state.advance(Effort::Test)?;
    flag.set(is_over.into());
    if state.is_idle() {
        deliver_empty(status);
    }
    if is_over { state.report().deliver(status) } else { Ok(()) }
}

pub fn start(place: Out<Request>) -> Result<()> {
    const PROBLEM: &str = "only a persistent request that is inactive can be started";
    ensure!(place.get().0 != SENT.0 && Plain::of(place.get()).is_none(), MPI_ERR_REQUEST, "{PROBLEM}");
    let request = place.get().get()?;
    let started = match &request.kind {
        Kind::Persistent(start) if !request.is_active() => start(&request.comm),
        _ => Err(Error::new(MPI_ERR_REQUEST, PROBLEM)),
    };
    *request.activity.lock() = Some(started.map_err(|error| error.on(&request.comm))?);
    Ok(())
}

/// One that cannot start, such as for a dead rank, does not keep the others from it.
pub fn startall(count: c_int, requests: Array<Handle<Request>>) -> Result<()> {
    requests.cells(count.count()?)?.iter().map(start).fold(Ok(()), Result::and)
}

pub fn cancel(place: Out<Request>) -> Result<()> {
    let request = match State::of(place.get())? {
        State::Active(request) => request,
        State::Sent => return Ok(()),
        State::Plain(plain) => return lifetime::session().map(|session| plain.request.cancel(session)),
        State::Idle => fail!(MPI_ERR_REQUEST, "the request is null or inactive"),
    };
    if let Kind::Generalized(generalized) = &request.kind {
        return generalized.cancel();
    }
    let parts = request.activity.lock().as_ref().map_or(Ok(Vec::new()), |activity| activity.to_cancel());
    let session = lifetime::session()?;
    parts.map_err(|error| error.on(&request.comm))?.into_iter().for_each(|part| part.cancel(session));
    Ok(())
}

pub fn request_free(place: Out<Request>) -> Result<()> {
    if place.get().0 == SENT.0 {
        place.set(Handle::NULL);
        return Ok(());
    } else if let Some(plain) = Plain::of(place.get()) {
        return plain.free(place);
    }
    let request = place.get().get()?;
    let activity = request.activity.lock().take();
    if let Some(activity) = activity {
        activity.let_stray(&request.comm);
    }
    super::free(&request, place)
}
