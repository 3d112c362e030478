//! Traces of a simulated job, as a JSON parser and Debian's `pajeng` read them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use ntest::timeout;
use serde_json::Value;
use stratos::sim::{Cluster, Model};
use stratos::{Any, Priority, Qos, Session, raw};

const BULK: usize = 100_000;

/// What would break a format that took it for more than text.
const NAME: &str = "a \"name\"\n# 7 \\ %EndEventDef";

fn fresh(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::write(&path, "").unwrap();
    path
}

/// Rank 0 sends rank 1 two large messages at once, and then a small urgent one.
fn traced(name: &str, limit: usize) -> PathBuf {
    let path = fresh(name);
    let settings = |_| Session::builder().trace(&path).trace_limit(limit);
    let cluster = Cluster::with_settings(2, Model::default(), settings).unwrap();
    let open = |label, qos: Qos| [0, 1].map(|rank| cluster.session(rank).flow(label, qos.clone()).unwrap());
    let (bulk, urgent, to) = (open(1, Qos::fifo()), open(2, Qos::priority(Priority::HIGH)), cluster.session(0).peer(1));
    raw::set_communicator(&urgent[0], Some(3), NAME);
    let receives = [0, 1].map(|tag| bulk[1].irecv_vec::<u8>(Any, tag).unwrap());
    let _sends = [0, 1].map(|tag| bulk[0].isend(to.clone().unwrap(), tag, vec![0_u8; BULK]).unwrap());
    urgent[0].send(to.unwrap(), u64::MAX, "stop").unwrap();
    urgent[1].recv_vec::<u8>(Any, Any).unwrap();
    receives.into_iter().for_each(|receive| drop(receive.wait().unwrap()));
    cluster.run();
    path
}

fn events_in(path: PathBuf) -> Vec<Value> {
    let mut trace: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    std::mem::take(trace["traceEvents"].as_array_mut().unwrap())
}

fn names_of<'a>(events: &'a [Value], kind: &str) -> Vec<&'a str> {
    events.iter().filter(|event| event["name"] == kind).map(|event| event["args"]["name"].as_str().unwrap()).collect()
}

/// The fields of each line.
fn dump(path: PathBuf) -> Vec<Vec<String>> {
    let output = Command::new("pj_dump").args(["-u", "-l", "9"]).arg(path).output().expect("pajeng is installed");
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().lines().map(|line| line.split(", ").map(Into::into).collect()).collect()
}

#[test]
#[timeout(60_000)]
fn a_message_s_phases_follow_one_another_on_one_timeline_with_its_receive() {
    let events = events_in(traced("phases.json", 1000));
    let life = |pid: u32| Vec::from_iter(events.iter().filter(|it| it["pid"] == pid && it["args"]["tag"] == "1"));
    let (slices, send): (Vec<_>, Vec<_>) = life(1).into_iter().partition(|event| event["name"] == "slice");
    let names = |life: &[&Value]| Vec::from_iter(life.iter().map(|event| event["name"].as_str().unwrap())).join(" ");
    assert_eq!([names(&send), names(&life(2))], ["queued requested granted sliced done", "matched done"]);
    assert_eq!(slices.iter().map(|slice| slice["args"]["bytes"].as_u64().unwrap()).sum::<u64>(), BULK as u64);

    let time = |event: &Value, key| (event[key].as_f64().unwrap() * 1e3).round() as u64;
    assert!(send.windows(2).all(|two| time(two[0], "ts") + time(two[0], "dur") == time(two[1], "ts")), "{send:?}");
    let order = [send[1], life(2)[0], send[2], send[4], life(2)[1]].map(|event| time(event, "ts"));
    assert!(order.is_sorted_by(|a, b| a < b), "{order:?}");
}

