//! The bytes that the cases send, and their checks.

use stratos::{Any, Flow, Peer};

pub const KIB: usize = 1024;
pub const MIB: usize = 1024 * KIB;

/// A size that takes many slices on every driver, and more than any link holds.
pub const LARGE: usize = 16 * MIB + 5;

/// One size for each way to travel: empty, small, eager only while nothing outranks it, in one slice, in several.
pub const SIZES: [usize; 6] = [0, 8, 4 * KIB, 12 * KIB, 40 * KIB, MIB + 3];

/// What a buffer holds where nothing has been received.
const BLANK: u8 = 0xA5;

/// Bytes that depend on the seed and do not repeat, so that a misplaced slice shows.
pub fn payload(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

pub fn blank(len: usize) -> Vec<u8> {
    vec![BLANK; len]
}

/// Sends the payload whose seed is the tag.
#[track_caller]
pub fn send_payload(flow: &Flow, to: Peer, tag: u64, len: usize) {
    flow.send(to, tag, &payload(tag, len)).unwrap();
}

/// Receives the peer's next message on the flow, which must be what [`send_payload`] makes of this tag and length.
#[track_caller]
pub fn expect_payload(flow: &Flow, from: Peer, tag: u64, len: usize) {
    let mut buffer = blank(len);
    let status = flow.recv(from, Any, &mut buffer).unwrap();
    assert_eq!((status.peer(), status.tag(), status.len()), (from, tag, len));
    assert_payload(&buffer, tag, len);
}

#[track_caller]
pub fn assert_payload(bytes: &[u8], seed: u64, len: usize) {
    assert_same(bytes, &payload(seed, len));
}

#[track_caller]
pub fn assert_blank(bytes: &[u8]) {
    assert_same(bytes, &blank(bytes.len()));
}

/// Unlike `assert_eq!`, this does not print megabytes.
#[track_caller]
pub fn assert_same(found: &[u8], expected: &[u8]) {
    assert_eq!(found.len(), expected.len(), "the length is wrong");
    if found != expected {
        let wrong = || (0..found.len()).filter(|&at| found[at] != expected[at]);
        panic!("{} of {} bytes are wrong, from {:?}", wrong().count(), found.len(), wrong().next());
    }
}
