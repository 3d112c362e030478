//! Graphs of which each rank knows only its own edges.

use std::sync::Arc;

use super::{Topology, how_many};
use crate::comm::{Comm, create};
use crate::info::Info;
use crate::prelude::*;

pub struct Edges {
    /// Those that come in, and those that go out.
    pub(super) sides: [Side; 2],
    is_weighted: bool,
}

/// The ranks at the far ends of some edges.
#[derive(Default)]
pub(super) struct Side {
    pub ranks: Vec<c_int>,
    weights: Vec<c_int>,
}

impl Side {
    fn read(comm: &Comm, degree: usize, ranks: Array<c_int>, weights: Array<c_int>) -> Result<Side> {
        let ranks = ranks.read(degree)?;
        ranks.iter().try_for_each(|&rank| comm.index(rank, MPI_ERR_RANK).map(drop))?;
        let weights = if weights.address() == MPI_UNWEIGHTED { vec![1; degree] } else { weights.read(degree)? };
        ensure!(weights.iter().all(|&weight| weight >= 0), MPI_ERR_ARG, "a weight cannot be negative");
        Ok(Side { ranks, weights })
    }
}

fn make(old: &Comm, edges: Edges, info: Handle<Info>, new: Out<Comm>) -> Result<()> {
    create::give(old.make(old.group.clone(), Some(Arc::new(Topology::Distributed(edges))))?, info, new)
}

pub fn dist_graph_create_adjacent(
    old: Handle<Comm>,
    indegree: c_int,
    sources: Array<c_int>,
    source_weights: Array<c_int>,
    outdegree: c_int,
    destinations: Array<c_int>,
    destination_weights: Array<c_int>,
    info: Handle<Info>,
    _reorder: c_int,
    new: Out<Comm>,
) -> Result<()> {
    let old = old.get()?;
    let side = |degree, ranks, weights| Side::read(&old, how_many(degree, "edges", MPI_ERR_ARG)?, ranks, weights);
    let sides = [side(indegree, sources, source_weights)?, side(outdegree, destinations, destination_weights)?];
    let is_weighted = [source_weights, destination_weights].iter().all(|weights| weights.address() != MPI_UNWEIGHTED);
    make(&old, Edges { sides, is_weighted }, info, new)
}

/// Any rank may name any edge, so each is sent to the ranks at its two ends.
pub fn dist_graph_create(
    old: Handle<Comm>,
    n: c_int,
    sources: Array<c_int>,
    degrees: Array<c_int>,
    destinations: Array<c_int>,
    weights: Array<c_int>,
    info: Handle<Info>,
    _reorder: c_int,
    new: Out<Comm>,
) -> Result<()> {
    let (old, n, mut starts) = (old.get()?, how_many(n, "sources", MPI_ERR_ARG)?, Vec::new());
    for (source, degree) in sources.read(n)?.into_iter().zip(degrees.read(n)?) {
        starts.extend(std::iter::repeat_n(old.index(source, MPI_ERR_RANK)?, how_many(degree, "edges", MPI_ERR_ARG)?));
    }
    let ends = Side::read(&old, starts.len(), destinations, weights)?;
    // For each rank, its edges as a side, a far end and a weight.
    let mut outgoing = vec![Vec::new(); old.size()];
    for ((start, end), weight) in starts.into_iter().zip(ends.ranks).zip(ends.weights) {
        outgoing[end as usize].push([0, start as c_int, weight]);
        outgoing[start].push([1, end, weight]);
    }
    let (counts, mut incoming_counts) = (outgoing.iter().map(Vec::len).collect::<Vec<_>>(), vec![0; old.size()]);
    old.peers()?.alltoall(&counts, &mut incoming_counts).run()?;
    let mut incoming = vec![[0; 3]; incoming_counts.iter().sum()];
    old.peers()?.alltoall_uneven(outgoing.concat(), &counts, &mut incoming, &incoming_counts).run()?;

    let mut sides = <[Side; 2]>::default();
    for [side, rank, weight] in incoming {
        sides[usize::from(side != 0)].ranks.push(rank);
        sides[usize::from(side != 0)].weights.push(weight);
    }
    make(&old, Edges { sides, is_weighted: weights.address() != MPI_UNWEIGHTED }, info, new)
}

fn edges_of(comm: &Comm) -> Result<&Edges> {
    let Topology::Distributed(edges) = super::of(comm)? else {
        fail!(MPI_ERR_TOPOLOGY, "the topology is not a distributed graph")
    };
    Ok(edges)
}

pub fn dist_graph_neighbors_count(
    comm: Handle<Comm>,
    indegree: &Cell<c_int>,
    outdegree: &Cell<c_int>,
    is_weighted: &Cell<c_int>,
) -> Result<()> {
    let comm = comm.get()?;
    let edges = edges_of(&comm)?;
    indegree.set(c_int::fit(edges.sides[0].ranks.len())?);
    outdegree.set(c_int::fit(edges.sides[1].ranks.len())?);
    is_weighted.set(edges.is_weighted.into());
    Ok(())
}

pub fn dist_graph_neighbors(
    comm: Handle<Comm>,
    most_in: c_int,
    sources: Array<c_int>,
    source_weights: Array<c_int>,
    most_out: c_int,
    destinations: Array<c_int>,
    destination_weights: Array<c_int>,
) -> Result<()> {
    let comm = comm.get()?;
    let edges = edges_of(&comm)?;
    let places = [(most_in, sources, source_weights), (most_out, destinations, destination_weights)];
    for (side, (room, ranks, weights)) in edges.sides.iter().zip(places) {
        ranks.write(room, side.ranks.iter().copied())?;
        if edges.is_weighted && weights.address() != MPI_UNWEIGHTED {
            weights.write(room, side.weights.iter().copied())?;
        }
    }
    Ok(())
}
