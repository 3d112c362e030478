//! Diagnostics. They go to the program's `tracing` subscriber, and to stderr too if the setting `log` says so.

use std::sync::OnceLock;

use tracing::Dispatch;
use tracing::level_filters::LevelFilter;

/// Not the global subscriber, which is the program's to set.
pub(crate) static STDERR: OnceLock<Dispatch> = OnceLock::new();

/// The first level other than off holds for the whole process.
pub(crate) fn show(level: LevelFilter) {
    if level != LevelFilter::OFF {
        let lines = tracing_subscriber::fmt().with_max_level(level).with_writer(std::io::stderr);
        STDERR.get_or_init(|| lines.log_internal_errors(false).into());
    }
}

/// As `tracing`'s macro of that level.
macro_rules! event {
    ($level:ident, $($fields:tt)+) => {{
        let emit = || tracing::$level!(target: "stratos", $($fields)+);
        // First, since a call site that first meets no subscriber is never asked again.
        if let Some(stderr) = $crate::observe::log::STDERR.get() {
            tracing::dispatcher::with_default(stderr, emit);
        }
        emit();
    }};
}

pub(crate) use event;
