//! Two hosts that each have a bridge with the same address, and one real link.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, TcpListener};

use stratos::{Address, Builder, Error, Qos, Session};

use crate::support::*;

on_rows! {
    hosts_with_the_same_bridge_address_connect_unaided: [thread_on] [tcp, ofi_tcp],
    a_silent_service_on_the_dialler_s_own_bridge_is_not_waited_for: [thread_on] [tcp, ofi_tcp],
    a_failure_to_connect_lists_the_addresses_tried: [thread_on] [tcp, ofi_tcp],
}

/// Every setting is the default, so `shm` and `tcp` are there, and `ofi` if `FI_PROVIDER` is set.
fn unaided(me: &Rank) -> Builder {
    Session::builder().key(me.session.key().clone())
}

fn port_of(me: &Rank, address: &Address) -> u16 {
    listener_of(address, me.driver()).unwrap().parse().unwrap()
}

fn hosts_with_the_same_bridge_address_connect_unaided(job: Job) {
    on_two_hosts(job).unlinked().run(2, |me| {
        // With one port on both hosts, the bridge's address leads the dialler to itself.
        for (port, diallers) in [0, 7000].into_iter().flat_map(|port| [0..1, 1..2, 0..2].map(|ranks| (port, ranks))) {
            let builder =
                if port == 0 { unaided(me) } else { unaided(me).listen((Ipv4Addr::UNSPECIFIED, port).into()) };
            let session = builder.build()?;
            let (events, address) = (session.events(), me.addresses_of(&session).swap_remove(1 - me.index));
            assert!([BRIDGE, WIRE[1 - me.index]].iter().all(|ip| address.to_string().contains(ip)), "{address}");
            if diallers.contains(&me.index) {
                session.connect(&address)?;
            }
            let peer = expect_joined(&events);
            assert_eq!(session.driver(peer), Some(me.driver()));
            me.exchange(&session.flow(0, Qos::fifo())?, peer, 0, MIB);
            me.meet_idle();
            session.close()?;
        }
        Ok(())
    });
}

fn a_silent_service_on_the_dialler_s_own_bridge_is_not_waited_for(job: Job) {
    on_two_hosts(job).unlinked().run(2, |me| {
        let session = unaided(me).listen((Ipv4Addr::UNSPECIFIED, 7000 + me.index as u16).into()).build()?;
        let address = me.addresses_of(&session).swap_remove(1);
        if me.leads() {
            let service = TcpListener::bind((BRIDGE, port_of(me, &address)))?;
            service.set_nonblocking(true)?;
            assert_is!(session.connect_timeout(&address, 5 * NOTICE), Ok(Some(_)));
            assert_is!(service.accept(), Err(ref error) if error.kind() == ErrorKind::WouldBlock);
        }
        me.meet_idle();
        Ok(())
    });
}

fn a_failure_to_connect_lists_the_addresses_tried(job: Job) {
    on_two_hosts(job).unlinked().run(2, |me| {
        let closed = unaided(me).build()?;
        closed.close()?;
        // First nobody listens at the port, and then nothing gets through to one that does.
        for address in [me.addresses_of(&closed).swap_remove(1), me.addresses[1].clone()] {
            if me.leads() {
                let Err(Error::PeerFailed { cause, .. }) = unaided(me).build()?.connect(&address) else { panic!() };
                let places = [WIRE[1], BRIDGE].map(|ip| cause.find(&format!("{ip}:{}: ", port_of(me, &address))));
                assert!(places[0].is_some() && places.is_sorted(), "{cause}");
            }
            me.meet_idle();
            if !me.leads() {
                cut_wire();
            }
            me.meet_idle();
        }
        Ok(())
    });
}
