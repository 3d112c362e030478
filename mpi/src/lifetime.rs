//! Start and end.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use stratos::{Flow, Qos, Session};

use crate::comm::{Comm, label};
use crate::errors::handler;
use crate::prelude::*;
use crate::{attribute, comm, datatype, group, info, op, p2p};

struct World {
    session: Session,
    /// For the library's own messages.
    flow: Flow,
    thread_level: c_int,
    main_thread: libc::pthread_t,
}

static WORLD: OnceLock<World> = OnceLock::new();
static STARTED: AtomicBool = AtomicBool::new(false);
static FINALIZED: AtomicBool = AtomicBool::new(false);

#[inline]
fn world() -> Result<&'static World> {
    WORLD.get().ok_or_else(|| Error::new(MPI_ERR_OTHER, "MPI_Init has not been called"))
}

#[inline]
pub fn session() -> Result<&'static Session> {
    Ok(&world()?.session)
}

pub fn own_flow() -> Result<&'static Flow> {
    Ok(&world()?.flow)
}

fn this_thread() -> libc::pthread_t {
    // SAFETY: it has no conditions.
    unsafe { libc::pthread_self() }
}

pub fn init(argc: Option<&Cell<c_int>>, argv: Memory) -> Result<()> {
    init_thread(argc, argv, MPI_THREAD_SINGLE, &Cell::new(0))
}

/// Any thread may make any call, whatever the level. The program is told the one that it asked for.
pub fn init_thread(_: Option<&Cell<c_int>>, _: Memory, required: c_int, provided: &Cell<c_int>) -> Result<()> {
    ensure!(!STARTED.swap(true, SeqCst), MPI_ERR_OTHER, "MPI can be initialized only once");
    let levels = [MPI_THREAD_SINGLE, MPI_THREAD_FUNNELED, MPI_THREAD_SERIALIZED];
    let thread_level = levels.into_iter().find(|&level| level >= required).unwrap_or(MPI_THREAD_MULTIPLE);
    let session = Session::from_env().map_err(|error| Error::new(MPI_ERR_OTHER, error.to_string()))?;
    let flow = session.flow(label::LIBRARY, Qos::fifo())?;

    handler::predefine();
    datatype::predefined::predefine()?;
    op::predefine();
    group::predefine();
    info::predefine(&session);
    comm::predefine(&session)?;
    WORLD.get_or_init(|| World { session, flow, thread_level, main_thread: this_thread() });
    provided.set(thread_level);
    Ok(())
}

pub fn finalize() -> Result<()> {
    ensure!(!FINALIZED.load(SeqCst), MPI_ERR_OTHER, "MPI_Finalize has been called already");
    let (own, all) = (Handle::<Comm>::new(MPI_COMM_SELF).get()?, Handle::<Comm>::new(MPI_COMM_WORLD).get()?);
    let deleted = attribute::delete_all(&own).and_then(|()| attribute::delete_all(&all));
    // The rest have to end well though a rank has died, and what was for that rank is of no use to anybody.
    let _ = [&p2p::buffered::PROCESS, &own.buffer, &all.buffer].map(|pool| pool.flush());
    // A rank that left now would fail the receives and probes with which others still name it.
    let _ = all.peers()?.barrier().run();
    let closed = session()?.close();
    FINALIZED.store(true, SeqCst);
    deleted.and(closed.map_err(Into::into))
}

pub fn initialized(flag: &Cell<c_int>) -> Result<()> {
    flag.set(WORLD.get().is_some().into());
    Ok(())
}

pub fn finalized(flag: &Cell<c_int>) -> Result<()> {
    flag.set(FINALIZED.load(SeqCst).into());
    Ok(())
}

pub fn query_thread(provided: &Cell<c_int>) -> Result<()> {
    provided.set(world()?.thread_level);
    Ok(())
}

pub fn is_thread_main(flag: &Cell<c_int>) -> Result<()> {
    flag.set((world()?.main_thread == this_thread()).into());
    Ok(())
}

/// It ends the whole job, whatever the communicator.
pub fn abort(_: Handle<Comm>, code: c_int) -> Result<()> {
    handler::report(&format!("MPI_Abort was called with the code {code}"));
    end_job(code)
}

pub fn end_job(code: c_int) -> ! {
    match session() {
        Ok(session) => session.abort(code),
        Err(_) => std::process::exit(code),
    }
}
