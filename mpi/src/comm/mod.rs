//! Communicators.

pub mod create;
mod hints;
pub mod label;
pub mod split;

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use stratos::{Flow, Peer, Qos, Session, raw};

use self::hints::Hints;
use self::label::Lease;
use crate::attribute::{self, Noted, Notes};
use crate::boundary::number::index_below;
use crate::errors::handler::Errhandler;
use crate::group::Group;
use crate::info::Info;
use crate::p2p::buffered::Pool;
use crate::prelude::*;
use crate::topology::Topology;

pub struct Comm {
    /// `MPI_Comm_idup` gives out its handle before the ranks have agreed on this.
    binding: OnceLock<Binding>,
    pub group: Ref<Group>,
    pub topology: Option<Arc<Topology>>,
    /// `None` until the program sets one, which is as `MPI_ERRORS_ARE_FATAL`.
    pub errhandler: Mutex<Option<Ref<Errhandler>>>,
    pub buffer: Pool,
    hints: Mutex<Hints>,
    /// Counts, from 1, those that this process has made and belongs to. A predefined one has none.
    order: OnceLock<u64>,
    /// How many of its [`Stray`]s are under way.
    strays: AtomicUsize,
    notes: Notes,
}

/// A communicator's flow, and its ranks as peers.
struct Binding {
    peers: stratos::Group,
    /// Rank 0 has the flow's label on loan.
    lease: Option<Lease>,
}

/// An operation whose request the program has freed. Its communicator's label must not be used again before it ends.
pub struct Stray(Ref<Comm>);

impl Stray {
    pub fn new(comm: &Ref<Comm>) -> Stray {
        comm.strays.fetch_add(1, Relaxed);
        Stray(comm.clone())
    }
}

impl Drop for Stray {
    fn drop(&mut self) {
        // Pairs with the load in `comm_disconnect`.
        self.0.strays.fetch_sub(1, Release);
    }
}

object!(Comm, "communicator", MPI_COMM_NULL, MPI_ERR_COMM);

pub fn predefine(session: &Session) -> Result<()> {
    let (all, own) = (session.flow(label::WORLD, Qos::fifo())?, session.flow(label::SELF, Qos::fifo())?);
    let rank = session.rank();
    for (handle, name, peers, ranks) in [
        (MPI_COMM_WORLD, "MPI_COMM_WORLD", stratos::Group::all(&all)?, 0..session.size()),
        (MPI_COMM_SELF, "MPI_COMM_SELF", stratos::Group::of_ranks(&own, [rank])?, rank..rank + 1),
    ] {
        raw::set_communicator(peers.flow(), None, name);
        let binding = Binding { peers, lease: None }.into();
        Entry::predefine(handle, Comm { binding, notes: Notes::named(name), ..Comm::new(Group::of(ranks), None) });
    }
    Ok(())
}

impl Comm {
    fn new(group: Ref<Group>, errhandler: Option<Ref<Errhandler>>) -> Comm {
        Comm {
            binding: OnceLock::new(),
            group,
            topology: None,
            errhandler: Mutex::new(errhandler),
            buffer: Pool::new(),
            hints: Mutex::default(),
            order: OnceLock::new(),
            strays: AtomicUsize::new(0),
            notes: Notes::default(),
        }
    }

    /// A communicator that is being made from this one.
    fn child(&self, group: Ref<Group>, topology: Option<Arc<Topology>>) -> Ref<Comm> {
        Entry::new(Comm { topology, ..Comm::new(group, self.errhandler.lock().clone()) })
    }

    /// Gives it the next place in the order of creation, unless it has one.
    fn take_order(&self) {
        static MADE: AtomicU64 = AtomicU64::new(0);
        self.order.get_or_init(|| MADE.fetch_add(1, Relaxed) + 1);
    }

    #[inline(always)]
    pub fn peers(&self) -> Result<&stratos::Group> {
        match self.binding.get() {
            Some(binding) => Ok(&binding.peers),
            None => Err(Error::new(MPI_ERR_COMM, "the request that makes the communicator has not been completed")),
        }
    }

    #[inline(always)]
    pub fn flow(&self) -> Result<&Flow> {
        Ok(self.peers()?.flow())
    }

    pub fn size(&self) -> usize {
        self.group.ranks.len()
    }

    pub fn rank(&self) -> Result<usize> {
        Ok(self.peers()?.index())
    }

