//! What must hold when peers die, stop, flood, come and go, or sit in containers: see `README.md` here.
//!
//! The cases are written as those of `tests/conformance/` are, on the same harness.

#[macro_use]
#[path = "../conformance/harness/mod.rs"]
mod harness;

mod churn;
mod containers;
mod crowding;
mod descriptors;
mod events;
mod floods;
mod forking;
mod huge;
mod interfaces;
mod keys;
mod killing;
mod membership;
mod overtaking;
mod routes;
mod signals;
mod stopping;
mod strangers;
mod support;
mod vanishing;
