//! Collectives on `sim`: their results against a plain model, their exact costs, and how they fail.

mod abandoning;
mod area;
mod arguments;
mod case;
mod closing;
mod costs;
mod failure;
mod groups;
mod overlap;
mod qos;
mod results;
mod rig;
mod typed;
