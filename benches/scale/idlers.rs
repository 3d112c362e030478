//! Peers that link to a session, exchange some messages with it, and then do nothing. They are in another process.

use std::io::{self, Read, Write};
use std::net::Ipv4Addr;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use stratos::{Any, Key, Qos, Session};

pub const COUNT: usize = 62;

/// The argument that makes this program the peers' process.
pub const ROLE: &str = "idlers";

const FLOW: u32 = 1;

pub struct Idlers<'a> {
    process: Child,
    hubs: &'a [&'a Session],
}

/// The lengths of the messages that go each way. A busy link's go round its main rings, and fill its buffers.
fn lens(busy: bool) -> Vec<usize> {
    if busy { [vec![8 << 10; 64], vec![32 << 10, 1 << 20]].concat() } else { vec![8] }
}

impl<'a> Idlers<'a> {
    /// Each links to all the `hubs`, which have one key.
    pub fn join(driver: &str, hubs: &'a [&'a Session], busy: bool) -> Idlers<'a> {
        let mut process = Command::new(env::current_exe().unwrap()).arg(ROLE).stdin(Stdio::piped()).spawn().unwrap();
        let (input, addresses) = (process.stdin.as_mut().unwrap(), hubs.iter().map(|hub| hub.address().to_string()));
        input.write_all(&hubs[0].key().to_bytes()).unwrap();
        writeln!(input, "{driver} {busy} {}", Vec::from_iter(addresses).join(" ")).unwrap();
        for hub in hubs {
            let flow = hub.flow(FLOW, Qos::fifo()).unwrap();
            for _ in 0..COUNT * lens(busy).len() {
                let (status, bytes) = flow.recv_vec::<u8>(Any, 0).unwrap();
                flow.send(status.peer(), 0, &bytes).unwrap();
            }
        }
        // The last of them has yet to go to sleep.
        thread::sleep(Duration::from_millis(20));
        Idlers { process, hubs }
    }

    /// Returns when the hubs have seen them go.
    pub fn leave(mut self) {
        let counts = Vec::from_iter(self.hubs.iter().map(|hub| hub.peers().len()));
        assert!(self.process.wait().unwrap().success());
        for (hub, count) in self.hubs.iter().zip(counts) {
            while hub.peers().len() > count - COUNT {
                hub.progress();
            }
        }
    }
}

/// The peers' process. It ends with its input.
pub fn serve() {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
    let (mut key, mut line) = ([0; 32], String::new());
    io::stdin().read_exact(&mut key).and_then(|()| io::stdin().read_line(&mut line)).unwrap();
    let [driver, busy, addresses @ ..] = &Vec::from_iter(line.split_whitespace())[..] else { panic!("no orders") };

    let builder = || Session::builder().key(Key::from_bytes(key)).drivers(driver);
    let sessions = [(); COUNT].map(|()| builder().listen((Ipv4Addr::LOCALHOST, 0).into()).build().unwrap());
    for address in addresses {
        for session in &sessions {
            let (flow, hub) = (session.flow(FLOW, Qos::fifo()).unwrap(), session.connect(&address.parse().unwrap()));
            let hub = hub.unwrap();
            for len in lens(busy.parse().unwrap()) {
                flow.send(hub, 0, &vec![1_u8; len]).unwrap();
                assert_eq!(flow.recv_vec::<u8>(hub, 0).unwrap().1.len(), len);
            }
        }
    }
    io::stdin().read_line(&mut line).unwrap();
    sessions.iter().for_each(|session| session.close().unwrap());
}