    /// Checks a rank. One that is wrong is an error of this class.
    #[inline(always)]
    pub fn index(&self, rank: c_int, class: c_int) -> Result<usize> {
        #[cold]
        fn refuse(rank: c_int, size: usize, class: c_int) -> Error {
            Error::new(class, format!("there is no rank {rank} in a communicator of {size}"))
        }
        let size = self.peers()?.size();
        index_below(rank, size).ok_or_else(|| refuse(rank, size, class))
    }

    #[inline(always)]
    pub fn peer(&self, rank: c_int) -> Result<Peer> {
        Ok(self.peers()?.peer(self.index(rank, MPI_ERR_RANK)?)?)
    }

    /// The common case of a message: the flow, and the peer of a rank that has been named before.
    #[inline(always)]
    pub fn route(&self, rank: c_int) -> Option<(&Flow, &Peer)> {
        let peers = &self.binding.get()?.peers;
        Some((peers.flow(), raw::known_peer(peers, rank as u32 as usize)?))
    }

    pub fn rank_of(&self, peer: Peer) -> c_int {
        c_int::or_undefined(self.peers().ok().and_then(|peers| peers.index_of(peer)))
    }

    /// Takes in the hints of an info object: all of them, or none if one is wrong.
    fn set_hints(&self, info: Handle<Info>) -> Result<()> {
        let Some(info) = info.get_optional()? else { return Ok(()) };
        let mut hints = self.hints.lock();
        let new = hints.with(&info)?;
        self.binding.get().map_or(Ok(()), |binding| binding.peers.flow().set_qos(new.qos.clone()))?;
        *hints = new;
        Ok(())
    }
}

impl Noted for Comm {
    fn notes(&self) -> &Notes {
        &self.notes
    }

    fn publish_name(&self) {
        if let Ok(flow) = self.flow() {
            raw::set_communicator(flow, self.order.get().copied(), &self.notes.name());
        }
    }
}

impl Drop for Binding {
    fn drop(&mut self) {
        label::retire(&self.peers, self.lease.take());
    }
}

pub fn comm_rank(comm: Handle<Comm>, rank: &Cell<c_int>) -> Result<()> {
    rank.set(c_int::fit(comm.get()?.rank()?)?);
    Ok(())
}

pub fn comm_size(comm: Handle<Comm>, size: &Cell<c_int>) -> Result<()> {
    size.set(c_int::fit(comm.get()?.size())?);
    Ok(())
}

pub fn comm_group(comm: Handle<Comm>, group: Out<Group>) -> Result<()> {
    group.set(comm.get()?.group.clone().give());
    Ok(())
}

pub fn comm_compare(first: Handle<Comm>, second: Handle<Comm>, result: &Cell<c_int>) -> Result<()> {
    let groups = first.get()?.group.compare(&second.get()?.group);
    result.set(if groups == MPI_IDENT && first.0 != second.0 { MPI_CONGRUENT } else { groups });
    Ok(())
}

/// There are no intercommunicators.
pub fn comm_test_inter(comm: Handle<Comm>, flag: &Cell<c_int>) -> Result<()> {
    comm.get().map(|_| flag.set(0))
}

/// No process is spawned.
pub fn comm_get_parent(parent: Out<Comm>) -> Result<()> {
    parent.set(Handle::NULL);
    Ok(())
}

pub fn comm_set_info(comm: Handle<Comm>, info: Handle<Info>) -> Result<()> {
    comm.get()?.set_hints(info)
}

pub fn comm_get_info(comm: Handle<Comm>, info: Out<Info>) -> Result<()> {
    create(info, comm.get()?.hints.lock().to_info())
}

/// Unlike a free, it waits: for the operations whose requests have been freed, and then for the other ranks.
pub fn comm_disconnect(place: Out<Comm>) -> Result<()> {
    /// They have no request to wait on, and it is rare that any is left.
    const LOOK_EVERY: Duration = Duration::from_micros(100);
    let (comm, session) = (place.get().get()?, crate::lifetime::session()?);
    comm_free(place)?;
    while comm.strays.load(Acquire) > 0 {
        if !session.progress() {
            std::thread::sleep(LOOK_EVERY);
        }
    }
    comm.buffer.flush().and_then(|()| Ok(comm.peers()?.barrier().run()?)).map_err(|error| error.on(&comm))
}

pub fn comm_free(place: Out<Comm>) -> Result<()> {
    let comm = place.get().get()?;
    let free = || {
        ensure!(!comm.is_predefined(), MPI_ERR_COMM, "a predefined communicator cannot be freed");
        attribute::delete_all(&comm)?;
        Handle::free(place)
    };
    free().map_err(|error| error.on(&comm))
}
