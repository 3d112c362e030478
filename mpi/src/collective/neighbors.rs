//! Neighbourhood collectives.

use stratos::raw::{Buffer, Collective};

use super::Form;
use super::blocks::{even_list, mixed, varied};
use crate::comm::Comm;
use crate::datatype::{Datatype, describe};
use crate::prelude::*;
use crate::topology::{self, Topology};

type Type = Handle<Datatype>;

/// `from` and `to` give the blocks for a number of destinations, and for a number of sources.
fn exchange(
    comm: Handle<Comm>,
    form: Form,
    from: impl FnOnce(usize) -> Result<Vec<Buffer>>,
    to: impl FnOnce(usize) -> Result<Vec<Buffer>>,
) -> Result<()> {
    form.of(comm, |comm, peers| {
        let topology = topology::of(comm)?;
        let [sources, destinations] = topology.neighbors(peers.index());
        let sends: Vec<_> = from(destinations.len())?.into_iter().zip(destinations).collect();
        let mut receives: Vec<_> = to(sources.len())?.into_iter().zip(sources).collect();
        if let Topology::Cartesian(_) = topology {
            // In a ring of one or two, both neighbours are one rank. What it sends down comes here from above.
            receives.chunks_mut(2).for_each(<[_]>::reverse);
        }
        let present = |(block, neighbor): (Buffer, Option<usize>)| Some((neighbor?, block));
        Ok(Collective::exchange(
            peers,
            sends.into_iter().filter_map(present),
            receives.into_iter().filter_map(present),
        )?)
    })
}

/// The same block for each destination.
fn copies(len: usize, buf: Memory, count: impl Integer, datatype: Type) -> Result<Vec<Buffer>> {
    (0..len).map(|_| describe(buf, count.count()?, datatype)).collect()
}

pub fn neighbor_allgather<C: Integer>(
    own: Memory,
    own_count: C,
    own_type: Type,
    to: Memory,
    count: C,
    to_type: Type,
    comm: Handle<Comm>,
    form: Form,
) -> Result<()> {
    exchange(comm, form, |len| copies(len, own, own_count, own_type), |len| even_list(len, to, count, to_type))
}

pub fn neighbor_allgatherv<C: Integer>(
    own: Memory,
    own_count: C,
    own_type: Type,
    to: Memory,
    counts: Array<C>,
    distances: Array<impl Integer>,
    to_type: Type,
    comm: Handle<Comm>,
    form: Form,
) -> Result<()> {
    exchange(comm, form, |len| copies(len, own, own_count, own_type), |len| varied(len, to, counts, distances, to_type))
}

pub fn neighbor_alltoall<C: Integer>(
    from: Memory,
    from_count: C,
    from_type: Type,
    to: Memory,
    to_count: C,
    to_type: Type,
    comm: Handle<Comm>,
    form: Form,
) -> Result<()> {
    exchange(comm, form, |len| even_list(len, from, from_count, from_type), |len| even_list(len, to, to_count, to_type))
}

pub fn neighbor_alltoallv<C: Integer, D: Integer>(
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
    let from = |len| varied(len, from, from_counts, from_distances, from_type);
    exchange(comm, form, from, |len| varied(len, to, to_counts, to_distances, to_type))
}

pub fn neighbor_alltoallw<C: Integer>(
    from: Memory,
    from_counts: Array<C>,
    from_distances: Array<isize>,
    from_types: Array<Type>,
    to: Memory,
    to_counts: Array<C>,
    to_distances: Array<isize>,
    to_types: Array<Type>,
    comm: Handle<Comm>,
    form: Form,
) -> Result<()> {
    let from = |len| mixed(len, from, from_counts, from_distances, from_types);
    exchange(comm, form, from, |len| mixed(len, to, to_counts, to_distances, to_types))
}
