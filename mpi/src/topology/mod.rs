//! Topologies. Ranks are never reordered.

pub mod cartesian;
pub mod dims;
pub mod distributed;
pub mod graph;

use std::sync::Arc;

use self::cartesian::Grid;
use self::distributed::Edges;
use self::graph::Graph;
use crate::comm::{Comm, create};
use crate::group::Group;
use crate::prelude::*;

pub enum Topology {
    Cartesian(Grid),
    Graph(Graph),
    Distributed(Edges),
}

impl Topology {
    /// A rank's sources and its destinations. `None` is beyond the edge of a grid.
    pub fn neighbors(&self, rank: usize) -> [Vec<Option<usize>>; 2] {
        let known = |ranks: &[c_int]| ranks.iter().map(|&rank| Some(rank as usize)).collect::<Vec<_>>();
        let both = |neighbors: Vec<_>| [neighbors.clone(), neighbors];
        match self {
            Topology::Cartesian(grid) => both(grid.neighbors(rank)),
            Topology::Graph(graph) => both(known(graph.neighbors(rank))),
            Topology::Distributed(edges) => edges.sides.each_ref().map(|side| known(&side.ranks)),
        }
    }
}

pub fn of(comm: &Comm) -> Result<&Topology> {
    comm.topology.as_deref().ok_or_else(|| Error::new(MPI_ERR_TOPOLOGY, "the communicator has no topology"))
}

/// This rank, if it is among the first `size` of the communicator.
fn map(comm: &Comm, size: usize) -> Result<Option<usize>> {
    ensure!(
        size <= comm.size(),
        MPI_ERR_ARG,
        "the topology has {size} ranks, but the communicator has {}",
        comm.size()
    );
    Ok(Some(comm.rank()?).filter(|&rank| rank < size))
}

/// Makes a communicator of the first `size` ranks.
fn make(old: &Comm, size: usize, topology: Topology, new: Out<Comm>) -> Result<()> {
    map(old, size)?;
    let group = if size == old.size() { old.group.clone() } else { Group::of(old.group.ranks[..size].to_vec()) };
    create::give(old.make(group, Some(Arc::new(topology)))?, Handle::NULL, new)
}

/// A number of dimensions, of nodes or of edges.
fn how_many(count: c_int, what: &str, class: c_int) -> Result<usize> {
    usize::try_from(count).map_err(|_| Error::new(class, format!("there cannot be {count} {what}")))
}

pub fn topo_test(comm: Handle<Comm>, kind: &Cell<c_int>) -> Result<()> {
    kind.set(match comm.get()?.topology.as_deref() {
        Some(Topology::Cartesian(_)) => MPI_CART,
        Some(Topology::Graph(_)) => MPI_GRAPH,
        Some(Topology::Distributed(_)) => MPI_DIST_GRAPH,
        None => MPI_UNDEFINED,
    });
    Ok(())
}
