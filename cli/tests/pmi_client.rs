//! The library under a scripted launcher, which answers as little as Flux RFC 13 allows and records every request.
//!
//! Each test starts this binary again, with itself selected, as rank 0 of a large job. All the other ranks have the
//! address of one session in the test.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{self, Command, Stdio};
use std::{env, fs};

use ntest::timeout;
use stratos::{Result, Session};

const SIZE: usize = 100_000;

/// What every rank asks at its start, whatever the size of the job. Only rank 0 has the second `put`.
const START: [&str; 7] = ["init", "get_maxes", "get_my_kvsname", "put", "put", "barrier_in", "get"];

#[derive(Default)]
struct Script {
    /// Follows `cmd=maxes`.
    maxes: &'static str,
    /// Follows `cmd=appnum`.
    appnum: &'static str,
    /// Whether the rank has to dial, as under Hydra's `-pmi-port`.
    listens: bool,
    /// Is given to the rank's body.
    case: &'static str,
}

struct Outcome {
    status: i32,
    stderr: String,
    /// The commands that the rank sent.
    requests: Vec<String>,
}

impl Script {
    /// In the rank, this runs `body` and exits with its result, or with 1.
    fn run(&self, test: &str, body: impl FnOnce(&Session, &str) -> Result<i32>) -> Outcome {
        if let Ok(case) = env::var("CASE") {
            let session = Session::builder().listen((Ipv4Addr::LOCALHOST, 0).into()).build_from_env();
            let result = session.and_then(|session| body(&session, &case));
            process::exit(result.inspect_err(|error| eprintln!("{error}")).unwrap_or(1));
        }
        let mut command = Command::new(env::current_exe().unwrap());
        command.args([test, "--exact", "--nocapture"]).env_clear().env("CASE", self.case);
        command.stdout(Stdio::null()).stderr(Stdio::piped());
        let (rank, socket): (_, OwnedFd) = if self.listens {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
            command.env("PMI_PORT", listener.local_addr().unwrap().to_string()).env("PMI_ID", "5");
            (command.spawn().unwrap(), listener.accept().unwrap().0.into())
        } else {
            let (ours, theirs) = UnixStream::pair().unwrap();
            command.env("PMI_FD", "0").env("PMI_RANK", "0").env("PMI_SIZE", SIZE.to_string());
            (command.stdin(OwnedFd::from(theirs)).spawn().unwrap(), ours.into())
        };
        drop(command);
        let requests = self.serve(&socket.into());
        let output = rank.wait_with_output().unwrap();
        Outcome { status: output.status.code().unwrap(), stderr: String::from_utf8(output.stderr).unwrap(), requests }
    }

    fn serve(&self, mut socket: &fs::File) -> Vec<String> {
        let other = Session::builder().drivers("shm").build().unwrap();
        let (mut requests, mut store) = (Vec::new(), HashMap::new());
        for line in BufReader::new(socket).lines().map(|line| line.unwrap()) {
            let fields: HashMap<_, _> = line.split(' ').map(|field| field.split_once('=').unwrap()).collect();
            requests.push(fields["cmd"].to_owned());
            let answer = match fields["cmd"] {
                "initack" if fields["pmiid"] == "5" => {
                    format!("initack\ncmd=set size={SIZE}\ncmd=set rank=0\ncmd=set debug=0")
                }
                "init" => "response_to_init".into(),
                "get_maxes" => format!("maxes {}", self.maxes),
                "get_appnum" => format!("appnum {}", self.appnum),
                "get_my_kvsname" => "my_kvsname   extra=1 kvsname=ƒ2x".into(),
                "put" if fields["kvsname"] == "ƒ2x" => {
                    assert!(fields["key"].len() < 64 && !fields["value"].contains('='), "{line}");
                    assert_eq!(store.insert(fields["key"].to_owned(), fields["value"].to_owned()), None);
                    "put_result".into()
                }
                "barrier_in" => "barrier_out".into(),
                "get" => {
                    let value = store.get(fields["key"]).cloned().unwrap_or(other.address().to_string());
                    format!("get_result value={value} msg=success rc=0")
                }
                "finalize" => "finalize_ack".into(),
                "abort" => continue,
                _ => panic!("{line}"),
            };
            socket.write_all(format!("cmd={answer}\n").as_bytes()).unwrap();
        }
        requests
    }
}

impl Outcome {
    #[track_caller]
    fn assert_is(&self, status: i32, requests: &[&[&str]]) {
        let found: Vec<_> = self.requests.iter().map(String::as_str).collect();
        assert_eq!((self.status, found), (status, requests.concat()), "{}", self.stderr);
    }
}

#[test]
#[timeout(120_000)]
fn a_rank_asks_a_fixed_number_of_times_and_once_more_for_each_peer() {
    for listens in [false, true] {
        let script = Script { listens, ..Script::default() };
        let outcome = script.run("a_rank_asks_a_fixed_number_of_times_and_once_more_for_each_peer", |session, _| {
            assert_eq!((session.rank(), session.size()), (0, SIZE));
            [0, 1, 7, SIZE - 1].repeat(3).into_iter().try_for_each(|rank| session.peer(rank).map(drop)).map(|()| 0)
        });
        outcome.assert_is(0, &[if listens { &["initack"] } else { &[] }, &START, &["get"; 3], &["finalize"]]);
    }
}

#[test]
#[timeout(120_000)]
fn an_address_longer_than_the_launcher_s_limit_is_an_error() {
    let script = Script { maxes: "kvsname_max=64 keylen_max=64 vallen_max=100", ..Script::default() };
    let outcome = script.run("an_address_longer_than_the_launcher_s_limit_is_an_error", |_, _| Ok(0));
    outcome.assert_is(1, &[&START[..3]]);
    assert!(outcome.stderr.contains("shorter than 100 bytes"), "{}", outcome.stderr);
}

#[test]
#[timeout(120_000)]
fn the_app_number_is_the_launcher_s_if_it_has_one() {
    for (appnum, status) in [("rc=0 appnum=3", 3), ("appnum=-1", 99), ("rc=-1", 99), ("", 99)] {
        let script = Script { appnum, ..Script::default() };
        let outcome = script.run("the_app_number_is_the_launcher_s_if_it_has_one", |session, _| {
            session.close().map(|()| session.app_number().map_or(99, |number| number as i32))
        });
        outcome.assert_is(status, &[&START, &["get_appnum", "finalize"]]);
    }
}

#[test]
#[timeout(120_000)]
fn only_a_rank_that_fails_before_it_closes_does_not_finalize() {
    let cases: [(_, _, &[_]); 4] =
        [("succeed", 0, &["finalize"]), ("close", 7, &["finalize"]), ("fail", 7, &[]), ("abort", 7, &["abort"])];
    for (case, status, last) in cases {
        let script = Script { case, ..Script::default() };
        let outcome =
            script.run("only_a_rank_that_fails_before_it_closes_does_not_finalize", |session, case| match case {
                "succeed" => Ok(0),
                "close" => session.close().and_then(|()| session.close()).map(|()| 7),
                "fail" => Ok(7),
                _ => session.abort(7),
            });
        outcome.assert_is(status, &[&START, last]);
    }
}
