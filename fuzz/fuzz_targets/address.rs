//! Addresses, and the drivers' routes to them.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    stratos::fuzzing::address(data);
});
