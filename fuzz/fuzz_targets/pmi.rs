//! PMI lines, from a launcher to a rank and from a rank to the launcher.

#![no_main]

// The command is not a library, and the rest of it is not needed.
#[allow(dead_code)]
#[path = "../../cli/src/run/pmi/mod.rs"]
mod pmi;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    match data {
        [0..128, data @ ..] => stratos::fuzzing::pmi_client(data),
        [_, data @ ..] => pmi::fuzzing::server(data),
        [] => 0,
    };
});
