//! The `tcp` driver, dialled on loopback by a stranger: its preambles, and then its frames.

use std::io::{self, ErrorKind, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use super::input::Input;
use crate::tcp::Tcp;
use crate::{Driver, Effort, Events, Lane, Link, LinkEvent, Receiver};

/// A loopback address at which no other test listens, so that none dials this driver by a port that it once had.
const IP: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 70);

/// How long the kernel may take to deliver.
const PATIENCE: Duration = Duration::from_secs(20);

/// The most bytes in a stream of frames, and in one write, which must not block.
const MAX_STREAM: usize = 128 * 1024;
const MAX_WRITE: usize = 20_000;

struct Rig {
    driver: Tcp,
    address: SocketAddr,
    opened: Vec<Link>,
}

/// For one of the `count` connections of a link.
fn preamble(index: u8, count: u8, token: &[u8]) -> Vec<u8> {
    [&b"STRTCP01"[..], &[index, count], token].concat()
}

fn until(mut done: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !done() {
        assert!(Instant::now() < deadline, "the driver has overlooked what was sent");
    }
}

impl Rig {
    fn new() -> Rig {
        let driver = Tcp::new((IP, 0).into(), PATIENCE).expect("loopback has a free port");
        let address = driver.routes(&driver.address())[0].parse().expect("a route is a socket's address");
        Rig { driver, address, opened: Vec::new() }
    }

    /// The connection ends with a reset, so that its port is free at once.
    fn connect(&self) -> TcpStream {
        let socket = TcpStream::connect(self.address).expect("the driver listens");
        socket2::SockRef::from(&socket).set_linger(Some(Duration::ZERO)).expect("a socket can linger");
        socket.set_nodelay(true).expect("this is TCP");
        socket
    }

    fn poll(&mut self) {
        let mut events = Events::default();
        self.driver.poll(Effort::All, &mut events);
        for event in events.links {
            match event {
                LinkEvent::Accepted(_) => {}
                LinkEvent::Opened(_, link) => self.opened.push(*link),
                LinkEvent::Failed(id, _) => assert!(self.driver.close(id)),
            }
        }
    }

    fn dial_rightly(&mut self, token: u8) -> [TcpStream; 2] {
        [0, 1].map(|lane| {
            let mut socket = self.connect();
            socket.write_all(&preamble(lane, 2, &[token; 16])).expect("the driver keeps a good connection");
            socket
        })
    }
}

/// Only a whole set of preambles opens a link, and a good peer gets in after any others. Gives the others that did.
pub fn tcp_preambles(data: &[u8]) -> usize {
    let (mut rig, input) = (Rig::new(), &mut Input(&data[..data.len().min(128)]));
    // For each connection, what it has sent and what it has yet to.
    let mut strangers: Vec<(Option<TcpStream>, Vec<u8>, Vec<u8>)> = Vec::new();
    while !input.is_empty() {
        let so_far = strangers.len();
        let (act, chosen) = (input.below(8), input.below(so_far.max(1)));
        match (act, strangers.get_mut(chosen)) {
            (0..=3, Some((Some(socket), sent, unsent))) => {
                let part: Vec<u8> = unsent.drain(..unsent.len().min(input.pick(&[26, 26, 1, 25]))).collect();
                // The driver may have hung up.
                let _ = socket.write_all(&part);
                sent.extend(part);
            }
            (4, Some((socket, ..))) if input.one_in(2) => *socket = None,
            _ if so_far < 6 => {
                let (index, count) = input.pick(&[(0, 2), (1, 2), (0, 2), (1, 2), (0, 3), (1, 3), (2, 3), (2, 2)]);
                let mut bytes = preamble(index, count, &[input.one_in(4).into(); 16]);
                if input.one_in(4) {
                    let place = input.below(bytes.len());
                    bytes.splice(place..=place, input.bytes(30).iter().copied());
                }
                strangers.push((Some(rig.connect()), Vec::new(), bytes));
            }
            _ => {}
        }
        (0..input.below(3)).for_each(|_| rig.poll());
    }

    let sent: Vec<&[u8]> = strangers.iter().filter_map(|(_, sent, _)| sent.get(..26)).collect();
    let token = (2..).find(|token| sent.iter().all(|bytes| bytes[25] != *token));
    let mut good = rig.dial_rightly(token.expect("the strangers are few"));
    good[1].write_all(b"\x40\0\0\0\x07\0\0\0").and_then(|()| good[1].write_all(&[0; 64])).expect("it is connected");
    until(|| {
        rig.poll();
        let is_good = |link: &mut Link| matches!(link.receivers[1].head(), Ok(Some(frame)) if frame.head.len() == 64);
        rig.opened.iter_mut().any(is_good)
    });
    let is_whole = |count, token| (0..count).all(|index| sent.contains(&&preamble(index, count, token)[..]));
    let sets =
        sent.iter().filter(|bytes| matches!(bytes[8..10], [0, count @ (2 | 3)] if is_whole(count, &bytes[10..])));
    assert!(rig.opened.len() <= sets.count() + 1, "a link opened without all its preambles");
    rig.opened.len() - 1
}

