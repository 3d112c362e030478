//! The collectives that only move data. Arguments that count only at the root are not looked at elsewhere.

use stratos::raw::{Blocks, Buffer, Collective};

use super::blocks::{even, mixed, varied};
use super::{Form, check_root, unless_in_place};
use crate::comm::Comm;
use crate::datatype::{Datatype, describe};
use crate::prelude::*;

type Type = Handle<Datatype>;

fn even_at_root(is_root: bool, buf: Memory, count: impl Integer, datatype: Type) -> Result<Blocks> {
    if is_root { even(buf, count, datatype) } else { Ok(Blocks::even(Buffer::default(), 0)) }
}

/// The standard wants the counts to agree, but programs often give the size of their buffer as what they receive.
fn varied_at_root(
    comm: &Comm,
    is_root: bool,
    buf: Memory,
    counts: Array<impl Integer>,
    distances: Array<impl Integer>,
    datatype: Type,
) -> Result<Blocks> {
    Ok(Blocks::listed(if is_root { varied(comm.size(), buf, counts, distances, datatype)? } else { Vec::new() })
        .loose())
}

pub fn barrier(comm: Handle<Comm>, form: Form) -> Result<()> {
    form.of(comm, |_, peers| Ok(Collective::barrier(peers)?))
}

pub fn bcast(
    buf: Memory,
    count: impl Integer,
    datatype: Type,
    root: c_int,
    comm: Handle<Comm>,
    form: Form,
) -> Result<()> {
    form.of(comm, |comm, peers| {
        Ok(Collective::broadcast(peers, comm.index(root, MPI_ERR_ROOT)?, describe(buf, count.count()?, datatype)?)?)
    })
}

pub fn gather<C: Integer>(
    own: Memory,
    own_count: C,
    own_type: Type,
    all: Memory,
    count: C,
    all_type: Type,
    root: c_int,
    comm: Handle<Comm>,
    form: Form,
) -> Result<()> {
    form.of(comm, |comm, peers| {
        let (root, is_root) = check_root(comm, root, own)?;
        let all = even_at_root(is_root, all, count, all_type)?;
        Ok(Collective::gather(peers, root, unless_in_place(own, own_count, own_type)?, all)?)
    })
}

pub fn gatherv<C: Integer>(
    own: Memory,
    own_count: C,
    own_type: Type,
    all: Memory,
    counts: Array<C>,
    distances: Array<impl Integer>,
    all_type: Type,
    root: c_int,
    comm: Handle<Comm>,
    form: Form,
) -> Result<()> {
    form.of(comm, |comm, peers| {
        let (root, is_root) = check_root(comm, root, own)?;
        let all = varied_at_root(comm, is_root, all, counts, distances, all_type)?;
        Ok(Collective::gather(peers, root, unless_in_place(own, own_count, own_type)?, all)?)
    })
}

pub fn scatter<C: Integer>(
    all: Memory,
    count: C,
    all_type: Type,
    own: Memory,
    own_count: C,
    own_type: Type,
    root: c_int,
    comm: Handle<Comm>,
    form: Form,
) -> Result<()> {
    form.of(comm, |comm, peers| {
        let (root, is_root) = check_root(comm, root, own)?;
        let all = even_at_root(is_root, all, count, all_type)?;
        Ok(Collective::scatter(peers, root, all, unless_in_place(own, own_count, own_type)?)?)
    })
}

pub fn scatterv<C: Integer>(
    all: Memory,
    counts: Array<C>,
    distances: Array<impl Integer>,
    all_type: Type,
    own: Memory,
    own_count: C,
    own_type: Type,
    root: c_int,
    comm: Handle<Comm>,
    form: Form,
) -> Result<()> {
    form.of(comm, |comm, peers| {
        let (root, is_root) = check_root(comm, root, own)?;
        let all = varied_at_root(comm, is_root, all, counts, distances, all_type)?;
        Ok(Collective::scatter(peers, root, all, unless_in_place(own, own_count, own_type)?)?)
    })
}

pub fn allgather<C: Integer>(
    own: Memory,
    own_count: C,
    own_type: Type,
    all: Memory,
    count: C,
    all_type: Type,
    comm: Handle<Comm>,
    form: Form,
) -> Result<()> {
    form.of(comm, |_, peers| {
        Ok(Collective::allgather(peers, unless_in_place(own, own_count, own_type)?, even(all, count, all_type)?)?)
    })
}

pub fn allgatherv<C: Integer>(
    own: Memory,
    own_count: C,
    own_type: Type,
    all: Memory,
    counts: Array<C>,
    distances: Array<impl Integer>,
    all_type: Type,
    comm: Handle<Comm>,
    form: Form,
) -> Result<()> {
    form.of(comm, |comm, peers| {
        let all = Blocks::listed(varied(comm.size(), all, counts, distances, all_type)?);
        Ok(Collective::allgather(peers, unless_in_place(own, own_count, own_type)?, all)?)
    })
}

pub fn alltoall<C: Integer>(
    from: Memory,
    from_count: C,
    from_type: Type,
    to: Memory,
    to_count: C,
    to_type: Type,
    comm: Handle<Comm>,
    form: Form,
) -> Result<()> {
    form.of(comm, |_, peers| {
        let from = (!from.is_in_place()).then(|| even(from, from_count, from_type)).transpose()?;
        Ok(Collective::alltoall(peers, from, even(to, to_count, to_type)?)?)
    })
}

pub fn alltoallv<C: Integer, D: Integer>(
    from: Memory,
    from_counts: Array<C>,
    from_distances: Array<D>,
    from_type: Type,
    to: Memory,
    to_counts: Array<C>,
    to_distances: Array<D>,
    to_type: Type,
    comm: Handle<Comm>,
    form: Form,
) -> Result<()> {
    form.of(comm, |comm, peers| {
        let from = (!from.is_in_place()).then(|| varied(comm.size(), from, from_counts, from_distances, from_type));
        let to = varied(comm.size(), to, to_counts, to_distances, to_type)?;
        Ok(Collective::alltoall(peers, from.transpose()?.map(Blocks::listed), Blocks::listed(to))?)
    })
}

pub fn alltoallw<C: Integer, D: Integer>(
    from: Memory,
    from_counts: Array<C>,
    from_distances: Array<D>,
    from_types: Array<Type>,
    to: Memory,
    to_counts: Array<C>,
    to_distances: Array<D>,
    to_types: Array<Type>,
    comm: Handle<Comm>,
    form: Form,
) -> Result<()> {
    form.of(comm, |comm, peers| {
        let from = (!from.is_in_place()).then(|| mixed(comm.size(), from, from_counts, from_distances, from_types));
        let to = mixed(comm.size(), to, to_counts, to_distances, to_types)?;
        Ok(Collective::alltoall(peers, from.transpose()?.map(Blocks::listed), Blocks::listed(to))?)
    })
}
