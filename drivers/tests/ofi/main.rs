//! The `ofi` driver alone: two of them in one process, each polled only when a test says.
//!
//! They run on libfabric's `tcp` and `shm` providers, or on the one that `CONFORMANCE_PROVIDER` names.

mod frames;
mod regions;
mod rig;
