//! Which wire carries what.

use stratos::{Error, Priority, Qos};

use crate::support::*;
use crate::wires::*;

on_networks! {
    a_large_message_uses_both_wires_and_arrives_intact: [thread_on, thread_off],
    a_pinned_flow_leaves_the_other_wire_quiet: [thread_on],
}

/// More than the grants, acknowledgements and probes that go with [`BULK`] on a wire that has none of its payload.
const CHATTER: usize = BULK / 32;

fn a_large_message_uses_both_wires_and_arrives_intact(job: Job) {
    on_two_wires(job).pair(|me, peer| {
        await_both_links(me, peer);
        // An urgent flow makes the slices and the windows tight.
        for qos in [Qos::fifo(), Qos::priority(Priority::HIGH)] {
            let _other = me.session.flow(1, qos)?;
            let sent = bytes_sent_by(me, || me.exchange(&me.flow, peer, 0, BULK));
            assert!(sent.iter().all(|&bytes| bytes > CHATTER), "{sent:?}");
            assert!((BULK..BULK * 3 / 2).contains(&sent.iter().sum::<usize>()), "{sent:?}");
        }
        me.meet();
        Ok(())
    });
}

fn a_pinned_flow_leaves_the_other_wire_quiet(job: Job) {
    on_two_wires(job).pair(|me, peer| {
        await_both_links(me, peer);
        assert!(WIRES.iter().all(|wire| me.session.rails().iter().any(|rail| rail == wire)));
        assert_is!(me.session.flow(1, Qos::fifo().with_rail("wire3")), Err(Error::Invalid { .. }));
        let flow = me.session.flow(1, Qos::fifo())?;
        for (wire, qos) in [0, 1].into_iter().flat_map(|wire| [(wire, Qos::fifo()), (wire, Qos::latency())]) {
            flow.set_qos(qos.with_rail(WIRES[wire]))?;
            // Half the bytes are in eager messages.
            let sent = bytes_sent_by(me, || {
                me.exchange(&flow, peer, 0, BULK / 8);
                (0..512).for_each(|tag| me.exchange(&flow, peer, tag, 4 * KIB));
            });
            assert!(sent[wire] > BULK / 4 - KIB && sent[1 - wire] < CHATTER, "{sent:?} when pinned to {wire}");
        }
        Ok(())
    });
}
