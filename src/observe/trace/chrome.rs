//! Chrome's JSON format, which Perfetto opens. A rank is a process there, and a row is a thread.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::timeline::Section;
use crate::protocol::Time;

pub(super) fn first_line(stamp: &str) -> String {
    format!("{{\"otherData\":{{\"stamp\":\"{stamp}\"}},\n")
}

/// The first event lets every other follow a comma.
pub(super) const PREAMBLE: &str = r#""displayTimeUnit":"ns","traceEvents":[
{"ph":"M","pid":0,"name":"process_sort_index","args":{"sort_index":-1}}"#;

pub(super) const LAST_LINE: &str = "\n]}\n";

fn micros(time: Time) -> f64 {
    time as f64 / 1e3
}

pub(super) fn write(section: &Section, out: &mut impl Write) -> io::Result<()> {
    let mut put = |event: Value| write!(out, ",\n{event}");
    let pid = section.number;
    let about =
        |tid: usize, name: &str, args: Value| json!({"ph": "M", "pid": pid, "tid": tid, "name": name, "args": args});
    put(about(0, "process_name", json!({"name": section.name})))?;
    put(about(0, "process_sort_index", json!({"sort_index": section.rank})))?;
    if let Some((loss, time)) = &section.loss {
        put(json!({"ph": "i", "s": "p", "pid": pid, "tid": 0, "ts": micros(*time), "name": loss}))?;
    }
    for (tid, row) in (1..).zip(&section.rows) {
        put(about(tid, "thread_name", json!({"name": row.name})))?;
        put(about(tid, "thread_sort_index", json!({"sort_index": tid})))?;
        for event in &row.events {
            // A tag is text, since JSON's numbers do not hold all of them.
            let (peer, tag) = (event.message.peer.to_string(), event.message.tag.to_string());
            let mut line = json!({
                "ph": "i", "pid": pid, "tid": tid, "ts": micros(event.start), "name": event.kind.name(),
                "args": {"message": event.number, "peer": peer, "tag": tag, "bytes": event.message.len},
            });
            if event.kind.is_phase() {
                (line["ph"], line["dur"]) = ("X".into(), micros(event.end - event.start).into());
            }
            put(line)?;
        }
    }
    Ok(())
}
