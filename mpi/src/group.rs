//! Groups.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::boundary::number::index_below;
use crate::lifetime;
use crate::prelude::*;

pub struct Group {
    /// Each member's rank in the job.
    pub ranks: Vec<usize>,
}

object!(Group, "group", MPI_GROUP_NULL, MPI_ERR_GROUP);

pub fn predefine() {
    Entry::predefine(MPI_GROUP_EMPTY, Group { ranks: Vec::new() });
}

impl Group {
    pub fn of(ranks: impl IntoIterator<Item = usize>) -> Ref<Group> {
        Entry::new(Group { ranks: ranks.into_iter().collect() })
    }

    /// This process's place in the group, if it is a member.
    pub fn own_index(&self) -> Result<Option<usize>> {
        let own = lifetime::session()?.rank();
        Ok(self.ranks.iter().position(|&rank| rank == own))
    }

    /// Its members that are in the other group too, or else those that are not.
    fn sift(&self, other: &Group, shared: bool) -> Vec<usize> {
        let others: FxHashSet<_> = other.ranks.iter().collect();
        self.ranks.iter().filter(|rank| others.contains(rank) == shared).copied().collect()
    }

    pub fn is_part_of(&self, other: &Group) -> bool {
        self.sift(other, false).is_empty()
    }

    pub fn compare(&self, other: &Group) -> c_int {
        match self.ranks == other.ranks {
            true => MPI_IDENT,
            false if self.ranks.len() == other.ranks.len() && self.is_part_of(other) => MPI_SIMILAR,
            false => MPI_UNEQUAL,
        }
    }

    fn member(&self, index: c_int) -> Result<usize> {
        let size = self.ranks.len();
        let Some(index) = index_below(index, size) else {
            fail!(MPI_ERR_RANK, "there is no rank {index} in a group of {size}")
        };
        Ok(self.ranks[index])
    }

    /// The members at these indices, none of which may repeat.
    fn pick(&self, indices: impl IntoIterator<Item = c_int>) -> Result<Group> {
        let mut seen = FxHashSet::default();
        let member = |index| {
            ensure!(seen.insert(index), MPI_ERR_RANK, "rank {index} is listed twice");
            self.member(index)
        };
        Ok(Group { ranks: indices.into_iter().map(member).collect::<Result<_>>()? })
    }
}

fn give(new: Out<Group>, ranks: Vec<usize>) -> Result<()> {
    new.set(if ranks.is_empty() { Handle::new(MPI_GROUP_EMPTY) } else { Group::of(ranks).give() });
    Ok(())
}

fn read<T: Copy>(len: c_int, array: Array<T>) -> Result<Vec<T>> {
    ensure!(len >= 0, MPI_ERR_ARG, "the number of ranks is {len}, and cannot be negative");
    array.read(len as usize)
}

/// The indices in these ranges, each of which is a first, a last and a stride.
fn expand(ranges: Vec<[c_int; 3]>) -> Result<impl Iterator<Item = c_int>> {
    for range @ [first, last, stride] in &ranges {
        let heads_for_last = *stride != 0 && (first == last || (first < last) == (*stride > 0));
        ensure!(heads_for_last, MPI_ERR_ARG, "the range {range:?} never gets to its end");
    }
    Ok(ranges.into_iter().map(|range| range.map(i64::from)).flat_map(|[first, last, stride]| {
        (0..=(last - first) / stride).map(move |step| (first + step * stride) as c_int)
    }))
}

pub fn group_size(group: Handle<Group>, size: &Cell<c_int>) -> Result<()> {
    size.set(c_int::fit(group.get()?.ranks.len())?);
    Ok(())
}

pub fn group_rank(group: Handle<Group>, rank: &Cell<c_int>) -> Result<()> {
    rank.set(c_int::or_undefined(group.get()?.own_index()?));
    Ok(())
}

pub fn group_compare(first: Handle<Group>, second: Handle<Group>, result: &Cell<c_int>) -> Result<()> {
    result.set(first.get()?.compare(&*second.get()?));
    Ok(())
}

pub fn group_translate_ranks(
    from: Handle<Group>,
    n: c_int,
    ranks: Array<c_int>,
    to: Handle<Group>,
    results: Array<c_int>,
) -> Result<()> {
    let (from, indices) = (from.get()?, to.get()?.ranks.iter().copied().zip(0..).collect::<FxHashMap<_, c_int>>());
    let translate = |rank| match rank {
        MPI_PROC_NULL => Ok(MPI_PROC_NULL),
        rank => Ok(indices.get(&from.member(rank)?).copied().unwrap_or(MPI_UNDEFINED)),
    };
    results.write(n, read(n, ranks)?.into_iter().map(translate).collect::<Result<Vec<_>>>()?)
}

pub fn group_union(first: Handle<Group>, second: Handle<Group>, new: Out<Group>) -> Result<()> {
    let first = first.get()?;
    give(new, [first.ranks.clone(), second.get()?.sift(&first, false)].concat())
}

pub fn group_intersection(first: Handle<Group>, second: Handle<Group>, new: Out<Group>) -> Result<()> {
    give(new, first.get()?.sift(&*second.get()?, true))
}

pub fn group_difference(first: Handle<Group>, second: Handle<Group>, new: Out<Group>) -> Result<()> {
    give(new, first.get()?.sift(&*second.get()?, false))
}

pub fn group_incl(group: Handle<Group>, n: c_int, ranks: Array<c_int>, new: Out<Group>) -> Result<()> {
    give(new, group.get()?.pick(read(n, ranks)?)?.ranks)
}

pub fn group_excl(group: Handle<Group>, n: c_int, ranks: Array<c_int>, new: Out<Group>) -> Result<()> {
    let group = group.get()?;
    give(new, group.sift(&group.pick(read(n, ranks)?)?, false))
}

pub fn group_range_incl(group: Handle<Group>, n: c_int, ranges: Array<[c_int; 3]>, new: Out<Group>) -> Result<()> {
    give(new, group.get()?.pick(expand(read(n, ranges)?)?)?.ranks)
}

pub fn group_range_excl(group: Handle<Group>, n: c_int, ranges: Array<[c_int; 3]>, new: Out<Group>) -> Result<()> {
    let group = group.get()?;
    give(new, group.sift(&group.pick(expand(read(n, ranges)?)?)?, false))
}

pub fn group_free(group: Out<Group>) -> Result<()> {
    Handle::free(group)
}
