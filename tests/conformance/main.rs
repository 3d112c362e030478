//! What every driver must do, shown with real processes.
//!
//! A case is a function that takes a [`harness::Job`], and is listed in its file's `on_every_driver!`. That makes two
//! tests of it for each row of the table below, such as `sizes::tens_of_mebibytes_arrive_whole::thread_on::tcp`: one
//! with the background thread, and one without. To run one row, or one half:
//!
//! ```text
//! cargo test --test conformance ::tcp
//! cargo test --test conformance ::thread_off
//! ```

/// Makes a module with a case's tests. A new driver is one more row.
macro_rules! rows {
    ($case:ident, $module:ident, $thread:expr) => {
        mod $module {
            use super::super::$case;
            test_of!($case, shm, Transport::new("shm").with_thread($thread));
            test_of!($case, shm_without_copies, Transport::new("shm").without_copies().with_thread($thread));
            test_of!($case, tcp, Transport::new("tcp").with_thread($thread));
        }
    };
}

/// For cases that hold whether or not there is a background thread.
macro_rules! on_every_driver {
    ($($case:ident),* $(,)?) => {$(
        mod $case {
            rows!($case, thread_on, true);
            rows!($case, thread_off, false);
        }
    )*};
}

/// For cases in which something has to move while a rank makes no call.
macro_rules! with_thread {
    ($($case:ident),* $(,)?) => {$(mod $case { rows!($case, thread_on, true); })*};
}

/// For cases in which a rank has to stand still while it makes no call.
macro_rules! without_thread {
    ($($case:ident),* $(,)?) => {$(mod $case { rows!($case, thread_off, false); })*};
}

macro_rules! test_of {
    ($case:ident, $name:ident, $transport:expr) => {
        // The job's own, shorter, limit is the one that shows the ranks' output.
        #[test]
        #[ntest::timeout(150_000)]
        fn $name() {
            use $crate::harness::{Job, Transport};
            $case(Job::new(concat!(module_path!(), "::", stringify!($name)), $transport));
        }
    };
}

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
mod harness;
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
