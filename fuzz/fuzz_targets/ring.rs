//! The contents of a ring in shared memory.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    stratos_drivers::fuzzing::ring(data);
});
