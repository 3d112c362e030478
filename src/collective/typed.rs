//! The collectives in safe Rust.

use super::call::Arguments;
use super::{Collective, Group, Op};
use crate::data::{layout_of, layout_of_mut};
use crate::raw::{self, Blocks, Buffer};
use crate::{Contiguous, Data, DataMut, Error, Result};

fn source(data: &impl Data) -> Buffer {
    Buffer(layout_of(data))
}

fn sink(data: &mut impl DataMut) -> Buffer {
    Buffer(layout_of_mut(data))
}

/// Cuts a row of `T`s into a block for each member: of these counts, or else all alike.
fn cut<T>(group: &Group, whole: Buffer, counts: Option<&[usize]>) -> Result<Blocks> {
    let (start, size) = (whole.0.contiguous().expect("the buffer is contiguous"), size_of::<T>());
    let (elements, members) = (whole.len().checked_div(size).unwrap_or(0), group.size());
    let Some(counts) = counts else {
        if elements % members != 0 {
            return Err(Error::invalid(format!("{elements} elements cannot be parted evenly among {members} members")));
        }
        return Ok(Blocks::even(Buffer::new(start, whole.len() / members), (whole.len() / members) as isize));
    };
    let total: u128 = counts.iter().map(|&count| count as u128).sum();
    if total * size as u128 != whole.len() as u128 {
        return Err(Error::invalid(format!("the counts add up to {total}, but the buffer has {elements} elements")));
    }
    let block = |at: &mut *mut u8, count: &usize| {
        let start = std::mem::replace(at, at.wrapping_add(count * size));
        Some(Buffer::new(start, count * size))
    };
    Ok(Blocks::listed(counts.iter().scan(start, block)))
}

/// As `cut`, for a buffer that counts only at the root.
fn cut_at<T>(root: usize, group: &Group, whole: Buffer, counts: Option<&[usize]>) -> Result<Blocks> {
    if group.index() == root {
        cut::<T>(group, whole, counts)
    } else {
        cut::<T>(group, Buffer::default(), counts.map(|_| &[][..]))
    }
}

/// In these, `input` and `output` have the same length, and `all`, `from` and `to` have a block for each member, end to
/// end in the order of the members. `counts` are in elements.
impl Group {
    /// Ends at no member before it has started at all.
    pub fn barrier(&self) -> Collective<'_, &'static [u8]> {
        let plan = |group, _: &mut _, _| raw::Collective::barrier(group);
        Collective::new(self, &[], Arguments::default(), plan)
    }

