//! Where C meets Rust: the exported functions, and the types that stand for their arguments.
//!
//! Those types are made from what the program has passed, so having one means that the program has promised what the
//! standard asks of that argument. The rest of the crate relies on that where it reads or lends a buffer.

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

/// As `enter`, for a function that has a shortcut. If that declines, the function is entered in full.
#[inline(always)]
fn enter_small<A>(
    function: &'static str,
    arguments: A,
    shortcut: impl FnOnce() -> Option<()>,
    in_full: impl FnOnce(&A) -> c_int,
) -> c_int {
    // Left to itself the compiler keeps them in registers that it has to save and restore, at three times the cost.
    std::hint::black_box(&arguments);
    catch_unwind(AssertUnwindSafe(|| shortcut().map_or_else(|| in_full(&arguments), |()| MPI_SUCCESS)))
        .unwrap_or_else(|panic| raise(function, Target::Default, Error::of_panic(panic)))
}

/// Every function here is `unsafe` for one reason: the program must pass what the standard says.
#[allow(non_snake_case, unsafe_op_in_unsafe_fn, unused_variables, clippy::redundant_closure, clippy::type_complexity)]
mod exports {
    use std::ffi::c_char;

    use super::pointers::{self, OptionalText};
    use super::{enter, enter_small};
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
