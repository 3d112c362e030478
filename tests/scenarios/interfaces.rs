//! Sessions that keep to the interfaces in `STRATOS_INTERFACES`, on two hosts.

use std::io::ErrorKind;
use std::net::TcpStream;

use stratos::{Error, Qos, Session};

use crate::support::*;

on_rows! {
    a_session_listens_and_dials_only_on_the_listed_interfaces: [thread_on] [tcp],
}

fn a_session_listens_and_dials_only_on_the_listed_interfaces(job: Job) {
    on_two_hosts(job).unlinked().run(2, |me| {
        let keeping_to = |list: &str| {
            set_variable("STRATOS_INTERFACES", list);
            Session::builder().drivers("tcp").key(me.session.key().clone()).build()
        };
        // The wire has the second listener of the one, and the only listener of the other.
        let session = keeping_to(if me.leads() { "absent0,wire" } else { "bridge0,wire" })?;
        let (events, address) = (session.events(), me.addresses_of(&session).swap_remove(1 - me.index));
        if me.leads() {
            let port = listener_of(session.address(), "tcp").unwrap().parse()?;
            for unlisted in [BRIDGE, "127.0.0.1"] {
                assert!(!session.address().to_string().contains(unlisted));
                assert_eq!(TcpStream::connect((unlisted, port)).unwrap_err().kind(), ErrorKind::ConnectionRefused);
            }
            let Err(Error::PeerFailed { cause, .. }) = keeping_to("bridge0")?.connect(&address) else { panic!() };
            assert!(cause.contains("through wire, which STRATOS_INTERFACES does not list"), "{cause}");
            session.connect(&address)?;
        }
        me.exchange(&session.flow(0, Qos::fifo())?, expect_joined(&events), 0, MIB);
        me.meet_idle();
        Ok(session.close()?)
    });
}
