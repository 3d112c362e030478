//! Where C meets Rust: the exported functions, and the types that stand for their arguments.
//!
//! Those types can be made only here, from what the program has passed. So having one means that the program has
//! promised what the standard asks of that argument.

pub mod handle;
pub mod number;
pub mod pointers;
mod table;

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::errors::handler::{Target, raise};
use crate::prelude::*;

/// Runs the body of a function. An error goes to its handler, and so does a panic.
#[inline(always)]
fn enter(function: &'static str, target: Target, body: impl FnOnce() -> Result<()>) -> c_int {
    match catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| Err(Error::of_panic(panic))) {
        Ok(()) => MPI_SUCCESS,
        Err(error) => raise(function, target, error),
    }
}

/// Every function here is `unsafe` for one reason: the program must pass what the standard says.
#[allow(non_snake_case, unsafe_op_in_unsafe_fn, unused_variables, clippy::redundant_closure)]
mod exports {
    use std::ffi::c_char;

    use super::enter;
    use super::pointers::{self, OptionalText};
    use crate::collective::Form;
    use crate::comm::Comm;
    use crate::datatype::Datatype;
    use crate::errors::handler::{Errhandler, Target};
    use crate::group::Group;
    use crate::info::Info;
    use crate::op::Op;
    use crate::p2p::probe::Message;
    use crate::prelude::*;
    use crate::request::Request;
    use crate::status::Status;

    /// There are no such objects, but their null handles convert to integers.
    enum File {}
    enum Session {}
    enum Win {}

    include!(concat!(env!("OUT_DIR"), "/exports.rs"));
}