/// A frame's head, the length that it gives its payload, and as much of that as has come.
type Parsed = (Vec<u8>, usize, Vec<u8>);

/// However a stream is cut, the driver reads it as [`parse`] does. Gives the number of frames.
pub fn tcp_frames(data: &[u8]) -> usize {
    let (mut rig, input) = (Rig::new(), &mut Input(data));
    let (mut sockets, lane) = (rig.dial_rightly(0), input.pick(&Lane::BOTH));
    until(|| {
        rig.poll();
        !rig.opened.is_empty()
    });
    let (socket, receiver) = (&mut sockets[lane as usize], rig.opened[0].receivers[lane as usize].as_mut());
    let (mut stream, mut written, mut frames, mut read) = (Vec::new(), 0, Vec::new(), Ok(()));
    while read.is_ok() && !input.is_empty() && stream.len() < MAX_STREAM {
        add_frame(&mut stream, lane, input);
        let len = (stream.len() - written).min(input.pick(&[MAX_WRITE, 0, 1, 7, 9, 100, 8192]));
        socket.write_all(&stream[written..][..len]).expect("the driver keeps an open link");
        written += len;
        // The first may only find that the last came up short.
        let most = input.pick(&[MAX_WRITE, 64, 1000]);
        read = (0..2).try_for_each(|_| read_on(receiver, &mut frames, most));
    }
    socket.shutdown(Shutdown::Write).expect("it is connected");
    until(|| {
        read = std::mem::replace(&mut read, Ok(())).and_then(|()| read_on(receiver, &mut frames, MAX_WRITE));
        read.is_err()
    });
    // The reset has to come first, or the connection would linger after its orderly end.
    drop(sockets);
    let count = frames.len();
    assert!((frames, read.map_err(|error| error.kind())) == parse(&stream[..written], lane), "frames were misread");
    count
}

fn add_frame(stream: &mut Vec<u8>, lane: Lane, input: &mut Input<'_>) {
    static FILLING: [u8; 40 * 1024] = {
        let (mut bytes, mut index) = ([0; 40 * 1024], 0);
        while index < bytes.len() {
            bytes[index] = (index % 251) as u8;
            index += 1;
        }
        bytes
    };
    let mut length = |long: [usize; 2]| if input.one_in(8) { input.pick(&long) } else { input.below(200) };
    let (head, payload) = (length([8184, lane.max_head()]).max(1), length([8192, 30_000]));
    let mut prefix = [head as u32, payload as u32];
    if let Some(field) = prefix.get_mut(input.below(32)) {
        *field = input.instead_of((*field).into()) as u32;
    }
    stream.extend_from_slice(&[bytemuck::bytes_of(&prefix), &FILLING[..head], &FILLING[1..=payload]].concat());
    if input.one_in(32) {
        stream.extend_from_slice(input.bytes(255));
    }
}

/// Reads all that has come, with payloads in parts of `most` bytes.
fn read_on(receiver: &mut dyn Receiver, frames: &mut Vec<Parsed>, most: usize) -> io::Result<()> {
    loop {
        if let Some((_, len, payload)) = frames.last_mut().filter(|(_, len, payload)| payload.len() < *len) {
            let mut part = vec![0; most.min(*len - payload.len())];
            match receiver.payload(&mut part)? {
                0 => return Ok(()),
                count => payload.extend_from_slice(&part[..count]),
            }
        } else {
            let Some(mut frame) = receiver.head()? else { return Ok(()) };
            let mut head = vec![0; frame.head.len()];
            frame.head.copy_to(&mut head);
            frames.push((head, frame.payload, Vec::new()));
        }
    }
}

/// The frames of a whole stream, and the error that ends it.
fn parse(mut stream: &[u8], lane: Lane) -> (Vec<Parsed>, Result<(), ErrorKind>) {
    let mut frames = Vec::new();
    while let Some(prefix) = stream.split_off(..8) {
        let [head, len] = bytemuck::pod_read_unaligned::<[u32; 2]>(prefix).map(|n| n as usize);
        if !(1..=lane.max_head()).contains(&head) {
            return (frames, Err(ErrorKind::InvalidData));
        }
        let Some(head) = stream.split_off(..head) else { break };
        let payload = stream.split_off(..len.min(stream.len())).expect("there are that many");
        frames.push((head.to_vec(), len, payload.to_vec()));
    }
    (frames, Err(ErrorKind::UnexpectedEof))
}

#[test]
#[ntest::timeout(60_000)]
fn random_preambles_keep_no_good_peer_out() {
    assert!(super::run_seeded(tcp_preambles) > 10);
}

#[test]
#[ntest::timeout(60_000)]
fn random_frames_are_read_as_the_format_says() {
    assert!(super::run_seeded(tcp_frames) > 400);
}
