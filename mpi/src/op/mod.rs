//! The operations of reductions. The library combines packed elements, so a program's own has its data unpacked for it.

mod kernels;
pub mod long_double;

use stratos::raw::{Buffer, Operation};

use crate::datatype::{self, Datatype, predefined};
use crate::prelude::*;

/// A function of the program's, for any count.
type Function = Box<dyn Fn(*const u8, *mut u8, usize, Handle<Datatype>) + Send + Sync>;

pub struct Op {
    /// `None` if it is predefined.
    function: Option<Function>,
    is_commutative: bool,
}

object!(Op, "operation", MPI_OP_NULL, MPI_ERR_OP);

/// The most bytes that a function of the program's gets at once. Trades memory against the number of calls.
const BATCH: usize = 256 << 10;

pub fn predefine() {
    let reducing = [
        MPI_SUM, MPI_MIN, MPI_MAX, MPI_PROD, MPI_BAND, MPI_BOR, MPI_BXOR, MPI_LAND, MPI_LOR, MPI_LXOR, MPI_MINLOC,
        MPI_MAXLOC,
    ];
    for (handles, is_commutative) in [(&reducing[..], true), (&[MPI_REPLACE, MPI_NO_OP], false)] {
        handles.iter().for_each(|&handle| Entry::predefine(handle, Op { function: None, is_commutative }));
    }
}

/// How an operation combines elements of a datatype. The size of that datatype is a whole number of its own elements.
#[inline]
pub fn operation(op: Handle<Op>, datatype: Handle<Datatype>) -> Result<Operation> {
    let is_located = matches!(op.0, MPI_MINLOC | MPI_MAXLOC);
    let element = predefined::plain_element(datatype).filter(|_| !is_located);
    element.and_then(|element| kernels::find(op.0, (element, None))).map_or_else(|| look_up(op, datatype), Ok)
}

fn look_up(op: Handle<Op>, datatype: Handle<Datatype>) -> Result<Operation> {
    let (op, datatype) = (op.get()?, datatype.get()?);
    let size = datatype.map.size();
    if op.is_predefined() {
        let kernel = datatype.map.signature.unit().and_then(|unit| kernels::find(op.handle().0, unit));
        let kernel = kernel.filter(|kernel| size.is_multiple_of(kernel.element()));
        return kernel
            .ok_or_else(|| Error::new(MPI_ERR_OP, "this predefined operation is not defined for this datatype"));
    }
    let is_commutative = op.is_commutative;
    let operation = Operation::new(size, move |lower, into, count| apply_to_packed(&op, &datatype, lower, into, count));
    Ok(if is_commutative { operation.commutative() } else { operation })
}

/// Only [`Operation::apply`] calls it, so both pointers are valid for `count` elements.
fn apply_to_packed(op: &Op, datatype: &Ref<Datatype>, lower: *const u8, into: *mut u8, count: usize) {
    let (function, map) = (op.function.as_ref().expect("it is the program's"), &datatype.map);
    let batch = (BATCH / map.size().max(map.extent().unsigned_abs()).max(1)).clamp(1, count.max(1));
    let mut rooms = None;
    for first in (0..count).step_by(batch) {
        let (skipped, count) = (first * map.size(), batch.min(count - first));
        let (lower, into) = (lower.wrapping_add(skipped), into.wrapping_add(skipped));
        if let Some(start) = map.as_row() {
            function(lower.wrapping_offset(-start), into.wrapping_offset(-start), count, datatype.handle());
            continue;
        }
        let rooms = rooms.get_or_insert_with(|| [Room::new(datatype, batch), Room::new(datatype, batch)]);
        let packed = [lower, into].map(|start| Buffer::new(start, count * map.size()));
        // SAFETY: each room holds a batch, and a copy goes no further than the shorter of its buffers.
        packed.iter().zip(&*rooms).for_each(|(packed, room)| unsafe { packed.copy_to(&room.elements) });
        function(rooms[0].origin.0, rooms[1].origin.0, count, datatype.handle());
        // SAFETY: as above.
        unsafe { rooms[1].elements.copy_to(&packed[1]) };
    }
}

/// Memory in which some elements lie as their datatype says, with the padding that a function may copy along.
struct Room {
    origin: Memory,
    elements: Buffer,
    _memory: Vec<u128>,
}

impl Room {
    fn new(datatype: &Datatype, count: usize) -> Room {
        let (map, alignment) = (&datatype.map, size_of::<u128>() as isize);
        let (bounds, true_bounds, last) = (map.bounds(), map.true_bounds(), map.extent() * (count as isize - 1));
        let lowest = (bounds.0.min(true_bounds.0) + last.min(0)).div_euclid(alignment) * alignment;
        let len = bounds.1.max(true_bounds.1) + last.max(0) - lowest;
        let mut memory = stratos::bytemuck::try_zeroed_vec::<u128>((len / alignment) as usize + 1)
            .expect("there is memory to unpack into");
        let origin = Memory(memory.as_mut_ptr().cast()).offset(-lowest);
        let mut elements = Buffer::default();
        elements.push_shape(origin.0, &map.shape, map.extent(), count).expect("they are part of a message");
        Room { origin, elements, _memory: memory }
    }
}

pub fn op_create<C: Integer>(
    function: Option<callbacks::UserFunction<C>>,
    commutes: c_int,
    new: Out<Op>,
) -> Result<()> {
    let Some(function) = function else { fail!(MPI_ERR_ARG, "the operation's function is a null pointer") };
    let function: Function = Box::new(move |lower, into, count, mut datatype| {
        // SAFETY: the program has given this function, for these arguments.
        unsafe { function(lower, into, &mut C::exactly(count).expect("a batch is small"), &mut datatype) }
    });
    create(new, Op { function: Some(function), is_commutative: commutes != 0 })
}

pub fn op_free(op: Out<Op>) -> Result<()> {
    ensure!(!op.get().get()?.is_predefined(), MPI_ERR_OP, "a predefined operation cannot be freed");
    Handle::free(op)
}

pub fn op_commutative(op: Handle<Op>, commutes: &Cell<c_int>) -> Result<()> {
    commutes.set(op.get()?.is_commutative.into());
    Ok(())
}

pub fn reduce_local(
    lower: Memory,
    into: Memory,
    count: impl Integer,
    handle: Handle<Datatype>,
    op: Handle<Op>,
) -> Result<()> {
    let (datatype, operation, count) = (handle.get()?, operation(op, handle)?, count.count()?);
    let (input, output) = (datatype.describe(lower, count)?, datatype.describe(into, count)?);
    let elements = input.len().checked_div(operation.element()).unwrap_or(0);
    if let Some(start) = datatype.map.as_row() {
        // SAFETY: the program vouches for its buffers.
        unsafe { operation.apply(lower.offset(start).0, into.offset(start).0, elements) };
        return Ok(());
    }
    let (input, mut result) = (datatype::pack::to_vec(&input)?, datatype::pack::to_vec(&output)?);
    // SAFETY: the copies hold that many elements, and the program vouches for its buffer.
    unsafe {
        operation.apply(input.as_ptr(), result.as_mut_ptr(), elements);
        Buffer::new(result.as_ptr(), result.len()).copy_to(&output);
    }
    Ok(())
}