    /// Copies the root's `data` into that of every other member.
    pub fn broadcast<B: DataMut>(&self, root: usize, data: B) -> Collective<'_, B> {
        let plan =
            |group, data: &mut B, given: Arguments<'_>| raw::Collective::broadcast(group, given.root, sink(data));
        Collective::new(self, data, Arguments::default().with_root(root), plan)
    }

    /// Combines the members' inputs, element by element, into the root's `output`. The others' may be empty.
    pub fn reduce<T, I, O>(&self, root: usize, input: I, output: O, op: Op<T>) -> Collective<'_, (I, O)>
    where
        I: Contiguous<Element = T>,
        O: Contiguous<Element = T> + DataMut,
    {
        let plan = |group, (input, output): &mut (I, O), given: Arguments<'_>| {
            raw::Collective::reduce(group, given.root, Some(source(input)), sink(output), given.operation())
        };
        Collective::new(self, (input, output), Arguments::reducing(op).with_root(root), plan)
    }

    /// As [`reduce`](Group::reduce), into the `output` of every member.
    pub fn allreduce<T, I, O>(&self, input: I, output: O, op: Op<T>) -> Collective<'_, (I, O)>
    where
        I: Contiguous<Element = T>,
        O: Contiguous<Element = T> + DataMut,
    {
        let plan = |group, (input, output): &mut (I, O), given: Arguments<'_>| {
            raw::Collective::allreduce(group, Some(source(input)), sink(output), given.operation())
        };
        Collective::new(self, (input, output), Arguments::reducing(op), plan)
    }

    /// As [`allreduce`](Group::allreduce), with the result in place of the input.
    pub fn allreduce_in_place<T, B: Contiguous<Element = T> + DataMut>(&self, data: B, op: Op<T>) -> Collective<'_, B> {
        let plan = |group, data: &mut B, given: Arguments<'_>| {
            raw::Collective::allreduce(group, None, sink(data), given.operation())
        };
        Collective::new(self, data, Arguments::reducing(op), plan)
    }

    /// Gives each member the combination of the inputs up to and including its own.
    pub fn scan<T, I, O>(&self, input: I, output: O, op: Op<T>) -> Collective<'_, (I, O)>
    where
        I: Contiguous<Element = T>,
        O: Contiguous<Element = T> + DataMut,
    {
        let plan = |group, (input, output): &mut (I, O), given: Arguments<'_>| {
            raw::Collective::scan(group, Some(source(input)), sink(output), given.operation())
        };
        Collective::new(self, (input, output), Arguments::reducing(op), plan)
    }

    /// Gives each member the combination of the inputs before its own. The first member's `output` is left as it is.
    pub fn exclusive_scan<T, I, O>(&self, input: I, output: O, op: Op<T>) -> Collective<'_, (I, O)>
    where
        I: Contiguous<Element = T>,
        O: Contiguous<Element = T> + DataMut,
    {
        let plan = |group, (input, output): &mut (I, O), given: Arguments<'_>| {
            raw::Collective::exclusive_scan(group, Some(source(input)), sink(output), given.operation())
        };
        Collective::new(self, (input, output), Arguments::reducing(op), plan)
    }

    /// Combines the members' `all`, and gives each its `own` block of the result.
    pub fn reduce_scatter<T, I, O>(&self, all: I, own: O, op: Op<T>) -> Collective<'_, (I, O)>
    where
        I: Contiguous<Element = T>,
        O: Contiguous<Element = T> + DataMut,
    {
        Collective::new(self, (all, own), Arguments::reducing(op), plan_reduce_scatter)
    }

    /// As [`reduce_scatter`](Group::reduce_scatter), with blocks of these counts.
    pub fn reduce_scatter_uneven<'g, T, I, O>(
        &'g self,
        all: I,
        counts: &'g [usize],
        own: O,
        op: Op<T>,
    ) -> Collective<'g, (I, O)>
    where
        I: Contiguous<Element = T>,
        O: Contiguous<Element = T> + DataMut,
    {
        self.reduce_scatter(all, own, op).with_counts([Some(counts), None])
    }

    /// Puts each member's `own` data in its block of the root's `all`. The others' `all` may be empty.
    pub fn gather<I: Data, O: Contiguous + DataMut>(&self, root: usize, own: I, all: O) -> Collective<'_, (I, O)> {
        let plan = |group, (own, all): &mut (I, O), Arguments { root, counts, .. }: Arguments<'_>| {
            let all = cut_at::<O::Element>(root, group, sink(all), counts[1])?;
            raw::Collective::gather(group, root, Some(source(own)), all)
        };
        Collective::new(self, (own, all), Arguments::default().with_root(root), plan)
    }

    /// As [`gather`](Group::gather), with blocks of these counts, which only the root needs to give.
    pub fn gather_uneven<'g, I, O>(&'g self, root: usize, own: I, all: O, counts: &'g [usize]) -> Collective<'g, (I, O)>
    where
        I: Data,
        O: Contiguous + DataMut,
    {
        self.gather(root, own, all).with_counts([None, Some(counts)])
    }

    /// Gives each member its `own` block of the root's `all`. The others' `all` may be empty.
    pub fn scatter<I: Contiguous, O: DataMut>(&self, root: usize, all: I, own: O) -> Collective<'_, (I, O)> {
        let plan = |group, (all, own): &mut (I, O), Arguments { root, counts, .. }: Arguments<'_>| {
            let all = cut_at::<I::Element>(root, group, source(all), counts[0])?;
            raw::Collective::scatter(group, root, all, Some(sink(own)))
        };
        Collective::new(self, (all, own), Arguments::default().with_root(root), plan)
    }

    /// As [`scatter`](Group::scatter), with blocks of these counts, which only the root needs to give.
    pub fn scatter_uneven<'g, I, O>(
        &'g self,
        root: usize,
        all: I,
        counts: &'g [usize],
        own: O,
    ) -> Collective<'g, (I, O)>
    where
        I: Contiguous,
        O: DataMut,
    {
        self.scatter(root, all, own).with_counts([Some(counts), None])
    }

    /// As [`gather`](Group::gather), into the `all` of every member.
    pub fn allgather<I: Data, O: Contiguous + DataMut>(&self, own: I, all: O) -> Collective<'_, (I, O)> {
        let plan = |group, (own, all): &mut (I, O), given: Arguments<'_>| {
            raw::Collective::allgather(group, Some(source(own)), cut::<O::Element>(group, sink(all), given.counts[1])?)
        };
        Collective::new(self, (own, all), Arguments::default(), plan)
    }

    /// As [`allgather`](Group::allgather), with blocks of these counts.
    pub fn allgather_uneven<'g, I, O>(&'g self, own: I, all: O, counts: &'g [usize]) -> Collective<'g, (I, O)>
    where
        I: Data,
        O: Contiguous + DataMut,
    {
        self.allgather(own, all).with_counts([None, Some(counts)])
    }

    /// Sends each member its block of `from`, and puts what each sends in its block of `to`.
    pub fn alltoall<I: Contiguous, O: Contiguous + DataMut>(&self, from: I, to: O) -> Collective<'_, (I, O)> {
        let plan = |group, (from, to): &mut (I, O), Arguments { counts, .. }: Arguments<'_>| {
            let from = cut::<I::Element>(group, source(from), counts[0])?;
            raw::Collective::alltoall(group, Some(from), cut::<O::Element>(group, sink(to), counts[1])?)
        };
        Collective::new(self, (from, to), Arguments::default(), plan)
    }

    /// As [`alltoall`](Group::alltoall), with blocks of these counts. An empty block takes no message.
    pub fn alltoall_uneven<'g, I, O>(
        &'g self,
        from: I,
        from_counts: &'g [usize],
        to: O,
        to_counts: &'g [usize],
    ) -> Collective<'g, (I, O)>
    where
        I: Contiguous,
        O: Contiguous + DataMut,
    {
        self.alltoall(from, to).with_counts([Some(from_counts), Some(to_counts)])
    }
}

fn plan_reduce_scatter<'g, I: Contiguous, O: DataMut>(
    group: &'g Group,
    (all, own): &mut (I, O),
    given: Arguments<'g>,
) -> Result<raw::Collective<'g>> {
    let (all, own) = (source(all), sink(own));
    let even = own.len().checked_div(size_of::<I::Element>()).unwrap_or(0);
    let counts = given.counts[0].map_or_else(|| vec![even; group.size()], <[usize]>::to_vec);
    raw::Collective::reduce_scatter(group, Some(all), own, counts, given.operation())
}
