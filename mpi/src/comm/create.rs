//! Making a communicator whose members all know its group.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::Arc;

use stratos::Op;
use stratos::raw::{self, Buffer};

use super::label::{self, Lease};
use super::{Binding, Comm};
use crate::attribute::Noted;
use crate::errors::handler::Errhandler;
use crate::group::Group;
use crate::info::Info;
use crate::prelude::*;
use crate::request::{self, Activity, Request};
use crate::topology::Topology;
use crate::{attribute, lifetime};

/// The same number for the same value, in every rank.
pub(super) fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

impl Comm {
    /// Opens the flow that the ranks have agreed on. `like` has the same members, which then need not be looked up again.
    pub(super) fn bind(&self, label: u32, lease: Option<Lease>, like: Option<&stratos::Group>) -> Result<()> {
        let flow = lifetime::session()?.flow(label::check(label)?, self.hints.lock().qos.clone())?;
        let peers =
            like.map_or_else(|| stratos::Group::of_ranks(&flow, self.group.ranks.clone()), |like| like.on(&flow))?;
        self.binding.get_or_init(|| Binding { peers, lease });
        self.take_order();
        self.publish_name();
        Ok(())
    }

    /// Makes a communicator of some ranks of this one. Only those take part, and the others get `None`.
    pub fn make(&self, group: Ref<Group>, topology: Option<Arc<Topology>>) -> Result<Option<Ref<Comm>>> {
        let peers = match group.own_index()? {
            None => return Ok(None),
            Some(_) if Ref::ptr_eq(&group, &self.group) => self.peers()?.clone(),
            Some(_) => stratos::Group::of_ranks(self.flow()?, group.ranks.clone())?,
        };
        // A broadcast would let rank 0 run ahead until it had no label left, and would hide a dead rank from some.
        let lease = lease_for(&peers);
        let mut label = label::proposal(&lease);
        peers.allreduce_in_place(&mut label, Op::max()).run()?;
        let comm = self.child(group, topology);
        comm.bind(label, lease, Some(&peers))?;
        Ok(Some(comm))
    }
}

fn lease_for(peers: &stratos::Group) -> Option<Lease> {
    (peers.index() == 0).then(Lease::take).flatten()
}

/// Gives the program a new communicator, if it has one. The hints come last, so that a rank whose own are wrong has
/// played its part by then.
pub fn give(comm: Option<Ref<Comm>>, info: Handle<Info>, new: Out<Comm>) -> Result<()> {
    new.set(Handle::NULL);
    if let Some(comm) = comm {
        comm.set_hints(info)?;
        new.set(comm.give());
    }
    Ok(())
}

pub fn comm_dup(old: Handle<Comm>, new: Out<Comm>) -> Result<()> {
    comm_dup_with_info(old, Handle::NULL, new)
}

pub fn comm_dup_with_info(old: Handle<Comm>, info: Handle<Info>, new: Out<Comm>) -> Result<()> {
    new.set(Handle::NULL);
    let old = old.get()?;
    let comm = old.make(old.group.clone(), old.topology.clone())?.expect("a rank is in its own communicator");
    comm.set_hints(info)?;
    attribute::copy_all(&old, &comm)?;
    new.set(comm.give());
    Ok(())
}

pub fn comm_idup(old: Handle<Comm>, new: Out<Comm>, request: Out<Request>) -> Result<()> {
    comm_idup_with_info(old, Handle::NULL, new, request)
}

pub fn comm_idup_with_info(old: Handle<Comm>, info: Handle<Info>, new: Out<Comm>, request: Out<Request>) -> Result<()> {
    new.set(Handle::NULL);
    let old = old.get()?;
    let (comm, lease) = (old.child(old.group.clone(), old.topology.clone()), lease_for(old.peers()?));
    // The ranks may complete their requests in different orders.
    comm.take_order();
    let mut label = vec![label::proposal(&lease)];
    let buffer = Buffer::new(label.as_mut_ptr().cast(), size_of::<u32>());
    let agreeing = raw::Collective::allreduce(old.peers()?, None, buffer, Op::<u32>::max().into())?;
    // SAFETY: the activity keeps the label until the collective is over.
    let activity = Activity::of(unsafe { agreeing.aside().start() }?).finishing({
        let (comm, old) = (comm.clone(), old.clone());
        move || comm.bind(label[0], lease, Some(old.peers()?))
    });
    comm.set_hints(info)?;
    attribute::copy_all(&old, &comm)?;
    new.set(comm.give());
    request::give(request, old, activity)
}

fn subgroup(old: &Comm, group: Handle<Group>) -> Result<Ref<Group>> {
    let group = group.get()?;
    ensure!(group.is_part_of(&old.group), MPI_ERR_GROUP, "the group has ranks that the communicator lacks");
    Ok(group)
}

pub fn comm_create(old: Handle<Comm>, group: Handle<Group>, new: Out<Comm>) -> Result<()> {
    let old = old.get()?;
    give(old.make(subgroup(&old, group)?, None)?, Handle::NULL, new)
}

pub fn comm_create_group(old: Handle<Comm>, group: Handle<Group>, tag: c_int, new: Out<Comm>) -> Result<()> {
    let old = old.get()?;
    let tag = digest((old.flow()?.label(), crate::p2p::check_tag(tag)?));
    give(bind_apart(old.child(subgroup(&old, group)?, None), tag)?, Handle::NULL, new)
}

pub fn comm_create_from_group(
    group: Handle<Group>,
    tag: &CStr,
    info: Handle<Info>,
    handler: Handle<Errhandler>,
    new: Out<Comm>,
) -> Result<()> {
    let comm = Entry::new(Comm::new(group.get()?, handler.get_optional()?));
    give(bind_apart(comm, digest(tag))?, info, new)
}

/// Agrees on a label with no collective, whose order threads that use different tags would not keep.
///
/// The label goes down a binomial tree on the library's own flow. A rank that hears of none still tells its children.
fn bind_apart(comm: Ref<Comm>, tag: u64) -> Result<Option<Ref<Comm>>> {
    let Some(index) = comm.group.own_index()? else { return Ok(None) };
    let (session, flow, ranks) = (lifetime::session()?, lifetime::own_flow()?, &comm.group.ranks);
    let lease = (index == 0).then(Lease::take).flatten();
    // With the label goes whether a rank on its way has gone.
    let (mut news, mut result) = ([label::proposal(&lease), 0], Ok(()));
    if index > 0 {
        result = flow.recv(session.peer(ranks[index - (1 << index.ilog2())])?, tag, &mut news).map(drop);
        news[1] |= u32::from(result.is_err());
    }
    let distances = (0..).map(|round| 1 << round).skip_while(|&distance| distance <= index);
    for &child in distances.map_while(|distance| ranks.get(index + distance)) {
        result = result.and(flow.synchronous().send(session.peer(child)?, tag, &news));
    }
    result?;
    ensure!(news[1] == 0, MPI_ERR_PROC_ABORTED, "a rank of the group has gone");
    comm.bind(news[0], lease, None)?;
    Ok(Some(comm))
}
