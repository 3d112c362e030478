//! The preambles of TCP connections, and the handshake that follows.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    match data {
        [0..64, data @ ..] => stratos_drivers::fuzzing::tcp_preambles(data),
        [_, data @ ..] => stratos::fuzzing::handshake(data),
        [] => 0,
    };
});
