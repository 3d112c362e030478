//! What a session writes as it closes.

use std::io::{self, Write};

use super::trace::{Recorder, TraceFile};
use super::{Observer, log};
use crate::Result;
use crate::protocol::Time;
use crate::setup::Settings;
use crate::shared::Shared;

pub(crate) struct Outputs {
    stats: bool,
    trace: Option<TraceFile>,
}

impl Outputs {
    /// Fails now, and not after the run, if the trace cannot be written.
    pub fn prepare(settings: &Settings) -> Result<Outputs> {
        let trace = settings.trace.value.as_ref().map(|(path, format)| TraceFile::start(path, *format));
        Ok(Outputs { stats: settings.stats.value, trace: trace.transpose()? })
    }

    /// The observer that the settings need, if any. `now` is the core's time, unless that is virtual.
    pub fn observer(settings: &Settings, now: Option<Time>) -> Option<Box<Observer>> {
        let recorder = settings.trace.value.is_some().then(|| Recorder::new(settings.trace_limit.value, now));
        (settings.counters || settings.stats.value || recorder.is_some()).then(|| Box::new(Observer::new(recorder)))
    }

    /// For a session that has closed. The writing is done without its lock.
    pub fn write(self, session: &Shared) -> Result<()> {
        let (rank, mut engine) = (session.job.rank as usize, session.lock());
        let unused = Vec::from_iter(engine.core.overrides.unused().map(|section| format!("{section} matched no flow")));
        let mut observer = engine.core.observer.as_deref_mut();
        let mut table = observer.as_ref().filter(|_| self.stats).map_or_else(String::new, |it| it.table(rank));
        let timeline = observer.take().and_then(|observer| observer.take_timeline(rank));
        drop(engine);

        for warning in unused {
            log::event!(warn, rank, "{warning}");
            // Its title may well be misspelt. The ranks mostly agree, so one says so.
            table.extend((rank == 0).then(|| format!("stratos: warning: {warning} of rank 0\n")));
        }
        // One write keeps the table whole among those of other ranks. A closed stderr is no error.
        let _ = io::stderr().write_all(table.as_bytes());
        self.trace.zip(timeline).map_or(Ok(()), |(file, timeline)| file.add(timeline))
    }
}
