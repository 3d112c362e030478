//! Collectives on `sim`: their results against a plain model, their exact costs, and how they fail.

mod area;
mod case;
mod results;
mod rig;
