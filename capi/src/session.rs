//! One endpoint.

use std::collections::HashSet;
use std::ffi::{CString, c_char, c_int};
use std::mem::MaybeUninit;
use std::ptr;

use parking_lot::Mutex;
use stratos::Session;

use crate::builder::{settings, stratos_builder};
use crate::cast::{array_mut, borrow, create, given, index, limit, number, out, reclaim, text};
use crate::key::stratos_key;
use crate::peer::stratos_peer;
use crate::request::Owner;
use crate::result::{Failure, Result, free, guard, guard_or, invalid, stratos_result};

/// One endpoint, which sends to and receives from its peers on flows. A process may have several.
pub struct stratos_session {
    owner: Owner,
    address: CString,
    /// The names of drivers and rails that have been given out.
    names: Mutex<HashSet<CString>>,
}

impl stratos_session {
    fn new(session: Session) -> Result<stratos_session> {
        let address = CString::new(session.address().to_string()).map_err(invalid)?;
        Ok(stratos_session { owner: Owner::new(session), address, names: Mutex::default() })
    }

    /// Gives a C string that lasts as long as the session, or null for none.
    fn keep(&self, name: Option<impl Into<Vec<u8>>>) -> Result<*const c_char> {
        let Some(name) = name else { return Ok(ptr::null()) };
        let (name, mut names) = (CString::new(name).map_err(invalid)?, self.names.lock());
        names.insert(name.clone());
        Ok(names.get(&name).map_or(ptr::null(), |kept| kept.as_ptr()))
    }
}

#[inline]
pub(crate) fn owner_of(session: Option<&stratos_session>) -> Result<&Owner> {
    given(session, "session").map(|handle| &handle.owner)
}

fn inner(session: Option<&stratos_session>) -> Result<&Session> {
    owner_of(session).map(|owner| &owner.session)
}

/// Makes this rank's session of the job that the launcher started. With no launcher it is rank 0 of 1.
///
/// It waits for the other ranks to make theirs. `builder` may be NULL, for the default settings.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_session_from_env(
    builder: Option<&stratos_builder>,
    session: Option<&mut MaybeUninit<*mut stratos_session>>,
) -> stratos_result {
    guard(|| create(session, "session", || stratos_session::new(settings(builder).build_from_env()?)))
}

/// Makes a session that stands alone, as rank 0 of 1, whatever started the process. `builder` may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_session_new(
    builder: Option<&stratos_builder>,
    session: Option<&mut MaybeUninit<*mut stratos_session>>,
) -> stratos_result {
    guard(|| create(session, "session", || stratos_session::new(settings(builder).build()?)))
}

/// Closes a session. It must still be freed.
///
/// Receives that have no message yet fail with STRATOS_ERR_CLOSED. Sends that have been started are delivered, for
/// which it waits up to the session's time limit. Afterwards every request is over, and can still be waited for.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_session_close(session: Option<&stratos_session>) -> stratos_result {
    guard(|| Ok(inner(session)?.close()?))
}

/// Closes a session, which may be NULL, and frees it. Its flows and the like may be freed before or after.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_session_free(session: *mut stratos_session) {
    // A flow would keep it open, with buffers lent to requests that can no longer be waited for. It is only borrowed
    // for this, as the callbacks that run meanwhile may use it.
    // SAFETY: the header's rules.
    if let Some(handle) = unsafe { borrow(session) } {
        stratos_session_close(Some(handle));
    }
    // SAFETY: the header's rules.
    free(unsafe { reclaim(session) });
}

/// Ends this process with the status `code`, and has the launcher end the other ranks. C's streams are flushed, but no
/// `atexit` handler runs. It returns only if `session` is NULL.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_session_abort(session: Option<&stratos_session>, code: c_int) -> stratos_result {
    guard(|| inner(session)?.abort(code))
}

/// Gives the session's rank in its job, from 0, or -1 for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_session_rank(session: Option<&stratos_session>) -> c_int {
    guard_or(-1, || Ok(number(inner(session)?.rank())))
}

/// Gives the number of ranks in the job, or -1 for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_session_size(session: Option<&stratos_session>) -> c_int {
    guard_or(-1, || Ok(number(inner(session)?.size())))
}

