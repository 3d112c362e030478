//! A key in a file joins processes that were started apart, and shows nowhere.

use std::path::{Path, PathBuf};
use std::{env, fs, process};

use stratos::{Any, Builder, Key, Qos, Session};

use crate::support::*;

on_rows! {
    a_key_file_joins_processes_started_apart: [thread_on] [shm, tcp, ofi_tcp, ofi_shm],
    the_key_shows_in_no_output_error_address_or_command_line: [thread_on] [shm, tcp, ofi_tcp, ofi_shm],
}

/// Rank 0 saves a new key, and rank 2 another. Each rank's `STRATOS_KEY_FILE` names the nearest at or below it.
fn share_key_files(me: &Rank) -> PathBuf {
    let owner = me.gather(process::id())[me.index & !1];
    let path = env::temp_dir().join(format!("stratos-test-key-{owner}"));
    if owner == process::id() {
        Key::random().unwrap().save(&path).unwrap();
    }
    set_variable("STRATOS_KEY_FILE", &path);
    me.meet_idle();
    path
}

fn remove_key_files(me: &Rank, path: &Path) {
    me.meet_idle();
    if me.index.is_multiple_of(2) {
        fs::remove_file(path).unwrap();
    }
}

/// It is given no key.
fn builder(me: &Rank) -> Builder {
    Session::builder().drivers(me.driver()).listen(LOOPBACK)
}

fn a_key_file_joins_processes_started_apart(job: Job) {
    job.unlinked().run(3, |me| {
        let path = share_key_files(me);
        let session = if me.leads() { builder(me).build() } else { builder(me).build_from_env() }?;
        assert_eq!(session.key().to_bytes(), Key::load(&path)?.to_bytes());
        assert_eq!(me.builder().build()?.key().to_bytes(), me.session.key().to_bytes(), "the builder's comes first");
        remove_key_files(me, &path);

        let (flow, address) = (session.flow(0, Qos::fifo())?, me.addresses_of(&session).swap_remove(0));
        match me.index {
            0 => expect_payload(&flow, flow.probe(Any, Any)?.peer(), 0, MIB),
            1 => send_payload(&flow, session.connect(&address)?, 0, MIB),
            _ => assert_is!(session.connect(&address), Err(ref error) if error.to_string().contains("another key")),
        }
        me.meet_idle();
        assert_eq!(session.peers().len(), usize::from(me.index < 2));
        me.meet_idle();
        Ok(())
    });
}

/// Whether six bytes on end of the key are there: as they are, in hex, or as `Debug` lists them.
fn shows(key: &Key, text: &[u8]) -> bool {
    let squeezed: Vec<_> = text.iter().filter(|byte| !byte.is_ascii_whitespace()).map(u8::to_ascii_lowercase).collect();
    let has = |text: &[u8], form: &[u8]| text.windows(form.len()).any(|window| window == form);
    key.to_bytes().windows(6).any(|part| {
        let listed = Vec::from_iter(part.iter().map(u8::to_string)).join(",");
        has(text, part) || has(&squeezed, hex::encode(part).as_bytes()) || has(&squeezed, listed.as_bytes())
    })
}

fn the_key_shows_in_no_output_error_address_or_command_line(job: Job) {
    job.unlinked().run(3, |me| {
        let path = share_key_files(me);
        let (session, key, contents) = (builder(me).build()?, Key::load(&path)?, fs::read_to_string(&path)?);
        assert!(shows(&key, contents.as_bytes()) && shows(&key, format!("{:#?}", key.to_bytes()).as_bytes()));
        let (events, flow) = (session.events(), session.flow(0, Qos::fifo())?);
        let addresses = me.addresses_of(&session);
        let dials = Vec::from_iter(addresses.iter().map(|address| session.connect(address)));
        let mut errors = Vec::from_iter(dials.iter().filter_map(|dial| dial.clone().err()));
        assert!(!errors.is_empty());

        // A file with a digit too many or too few is nearly the key.
        me.meet_idle();
        if me.index != 1 {
            for damaged in [format!("{}0", contents.trim()), contents.trim()[1..].into(), format!("x{contents}")] {
                fs::write(&path, damaged)?;
                errors.extend([Key::load(&path).unwrap_err(), builder(me).build().unwrap_err()]);
            }
        }
        remove_key_files(me, &path);

        let told = Vec::from_iter(std::iter::from_fn(|| events.test().unwrap()));
        let (with_key, request) = (builder(me).key(key.clone()), flow.irecv(Any, Any, blank(8))?);
        let mut texts = vec![format!("{:#?}", (&key, &with_key, &session, &flow, &request, &events, &told, &dials))];
        texts.extend(addresses.iter().map(|address| format!("{address} {address:?}")));
        texts.extend(errors.iter().map(|error| format!("{error} {error:?}")));
        texts.iter().for_each(|text| assert!(!shows(&key, text.as_bytes()), "{text}"));
        for file in ["/proc/self/cmdline", "/proc/self/environ", "/proc/self/maps", "/proc/net/unix"] {
            assert!(!shows(&key, &fs::read(file)?), "in {file}");
        }
        me.meet_idle();
        Ok(())
    });
}
