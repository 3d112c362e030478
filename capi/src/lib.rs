//! The C interface of Stratos. cbindgen makes `include/stratos.h` of it, doc comments included.
//!
//! Each file has one object. An entry point checks its arguments through `cast`, calls the public Rust API, and
//! reports through `result`, whose guard stops any panic.
//!
//! # Safety
//! Every entry point relies on the rules at the top of the header, which `cbindgen.toml` has. "The header's rules" in a
//! comment means those.
#![allow(non_camel_case_types, reason = "the types have the names that C sees")]

mod cast;

// The header follows this order, which the blank lines keep from being sorted.
mod result;

mod version;

mod builder;
mod key;
mod peer;
mod policy;
mod qos;
mod session;

mod flow;
mod segment;
mod send;
mod status;

mod receive;

mod message;
mod request;
mod requests;

mod queue;

mod counters;
mod events;
mod forecast;

mod blocks;
mod group;
mod op;
mod reduce;
mod transfer;
