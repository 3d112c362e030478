//! Splitting a communicator.

use std::sync::Arc;

use super::Comm;
use super::create::{digest, give};
use super::label::{self, Lease};
use crate::group::Group;
use crate::info::Info;
use crate::local::host_name;
use crate::prelude::*;
use crate::topology::Topology;

/// The colour of a rank that wants no communicator.
const NO_COLOR: i64 = -1;

impl Comm {
    /// Makes a communicator of the ranks that give one colour, ordered by their keys.
    pub fn split(&self, color: Option<u64>, key: c_int, topology: Option<Arc<Topology>>) -> Result<Option<Ref<Comm>>> {
        let color = color.map_or(NO_COLOR, |color| color as i64 & i64::MAX);
        // Any rank may turn out to be rank 0, so each offers a label.
        let mut lease = Lease::take();
        let mut all = vec![[0_i64; 3]; self.size()];
        self.peers()?.allgather([color, key.into(), label::proposal(&lease).into()], &mut all).run()?;

        let mut members: Vec<_> = (0..all.len()).filter(|&index| color != NO_COLOR && all[index][0] == color).collect();
        members.sort_by_key(|&index| all[index][1]);
        let is_first = members.first() == Some(&self.rank()?);
        if let Some(unused) = lease.take_if(|_| !is_first) {
            unused.give_back();
        }
        let Some(&first) = members.first() else { return Ok(None) };
        let comm = self.child(Group::of(members.iter().map(|&index| self.group.ranks[index])), topology);
        comm.bind(all[first][2] as u32, lease, None)?;
        Ok(Some(comm))
    }
}

pub fn comm_split(old: Handle<Comm>, color: c_int, key: c_int, new: Out<Comm>) -> Result<()> {
    ensure!(color >= 0 || color == MPI_UNDEFINED, MPI_ERR_ARG, "the color is {color}, and cannot be negative");
    give(old.get()?.split(color.try_into().ok(), key, None)?, Handle::NULL, new)
}

/// The host is the one resource that is known.
pub fn comm_split_type(old: Handle<Comm>, kind: c_int, key: c_int, info: Handle<Info>, new: Out<Comm>) -> Result<()> {
    let (old, resource) = (old.get()?, info.get_optional()?.and_then(|info| info.text("mpi_hw_resource_type")));
    let by_host = match kind {
        MPI_COMM_TYPE_SHARED | MPI_COMM_TYPE_HW_UNGUIDED => true,
        MPI_COMM_TYPE_HW_GUIDED | MPI_COMM_TYPE_RESOURCE_GUIDED => resource.as_deref() == Some("mpi_shared_memory"),
        MPI_UNDEFINED => false,
        _ => fail!(MPI_ERR_ARG, "{kind} is no type of split"),
    };
    let comm = old.split(by_host.then(|| digest(host_name())), key, None)?;
    // An unguided split must part the ranks.
    give(comm.filter(|comm| kind != MPI_COMM_TYPE_HW_UNGUIDED || comm.size() < old.size()), info, new)
}
