//! Frames on TCP, and the records in their heads.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    match data {
        [0..64, data @ ..] => stratos_drivers::fuzzing::tcp_frames(data),
        [_, data @ ..] => stratos::fuzzing::records(data),
        [] => 0,
    };
});