/// Gives which program this rank runs, from 0, in a job that was started with several; or -1 if no launcher says.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_session_app_number(session: Option<&stratos_session>) -> c_int {
    guard_or(-1, || Ok(number(inner(session)?.app_number())))
}

/// Finds the peer of a rank, which may be the session's own. Its link opens at the first send or receive that names it.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_session_peer(
    session: Option<&stratos_session>,
    rank: c_int,
    peer: Option<&mut MaybeUninit<stratos_peer>>,
) -> stratos_result {
    guard(|| {
        let peer = out(peer, "peer", stratos_peer::NONE)?;
        *peer = inner(session)?.peer(index(rank, "rank")?)?.into();
        Ok(())
    })
}

/// Gives the address for others to connect to, or NULL for NULL. It is one word with no secret in it, and lasts until
/// the session is freed.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_session_address(session: Option<&stratos_session>) -> *const c_char {
    guard_or(ptr::null(), || Ok(given(session, "session")?.address.as_ptr()))
}

/// Copies out the key that those others must be built with.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_session_key(
    session: Option<&stratos_session>,
    key: Option<&mut MaybeUninit<stratos_key>>,
) -> stratos_result {
    guard(|| {
        given(key, "key")?.write(stratos_key { bytes: inner(session)?.key().to_bytes() });
        Ok(())
    })
}

/// Opens a link to the session at `address`, which needs no call to accept.
///
/// Gives STRATOS_PENDING if there is no answer within the limit, which may be STRATOS_FOREVER. The attempt then goes
/// on, and another call waits for it again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_session_connect(
    session: Option<&stratos_session>,
    address: *const c_char,
    nanoseconds: u64,
    peer: Option<&mut MaybeUninit<stratos_peer>>,
) -> stratos_result {
    guard(|| {
        let peer = out(peer, "peer", stratos_peer::NONE)?;
        // SAFETY: the header's rules.
        let address = unsafe { text(address, "address") }?.parse()?;
        *peer = inner(session)?.connect_timeout(&address, limit(nanoseconds))?.ok_or(Failure::Pending)?.into();
        Ok(())
    })
}

/// Lists the other sessions to which a link is open now. `count` gets their number, and `peers` as many as fit.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_session_peers(
    session: Option<&stratos_session>,
    peers: *mut MaybeUninit<stratos_peer>,
    capacity: usize,
    count: Option<&mut MaybeUninit<usize>>,
) -> stratos_result {
    guard(|| {
        let (count, linked) = (out(count, "count", 0)?, inner(session)?.peers());
        // SAFETY: the header's rules.
        for (place, &peer) in unsafe { array_mut(peers, capacity, "peers") }?.iter_mut().zip(&linked) {
            place.write(peer.into());
        }
        *count = linked.len();
        Ok(())
    })
}

/// Gives the name of the driver that carries the link to a peer, such as "shm", or NULL if the session has no such link
/// open. The name lasts until the session is freed.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_session_driver(session: Option<&stratos_session>, peer: stratos_peer) -> *const c_char {
    guard_or(ptr::null(), || {
        let handle = given(session, "session")?;
        handle.keep(handle.owner.session.driver(peer.get()?))
    })
}

/// Gives the name of one of the session's rails, such as "eth0", or NULL past the last. They are numbered from 0. The
/// name lasts until the session is freed.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_session_rail(session: Option<&stratos_session>, index: usize) -> *const c_char {
    guard_or(ptr::null(), || {
        let handle = given(session, "session")?;
        handle.keep(handle.owner.session.rails().into_iter().nth(index))
    })
}

/// Does what can be done without blocking, up to about one slice, and runs the callbacks that are due. `busy`, which
/// may be NULL, gets whether there was anything to do.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_session_progress(
    session: Option<&stratos_session>,
    busy: Option<&mut MaybeUninit<bool>>,
) -> stratos_result {
    guard(|| {
        let mut unwanted = false;
        let busy = busy.map_or(&mut unwanted, |busy| busy.write(false));
        *busy = inner(session)?.progress();
        Ok(())
    })
}
