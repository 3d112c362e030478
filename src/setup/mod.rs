//! From the builder, the environment and the settings file to a running session, and an account of that choice.

mod assembly;
mod copies;
mod drivers;
mod fabric;
#[cfg(test)]
mod fabric_tests;
mod file;
mod network;
mod overrides;
mod scheduling;
mod settings;
mod sources;
mod survey;
mod values;

pub(crate) use self::assembly::Parts;
pub(crate) use self::overrides::{Communicator, Overrides};
pub(crate) use self::settings::Settings;
pub(crate) use self::sources::Given;
use self::sources::Source;
pub use self::survey::Survey;
pub(crate) use self::values::{named, rate};
