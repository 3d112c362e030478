//! What a driver on reliable datagram endpoints needs of libfabric, under the C names.
//!
//! Nothing is linked: [`load`] opens the library when it is first wanted, and every other call goes through a table
//! of the object that it acts on. The layouts are those of API 1.17, which later versions extend at the tail only.
//!
//! # Safety
//!
//! Each `unsafe fn fi_*` has the contract of the C function of that name, which its manual page gives.

// The manual pages document these names.
#![allow(non_camel_case_types, missing_docs, clippy::missing_safety_doc, clippy::too_many_arguments)]

mod calls;
mod constants;
#[doc(hidden)]
pub mod declare;
mod info;
mod library;
mod objects;
mod signals;
mod transfers;

pub use calls::*;
pub use constants::*;
pub use info::*;
pub use library::{API_VERSION, Library, LoadError, load};
pub use objects::*;
pub use signals::SignalGuard;
pub use transfers::*;
