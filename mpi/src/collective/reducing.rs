//! Reductions.

use stratos::raw::{Buffer, Collective};

use super::{Form, check_root, unless_in_place};
use crate::comm::Comm;
use crate::datatype::{Datatype, describe};
use crate::op::{Op, operation};
use crate::prelude::*;

type Type = Handle<Datatype>;

pub fn reduce(
    input: Memory,
    output: Memory,
    count: impl Integer,
    datatype: Type,
    op: Handle<Op>,
    root: c_int,
    comm: Handle<Comm>,
    form: Form,
) -> Result<()> {
    form.of(comm, |comm, peers| {
        let (root, is_root) = check_root(comm, root, input)?;
        let output = describe(output, if is_root { count.count()? } else { 0 }, datatype)?;
        Ok(Collective::reduce(peers, root, unless_in_place(input, count, datatype)?, output, operation(op, datatype)?)?)
    })
}

pub fn allreduce(
    input: Memory,
    output: Memory,
    count: impl Integer,
    datatype: Type,
    op: Handle<Op>,
    comm: Handle<Comm>,
    form: Form,
) -> Result<()> {
    form.of(comm, |_, peers| {
        let (input, output) = (unless_in_place(input, count, datatype)?, describe(output, count.count()?, datatype)?);
        Ok(Collective::allreduce(peers, input, output, operation(op, datatype)?)?)
    })
}

pub fn scan(
    input: Memory,
    output: Memory,
    count: impl Integer,
    datatype: Type,
    op: Handle<Op>,
    comm: Handle<Comm>,
    form: Form,
) -> Result<()> {
    form.of(comm, |_, peers| {
        let (input, output) = (unless_in_place(input, count, datatype)?, describe(output, count.count()?, datatype)?);
        Ok(Collective::scan(peers, input, output, operation(op, datatype)?)?)
    })
}

pub fn exscan(
    input: Memory,
    output: Memory,
    count: impl Integer,
    datatype: Type,
    op: Handle<Op>,
    comm: Handle<Comm>,
    form: Form,
) -> Result<()> {
    form.of(comm, |_, peers| {
        // Rank 0 gets no result, and need give no buffer for one.
        let output = if peers.index() == 0 && !input.is_in_place() { input } else { output };
        let (input, output) = (unless_in_place(input, count, datatype)?, describe(output, count.count()?, datatype)?);
        Ok(Collective::exclusive_scan(peers, input, output, operation(op, datatype)?)?)
    })
}

fn scatter_reduced<'g>(
    peers: &'g stratos::Group,
    input: Memory,
    output: Memory,
    counts: Vec<usize>,
    datatype: Type,
    op: Handle<Op>,
) -> Result<Collective<'g>> {
    let total = counts.iter().fold(0_usize, |total, &count| total.saturating_add(count));
    let (input, output): (Option<Buffer>, _) = match input.is_in_place() {
        true => (None, describe(output, total, datatype)?),
        false => (Some(describe(input, total, datatype)?), describe(output, counts[peers.index()], datatype)?),
    };
    let operation = operation(op, datatype)?;
    let elements = datatype.get()?.map.size().checked_div(operation.element()).unwrap_or(0);
    Ok(Collective::reduce_scatter(peers, input, output, counts.into_iter().map(|count| count * elements), operation)?)
}

pub fn reduce_scatter(
    input: Memory,
    output: Memory,
    counts: Array<impl Integer>,
    datatype: Type,
    op: Handle<Op>,
    comm: Handle<Comm>,
    form: Form,
) -> Result<()> {
    form.of(comm, |_, peers| {
        let counts = counts.read(peers.size())?.into_iter().map(Integer::count).collect::<Result<_>>()?;
        scatter_reduced(peers, input, output, counts, datatype, op)
    })
}

pub fn reduce_scatter_block(
    input: Memory,
    output: Memory,
    count: impl Integer,
    datatype: Type,
    op: Handle<Op>,
    comm: Handle<Comm>,
    form: Form,
) -> Result<()> {
    form.of(comm, |_, peers| scatter_reduced(peers, input, output, vec![count.count()?; peers.size()], datatype, op))
}
