//! The file that all ranks share. Each adds its section under the file's lock, so none waits for another to finish, and
//! the file is whole after each.
//!
//! Its first line has the time at which it was started, and the number of sections. That line and the last have fixed
//! lengths, so they are replaced in place.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use super::lock::Locked;
use super::timeline::Timeline;
use super::{chrome, paje};
use crate::observe::log;
use crate::protocol::Time;
use crate::{Error, Result};

/// Only a process's first session starts a file afresh.
static STARTED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// How long a rank may hold the lock, and write nothing, before the others give up.
const PATIENCE: Duration = Duration::from_secs(30);

const STAMP: &str = "Stratos trace from Unix nanosecond ";

#[derive(Clone, Copy, Debug)]
pub(crate) enum Format {
    Chrome,
    Paje,
}

pub(in crate::observe) struct TraceFile {
    /// Absolute, since the program may change its folder.
    path: PathBuf,
    format: Format,
}

impl Format {
    fn first_line(self, start: u64, sections: u64) -> String {
        let stamp = format!("{STAMP}{start:20} with sections: {sections:10} ");
        match self {
            Format::Chrome => chrome::first_line(&stamp),
            Format::Paje => paje::first_line(&stamp),
        }
    }

    fn last_line(self, end: Time) -> String {
        match self {
            Format::Chrome => chrome::LAST_LINE.into(),
            Format::Paje => paje::last_line(end),
        }
    }
}

fn since_1970() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
}

impl TraceFile {
    pub fn start(path: &Path, format: Format) -> Result<TraceFile> {
        let start = || {
            let (trace, mut started) = (TraceFile { path: std::path::absolute(path)?, format }, STARTED.lock());
            if !started.contains(&trace.path) {
                trace.begin(&trace.open()?.0)?;
                started.push(trace.path.clone());
            }
            Ok(trace)
        };
        start().map_err(|error| Error::io(format!("start the trace {path:?}"), error))
    }

    /// Opens and locks it. Gives its start and its number of sections, unless it is empty.
    fn open(&self) -> io::Result<(Locked, Option<[u64; 2]>)> {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(&self.path)?;
        if !file.metadata()?.is_file() {
            return Err(io::Error::other("it is not a plain file"));
        }
        let file = Locked::wait_for(file, PATIENCE)?;
        let mut line = Vec::new();
        (&*file).take(self.format.first_line(0, 0).len() as u64).read_to_end(&mut line)?;
        let line = String::from_utf8_lossy(&line);
        let words = line.split_once(STAMP).map(|(_, stamp)| stamp.split_whitespace());
        match Vec::from_iter(words.into_iter().flatten().filter_map(|word| word.parse().ok()))[..] {
            [start, sections] => Ok((file, Some([start, sections]))),
            _ if line.is_empty() => Ok((file, None)),
            _ => Err(io::Error::other("it holds something other than a trace; remove it, or name another file")),
        }
    }

    /// Makes it a trace with no section.
    fn begin(&self, file: &File) -> io::Result<[u64; 2]> {
        let (start, format) = (since_1970(), self.format);
        let preamble = match format {
            Format::Chrome => chrome::PREAMBLE,
            Format::Paje => paje::PREAMBLE,
        };
        file.set_len(0)?;
        file.write_all_at([&format.first_line(start, 0), preamble, &format.last_line(0)].concat().as_bytes(), 0)?;
        Ok([start, 0])
    }

    pub fn add(&self, timeline: Timeline) -> Result<()> {
        self.append(timeline).map_err(|error| Error::io(format!("write the trace {:?}", self.path), error))
    }

    fn append(&self, timeline: Timeline) -> io::Result<()> {
        let (file, stamp) = self.open()?;
        let [start, sections] = stamp.map_or_else(|| self.begin(&file), Ok)?;
        let section = timeline.into_section(sections + 1, SystemTime::UNIX_EPOCH + Duration::from_nanos(start));
        if let Some((loss, _)) = &section.loss {
            log::event!(warn, rank = section.rank, "the trace {loss}");
        }
        let mut text = match self.format {
            Format::Chrome => chrome::text_of(&section),
            Format::Paje => paje::text_of(&section),
        };
        // The sections before this one ended before now.
        let last_line = self.format.last_line(section.end.max(since_1970().saturating_sub(start)));
        text += &last_line;
        let offset = file.metadata()?.len().saturating_sub(last_line.len() as u64);
        if let Err(error) = file.write_all_at(text.as_bytes(), offset) {
            // As on a full disk. The other ranks' sections are to stay readable.
            file.set_len(offset).and_then(|()| file.write_all_at(last_line.as_bytes(), offset))?;
            return Err(error);
        }
        file.write_all_at(self.format.first_line(start, section.number).as_bytes(), 0)
    }
}
