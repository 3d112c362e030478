//! What every driver must do, shown with real processes.
//!
//! A case is a function that takes a [`harness::Job`], and is listed in its file's `on_every_driver!`. That makes two
//! tests of it for each row of the table in `harness/macros.rs`, such as
//! `sizes::tens_of_mebibytes_arrive_whole::thread_on::tcp`: one with the background thread, and one without. To run one
//! row, or one half:
//!
//! ```text
//! cargo test --test conformance ::tcp
//! cargo test --test conformance ::thread_off
//! ```

#[macro_use]
mod harness;

mod away;
mod callbacks;
mod cancelling;
mod closing;
mod collectives;
mod collectives_away;
mod completion;
mod connecting;
mod failure;
mod forms;
mod idling;
mod matching;
mod pressure;
mod probing;
mod progress_thread;
mod qos;
mod segments;
mod sizes;
mod threads;
mod truncation;
mod waking;
