//! From the builder and the environment to a session's running drivers, and an account of that choice.

mod copies;
mod drivers;
mod fabric;
#[cfg(test)]
mod fabric_tests;
mod network;
mod settings;
mod survey;
mod variable;

pub(crate) use self::drivers::start_drivers;
pub(crate) use self::settings::{Given, Settings};
pub use self::survey::Survey;
use self::variable::Source;
