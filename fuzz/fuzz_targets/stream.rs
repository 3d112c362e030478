//! All that a peer says, among a session's own calls and the traffic of a good peer.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    stratos::fuzzing::stream(data);
});
