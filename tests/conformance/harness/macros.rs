//! The macros that make tests of cases.

/// Makes a module with a case's tests. A new driver is one more row here, and one more name in `every_row!`.
macro_rules! rows {
    ($case:ident, $thread:ident, [$($row:ident),*]) => {
        mod $thread {
            use super::super::$case;
            $(test_of!($case, $row, rows!($row).with_thread(rows!($thread)));)*
        }
    };
    (shm) => { Transport::new("shm") };
    (shm_without_copies) => { Transport::new("shm").without_copies() };
    (tcp) => { Transport::new("tcp") };
    (ofi_tcp) => { Transport::ofi("tcp") };
    (ofi_shm) => { Transport::ofi("shm") };
    (thread_on) => { true };
    (thread_off) => { false };
}

macro_rules! every_row {
    ($case:ident, $threads:tt) => {
        on_rows!($case: $threads [shm, shm_without_copies, tcp, ofi_tcp, ofi_shm]);
    };
}

/// For cases that apply to some rows only, or cost too much for all: `case: [thread_on] [shm, tcp]`.
macro_rules! on_rows {
    ($($case:ident: [$($thread:ident),*] $rows:tt),* $(,)?) => {$(mod $case { $(rows!($case, $thread, $rows);)* })*};
}

/// For cases that hold whether or not there is a background thread.
macro_rules! on_every_driver {
    ($($case:ident),* $(,)?) => {$(every_row!($case, [thread_on, thread_off]);)*};
}

/// For cases in which something has to move while a rank makes no call.
macro_rules! with_thread {
    ($($case:ident),* $(,)?) => {$(every_row!($case, [thread_on]);)*};
}

/// For cases in which a rank has to stand still while it makes no call.
macro_rules! without_thread {
    ($($case:ident),* $(,)?) => {$(every_row!($case, [thread_off]);)*};
}

macro_rules! test_of {
    ($case:ident, $name:ident, $transport:expr) => {
        #[test]
        fn $name() {
            use $crate::harness::{Job, Transport};
            Job::new(concat!(module_path!(), "::", stringify!($name)), $transport).give_to($case);
        }
    };
}
