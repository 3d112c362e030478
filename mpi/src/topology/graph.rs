//! Graphs that every rank knows whole.

use super::{Topology, how_many};
use crate::comm::Comm;
use crate::prelude::*;

pub struct Graph {
    /// Where each node's edges end.
    ends: Vec<c_int>,
    edges: Vec<c_int>,
}

impl Graph {
    fn read(nodes: c_int, ends: Array<c_int>, edges: Array<c_int>) -> Result<Graph> {
        let ends = ends.read(how_many(nodes, "nodes", MPI_ERR_ARG)?)?;
        ensure!([0].iter().chain(&ends).is_sorted(), MPI_ERR_ARG, "the index must not fall, nor start below 0");
        let edges = edges.read(ends.last().map_or(0, |&last| last as usize))?;
        match edges.iter().find(|edge| !(0..nodes).contains(edge)) {
            Some(edge) => fail!(MPI_ERR_RANK, "an edge leads to node {edge}, in a graph of {nodes}"),
            None => Ok(Graph { ends, edges }),
        }
    }

    pub(super) fn neighbors(&self, node: usize) -> &[c_int] {
        &self.edges[self.ends[..node].last().map_or(0, |&start| start as usize)..self.ends[node] as usize]
    }
}

fn graph_of(comm: &Comm) -> Result<&Graph> {
    let Topology::Graph(graph) = super::of(comm)? else { fail!(MPI_ERR_TOPOLOGY, "the topology is not a graph") };
    Ok(graph)
}

pub fn graph_create(
    old: Handle<Comm>,
    nodes: c_int,
    ends: Array<c_int>,
    edges: Array<c_int>,
    _reorder: c_int,
    new: Out<Comm>,
) -> Result<()> {
    let graph = Graph::read(nodes, ends, edges)?;
    super::make(&*old.get()?, graph.ends.len(), Topology::Graph(graph), new)
}

pub fn graph_map(
    comm: Handle<Comm>,
    nodes: c_int,
    ends: Array<c_int>,
    edges: Array<c_int>,
    rank: &Cell<c_int>,
) -> Result<()> {
    rank.set(c_int::or_undefined(super::map(&*comm.get()?, Graph::read(nodes, ends, edges)?.ends.len())?));
    Ok(())
}

pub fn graphdims_get(comm: Handle<Comm>, nodes: &Cell<c_int>, edges: &Cell<c_int>) -> Result<()> {
    let comm = comm.get()?;
    nodes.set(c_int::fit(graph_of(&comm)?.ends.len())?);
    edges.set(c_int::fit(graph_of(&comm)?.edges.len())?);
    Ok(())
}

pub fn graph_get(
    comm: Handle<Comm>,
    most_ends: c_int,
    most_edges: c_int,
    ends: Array<c_int>,
    edges: Array<c_int>,
) -> Result<()> {
    let comm = comm.get()?;
    ends.write(most_ends, graph_of(&comm)?.ends.iter().copied())?;
    edges.write(most_edges, graph_of(&comm)?.edges.iter().copied())
}

pub fn graph_neighbors_count(comm: Handle<Comm>, rank: c_int, count: &Cell<c_int>) -> Result<()> {
    let comm = comm.get()?;
    count.set(c_int::fit(graph_of(&comm)?.neighbors(comm.index(rank, MPI_ERR_RANK)?).len())?);
    Ok(())
}

pub fn graph_neighbors(comm: Handle<Comm>, rank: c_int, room: c_int, neighbors: Array<c_int>) -> Result<()> {
    let comm = comm.get()?;
    neighbors.write(room, graph_of(&comm)?.neighbors(comm.index(rank, MPI_ERR_RANK)?).iter().copied())
}
