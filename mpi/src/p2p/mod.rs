//! Point-to-point messages.
//!
//! The program's buffers are lent to the library here. MPI asks of the program what [`stratos::raw`] asks of its callers:
//! a buffer stays valid, and is left alone, until its operation is complete.

pub mod buffered;
pub mod probe;
pub mod receive;
pub mod send;
pub mod sendrecv;
pub mod small;

use crate::prelude::*;

#[inline(always)]
pub fn check_tag(tag: c_int) -> Result<u64> {
    #[cold]
    fn refuse(tag: c_int) -> Error {
        Error::new(MPI_ERR_TAG, format!("the tag is {tag}, and cannot be negative"))
    }
    u64::try_from(tag).map_err(|_| refuse(tag))
}
