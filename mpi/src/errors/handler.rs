//! Error handlers.

use std::io::Write;

use super::{Details, codes};
use crate::comm::Comm;
use crate::lifetime;
use crate::prelude::*;

pub enum Errhandler {
    Fatal,
    Return,
    Program(callbacks::Comm_errhandler_function),
}

object!(Errhandler, "error handler", MPI_ERRHANDLER_NULL, MPI_ERR_ERRHANDLER);

pub fn predefine() {
    Entry::predefine(MPI_ERRORS_ARE_FATAL, Errhandler::Fatal);
    Entry::predefine(MPI_ERRORS_ABORT, Errhandler::Fatal);
    Entry::predefine(MPI_ERRORS_RETURN, Errhandler::Return);
}

/// Whose handler a function's errors go to, by its arguments.
#[derive(Clone, Copy)]
pub enum Target {
    Comm(Handle<Comm>),
    /// It has no communicator, but is given a handler.
    Errhandler(Handle<Errhandler>),
    Default,
    /// Nobody's: the code is returned.
    Caller,
}

/// The standard raises an error that has no communicator on `MPI_COMM_SELF`. Until version 4 that was `MPI_COMM_WORLD`,
/// which is all that most programs set, so that one serves unless the other has been given a handler.
fn default_comm() -> Option<Ref<Comm>> {
    let [own, world] = [MPI_COMM_SELF, MPI_COMM_WORLD].map(|comm| Handle::<Comm>::new(comm).get().ok());
    own.filter(|own| own.errhandler.lock().is_some()).or(world)
}

/// Calls the handler, and gives the code for the function to return.
#[cold]
#[inline(never)]
pub fn raise(function: &str, target: Target, error: Error) -> c_int {
    let Details { code, is_in_status, message, comm } = *error.0;
    let message = format!("{function}: {message}");
    let returned = if is_in_status { MPI_ERR_IN_STATUS } else { code };
    [code, returned].into_iter().for_each(|code| codes::remember(code, message.clone()));
    match target {
        // That handler is known by its number even before `MPI_Init`, as `MPI_Session_init` needs.
        Target::Caller | Target::Errhandler(Handle { 0: MPI_ERRORS_RETURN, .. }) => {}
        Target::Errhandler(handler) if handler.get().is_ok() => {
            invoke(handler.get().ok(), Handle::NULL, code, &message)
        }
        Target::Comm(handle) => invoke_on(comm.or(handle.get().ok()).or_else(default_comm), code, &message),
        Target::Errhandler(_) | Target::Default => invoke_on(comm.or_else(default_comm), code, &message),
    }
    returned
}

fn invoke_on(comm: Option<Ref<Comm>>, code: c_int, message: &str) {
    let handler = comm.as_ref().and_then(|comm| comm.errhandler.lock().clone());
    invoke(handler, comm.as_ref().map_or(Handle::NULL, |comm| comm.handle()), code, message);
}

fn invoke(handler: Option<Ref<Errhandler>>, mut comm: Handle<Comm>, mut code: c_int, message: &str) {
    match handler.as_deref().map(|handler| &**handler) {
        Some(Errhandler::Return) => {}
        // SAFETY: the program has given this function, for these arguments.
        Some(Errhandler::Program(function)) => unsafe { function(&mut comm, &mut code) },
        _ => {
            let class = codes::class_of(code).filter(|&class| class != MPI_SUCCESS).unwrap_or(MPI_ERR_UNKNOWN);
            report(&format!("{message} ({})", codes::name(code)));
            lifetime::end_job(class)
        }
    }
}

/// Writes a line to stderr, in one piece.
pub fn report(message: &str) {
    let rank = lifetime::session().map_or(String::new(), |session| format!(", rank {}", session.rank()));
    // There is nowhere else to say it.
    let _ = std::io::stderr().write_all(format!("Stratos{rank}: {message}\n").as_bytes());
}

pub fn comm_create_errhandler(
    function: Option<callbacks::Comm_errhandler_function>,
    new: Out<Errhandler>,
) -> Result<()> {
    let Some(function) = function else { fail!(MPI_ERR_ARG, "the handler's function is a null pointer") };
    create(new, Errhandler::Program(function))
}

pub fn comm_set_errhandler(comm: Handle<Comm>, handler: Handle<Errhandler>) -> Result<()> {
    *comm.get()?.errhandler.lock() = Some(handler.get()?);
    Ok(())
}

pub fn comm_get_errhandler(comm: Handle<Comm>, handler: Out<Errhandler>) -> Result<()> {
    handler.set(comm.get()?.errhandler.lock().clone().map_or(Handle::new(MPI_ERRORS_ARE_FATAL), Entry::give));
    Ok(())
}

pub fn comm_call_errhandler(comm: Handle<Comm>, code: c_int) -> Result<()> {
    let message = format!("MPI_Comm_call_errhandler: {}", codes::describe(code).unwrap_or_default());
    invoke_on(Some(comm.get()?), code, &message);
    Ok(())
}

pub fn errhandler_free(handler: Out<Errhandler>) -> Result<()> {
    Handle::free(handler)
}
