//! Chrome's JSON format, which Perfetto opens. A rank is a process there, and a row is a thread.

use miniserde::json::to_string as quoted;

use super::timeline::Section;
use crate::observe::Message;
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

pub(super) fn text_of(section: &Section) -> String {
    let (pid, mut text) = (section.number, String::new());
    let mut put = |kind: &str, tid: usize, name: &str, rest: String| {
        text += &format!(",\n{{\"ph\":\"{kind}\",\"pid\":{pid},\"tid\":{tid},\"name\":{},{rest}}}", quoted(name));
    };
    let named = |name: &str| format!(r#""args":{{"name":{}}}"#, quoted(name));
    let sorted = |index: usize| format!(r#""args":{{"sort_index":{index}}}"#);
    put("M", 0, "process_name", named(&section.name));
    put("M", 0, "process_sort_index", sorted(section.rank));
    if let Some((loss, time)) = &section.loss {
        put("i", 0, loss, format!(r#""s":"p","ts":{}"#, micros(*time)));
    }
    for (tid, row) in (1..).zip(&section.rows) {
        put("M", tid, "thread_name", named(&row.name));
        put("M", tid, "thread_sort_index", sorted(tid));
        for event in &row.events {
            let (Message { peer, tag, len, .. }, start) = (event.message, micros(event.start));
            // A tag is text, since JSON's numbers do not hold all of them.
            let args = format!(r#""args":{{"message":{},"peer":"{peer}","tag":"{tag}","bytes":{len}}}"#, event.number);
            if event.kind.is_phase() {
                let span = micros(event.end - event.start);
                put("X", tid, event.kind.name(), format!(r#""ts":{start},"dur":{span},{args}"#));
            } else {
                put("i", tid, event.kind.name(), format!(r#""ts":{start},{args}"#));
            }
        }
    }
    text
}
