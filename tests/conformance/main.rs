//! What every driver must do, shown with real processes.
//!
//! A case is a function that takes a [`harness::Job`], and is listed in its file's `on_every_driver!`. That makes one
//! test of it for each row of the table below, such as `sizes::tens_of_mebibytes_arrive_whole::tcp`. To run one row:
//!
//! ```text
//! cargo test --test conformance ::tcp
//! ```

/// Makes the tests of each case. A new driver is one more row.
macro_rules! on_every_driver {
    ($($case:ident),* $(,)?) => {$(
        mod $case {
            test_of!($case, shm, Transport::new("shm"));
            test_of!($case, shm_without_copies, Transport::new("shm").without_copies());
            test_of!($case, tcp, Transport::new("tcp"));
        }
    )*};
}

macro_rules! test_of {
    ($case:ident, $name:ident, $transport:expr) => {
        // The job's own, shorter, limit is the one that shows the ranks' output.
        #[test]
        #[ntest::timeout(150_000)]
        fn $name() {
            use $crate::harness::{Job, Transport};
            super::$case(Job::new(concat!(module_path!(), "::", stringify!($name)), $transport));
        }
    };
}

mod cancelling;
mod closing;
mod completion;
mod connecting;
mod failure;
mod forms;
mod harness;
mod matching;
mod pressure;
mod probing;
mod qos;
mod segments;
mod sizes;
mod threads;
mod truncation;
