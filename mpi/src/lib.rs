//! The standard ABI of MPI 5.0, on the public API of Stratos.
//!
//! `abi/functions.txt` lists every function, and says which module has it. The [exports](boundary) are generated from
//! that table. They check the pointers and raise the errors, so a function here is plain Rust that gives a `Result`.
//!
//! A communicator is a flow and a group. An MPI tag is the message's tag, and a datatype is a shape.

// The signatures are the standard's.
#![allow(clippy::too_many_arguments)]

mod abi;
mod attribute;
mod boundary;
mod collective;
mod comm;
mod datatype;
mod errors;
mod group;
mod info;
mod lifetime;
mod local;
mod op;
mod p2p;
mod request;
mod status;
mod topology;

/// What nearly every module needs.
mod prelude {
    pub use std::cell::Cell;
    pub use std::ffi::{CStr, c_int};

    pub use crate::abi::*;
    pub(crate) use crate::boundary::handle::{Entry, Handle, Object, Out, Ref, create, object};
    pub(crate) use crate::boundary::number::Integer;
    pub use crate::boundary::pointers::{Array, Memory, TextOut};
    pub(crate) use crate::errors::{Error, Result, ensure, fail};
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    #[test]
    #[ntest::timeout(10_000)]
    fn the_generated_files_are_current() {
        for (name, folder) in [("mpi.h", "include"), ("mpi-functions.md", "../docs")] {
            let made = Path::new(env!("OUT_DIR")).join(name);
            let kept = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).join(name);
            assert!(fs::read(&made).unwrap() == fs::read(&kept).unwrap(), "{name} is stale. Run: cp {made:?} {kept:?}");
        }
    }
}
