//! Statuses.

use crate::datatype::Datatype;
use crate::prelude::*;

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub struct Status {
    pub source: c_int,
    pub tag: c_int,
    pub error: c_int,
    /// These fill the five integers that the ABI leaves to the library.
    pub bytes: usize,
    pub cancelled: c_int,
    pub unused: [c_int; 2],
}

const _: () = assert!(size_of::<Status>() == MPI_F_STATUS_SIZE as usize * size_of::<c_int>());

/// `None` is `MPI_STATUS_IGNORE`.
pub type StatusOut<'a> = Option<&'a Cell<Status>>;

impl Status {
    pub const EMPTY: Status =
        Status { source: MPI_ANY_SOURCE, tag: MPI_ANY_TAG, error: MPI_SUCCESS, bytes: 0, cancelled: 0, unused: [0; 2] };

    pub const FROM_NOBODY: Status = Status { source: MPI_PROC_NULL, ..Status::EMPTY };

    /// Gives the program all but the error, which only calls on many requests may set.
    #[inline(always)]
    pub fn deliver(self, to: StatusOut) {
        if let Some(to) = to.map(Cell::as_ptr) {
            // SAFETY: it is the program's status, which is not read here since it is seldom initialised.
            unsafe { ((*to).source, (*to).tag, (*to).cancelled) = (self.source, self.tag, self.cancelled) };
        }
        Status::deliver_len(self.bytes, to);
    }

    #[inline(always)]
    pub fn deliver_len(bytes: usize, to: StatusOut) {
        if let Some(to) = to.map(Cell::as_ptr) {
            // SAFETY: as in `deliver`.
            unsafe { (*to).bytes = bytes };
        }
    }
}

pub fn get_count<C: Integer>(status: &Cell<Status>, datatype: Handle<Datatype>, count: &Cell<C>) -> Result<()> {
    let (bytes, size) = (status.get().bytes, datatype.get()?.map.size());
    count.set(C::or_undefined(bytes.is_multiple_of(size).then(|| bytes / size.max(1))));
    Ok(())
}

pub fn get_elements<C: Integer>(status: &Cell<Status>, datatype: Handle<Datatype>, count: &Cell<C>) -> Result<()> {
    count.set(C::or_undefined(datatype.get()?.map.signature.elements_in(status.get().bytes)));
    Ok(())
}

pub fn status_set_elements(status: &Cell<Status>, datatype: Handle<Datatype>, count: impl Integer) -> Result<()> {
    let Some(bytes) = datatype.get()?.map.signature.bytes_of(count.count()?) else {
        fail!(MPI_ERR_COUNT, "no message has {} elements of this datatype", count.signed())
    };
    status.update(|old| Status { bytes, ..old });
    Ok(())
}

macro_rules! fields {
    ($($field:ident: $get:ident $set:ident;)*) => {$(
        pub fn $get(status: &Cell<Status>, value: &Cell<c_int>) -> Result<()> {
            value.set(status.get().$field);
            Ok(())
        }

        pub fn $set(status: &Cell<Status>, $field: c_int) -> Result<()> {
            status.update(|old| Status { $field, ..old });
            Ok(())
        }
    )*};
}

fields! {
    source: status_get_source status_set_source;
    tag: status_get_tag status_set_tag;
    error: status_get_error status_set_error;
    cancelled: test_cancelled status_set_cancelled;
}
