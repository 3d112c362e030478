//! Several links to one peer, between hosts that are network namespaces, and what a session learns of its links.
//!
//! The cases are written as those of `tests/conformance/` are, on the same harness. They count bytes, and time nothing.

#[macro_use]
#[path = "../conformance/harness/mod.rs"]
mod harness;

#[allow(dead_code, unused_imports, reason = "the scenarios use the rest")]
#[path = "../scenarios/support/mod.rs"]
mod support;

/// For cases between two hosts.
macro_rules! on_networks {
    ($($case:ident: $threads:tt),* $(,)?) => {$(on_rows!($case: $threads [tcp, ofi_tcp]);)*};
}

mod choosing;
mod ending;
mod forecasts;
mod order;
mod sharing;
mod wires;