#[test]
#[timeout(60_000)]
fn messages_that_overlap_have_rows_of_their_own_and_names_stay_text() {
    let events = events_in(traced("rows.json", 1000));
    assert_eq!(names_of(&events, "process_name"), ["rank 0", "rank 1"]);
    let named = format!("communicator 3 ({}) sends", NAME.replace('\n', " "));
    let rows = ["flow 1 sends", "flow 1 sends 2", &named, "flow 1 receives", "flow 1 receives 2", "flow 2 receives"];
    assert_eq!(names_of(&events, "thread_name"), rows);
    assert!(events.iter().any(|event| event["args"]["tag"] == "18446744073709551615"));
}

#[test]
#[timeout(60_000)]
fn pajeng_reads_the_same_phases_at_the_same_times() {
    let (lines, events) = (dump(traced("same.paje", 1000)), events_in(traced("same.json", 1000)));
    let nanos = |seconds: &str| (seconds.parse::<f64>().unwrap() * 1e9).round() as u64;
    let states = lines.iter().filter(|fields| fields[0] == "State");
    let mut states = Vec::from_iter(states.map(|fields| (nanos(&fields[3]), nanos(&fields[5]), fields[7].as_str())));
    let time = |event: &Value, key| (event[key].as_f64().unwrap() * 1e3).round() as u64;
    let spans = events.iter().filter(|event| event["ph"] == "X");
    let mut spans = Vec::from_iter(spans.map(|it| (time(it, "ts"), time(it, "dur"), it["name"].as_str().unwrap())));
    states.sort_unstable();
    spans.sort_unstable();
    assert_eq!((states.len(), &states), (12, &spans));
    let moments = lines.iter().filter(|fields| fields[0] == "Event").count();
    assert_eq!(moments, events.iter().filter(|event| event["ph"] == "i").count());
    assert!(lines.iter().any(|fields| fields[1] == "communicator 3 (a 'name' # 7 \\ %EndEventDef) sends"), "{lines:?}");
}

#[test]
#[timeout(60_000)]
fn past_its_limit_it_keeps_the_latest_and_says_how_many_it_dropped() {
    let of_sender =
        |events: &[Value]| events.iter().filter(|it| it["pid"] == 1 && it["args"]["tag"].is_string()).count();
    let (whole, cut) = (events_in(traced("whole.json", 1000)), events_in(traced("cut.json", 7)));
    let loss = format!("dropped its {} oldest events", of_sender(&whole) - 7);
    let losses = |events: &[Value]| events.iter().filter(|it| it["name"].as_str().unwrap().starts_with(&loss)).count();
    assert_eq!((of_sender(&cut), losses(&cut), losses(&whole)), (7, 1, 0));
    assert!(cut.iter().any(|event| event["pid"] == 1 && event["name"] == "done" && event["args"]["tag"] == "1"));
    assert!(dump(traced("cut.paje", 7)).iter().flatten().any(|field| field.starts_with(&loss)));
}

#[test]
#[timeout(60_000)]
fn a_file_that_cannot_be_a_trace_is_refused_at_the_start_and_left_alone() {
    let other = fresh("results.json");
    fs::write(&other, "[1, 2]").unwrap();
    for (path, words) in
        [(&*other, "other than a trace"), ("/absent/a.json".as_ref(), "/absent"), ("a.txt".as_ref(), ".paje")]
    {
        let error = Session::builder().drivers("shm").trace(path).build().unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    assert_eq!(fs::read_to_string(other).unwrap(), "[1, 2]");
}

#[test]
#[timeout(60_000)]
fn a_trace_that_cannot_be_written_in_the_end_is_the_error_of_the_close() {
    let path = fresh("spoilt.json");
    let session = Session::builder().drivers("shm").trace(&path).build().unwrap();
    session.flow(0, Qos::fifo()).unwrap().send(session.peer(0).unwrap(), 0, "word").unwrap();
    fs::write(&path, "something else").unwrap();
    assert!(session.close().unwrap_err().to_string().contains("cannot write the trace"));
}
