//! Collectives. Each function here describes its buffers to the library's collective, and serves all three forms.

mod blocks;
pub mod moving;
pub mod neighbors;
pub mod reducing;

use stratos::raw::{Buffer, Collective};

use crate::comm::Comm;
use crate::datatype::{self, Datatype};
use crate::info::Info;
use crate::prelude::*;
use crate::request::{self, Activity, Request};

#[derive(Clone, Copy)]
pub enum Form<'a> {
    Blocking,
    Started(Out<'a, Request>),
    Persistent(Handle<Info>, Out<'a, Request>),
}

impl Form<'_> {
    /// Has `plan` make a collective among a communicator's ranks, and carries it out in this form.
    #[inline(always)]
    fn of(
        self,
        comm: Handle<Comm>,
        plan: impl for<'g> FnOnce(&Comm, &'g stratos::Group) -> Result<Collective<'g>>,
    ) -> Result<()> {
        if let Form::Started(request) | Form::Persistent(_, request) = self {
            request.set(Handle::NULL);
        }
        let comm = comm.get()?;
        self.carry_out(&comm, plan(&comm, comm.peers()?)?)
    }

    /// MPI asks of the program what the library asks of this layer: that the buffers stay valid, and are left alone,
    /// until the collective is complete.
    fn carry_out(self, comm: &Ref<Comm>, collective: Collective<'_>) -> Result<()> {
        match self {
            // SAFETY: see above.
            Form::Blocking => Ok(unsafe { collective.run() }?),
            // The standard orders these against the blocking ones. Other libraries do not, and some programs forget to.
            Form::Started(request) => {
                // SAFETY: see above.
                request::give(request, comm.clone(), Activity::of(unsafe { collective.aside().start() }?))
            }
            Form::Persistent(info, request) => {
                let persistent = collective.aside().persist();
                info.get_optional()?;
                request::give_persistent(request, comm.clone(), move |_| {
                    // SAFETY: see above, and only a request that is inactive is started.
                    Ok(Activity::of(unsafe { persistent.start() }?))
                })
            }
        }
    }
}

/// A buffer that may be `MPI_IN_PLACE`, which is `None`. Its count and its type then mean nothing.
#[inline(always)]
fn unless_in_place(buf: Memory, count: impl Integer, datatype: Handle<Datatype>) -> Result<Option<Buffer>> {
    if buf.is_in_place() { Ok(None) } else { datatype::describe(buf, count.count()?, datatype).map(Some) }
}

/// Checks a collective's root, and that nobody else has `own` in place. Gives it, and whether it is this rank.
fn check_root(comm: &Comm, root: c_int, own: Memory) -> Result<(usize, bool)> {
    let root = comm.index(root, MPI_ERR_ROOT)?;
    ensure!(root == comm.rank()? || !own.is_in_place(), MPI_ERR_BUFFER, "only the root may give MPI_IN_PLACE");
    Ok((root, root == comm.rank()?))
}
