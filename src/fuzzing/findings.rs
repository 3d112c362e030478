//! Ways in which a bad peer could harm the others. [`Attack::end`] checks that the good peer is still served.

use bytemuck::Zeroable;
use ntest::timeout;
use stratos_drivers::Lane;

use super::buffer::{Guarded, MAX_LEN};
use super::rig::{MEMORY, NETWORK, Rig, SECOND};
use super::stream::Attack;
use crate::protocol::fuzzing::{Cancel, Grant, Rogue, Slice, head_of, request};
use crate::{Qos, Session};

fn attack() -> Attack {
    Attack::new(Rig::new(Session::builder(), NETWORK), false)
}

/// Has the bad peer send a message on flow 0 and take it back, for each of these numbers.
fn send_and_cancel(attack: &Attack, numbers: std::ops::Range<u32>) {
    for seq in numbers {
        attack.link.send(Lane::Main, &[request(0, seq, 0, 1, None), head_of(Cancel { id: 0 })].concat(), 0);
        attack.rig.settle();
    }
}

#[test]
#[timeout(60_000)]
fn a_peer_that_reads_nothing_cannot_pile_up_answers() {
    let attack = attack();
    attack.link.incoming(Lane::Express).is_full = true;
    send_and_cancel(&attack, 0..20_000);
    assert!(attack.link.is_cut(), "it has spent credit that it cannot have heard of");
    attack.end();
}

#[test]
#[timeout(60_000)]
fn a_peer_that_reads_late_gets_its_credit() {
    let attack = attack();
    // This earns it 8,192 envelopes, most of which it then spends while it reads nothing.
    send_and_cancel(&attack, 0..200);
    attack.link.incoming(Lane::Express).is_full = true;
    send_and_cancel(&attack, 200..8000);
    attack.link.incoming(Lane::Express).is_full = false;
    attack.rig.settle();
    let mut rogue = Rogue::new(false);
    std::iter::from_fn(|| attack.link.take(Lane::Express)).for_each(|head| rogue.hear(&head));
    assert!(rogue.envelopes(Lane::Main) >= 8000 + 8192 / 2);
    attack.end();
}

#[test]
#[timeout(60_000)]
fn a_peer_that_grants_byte_by_byte_cannot_pile_up_records() {
    let mut attack = Attack::new(Rig::new(Session::builder(), MEMORY), true);
    let flow = attack.program.flow(0).clone();
    attack.program.send(&flow, attack.peer, Guarded::new(20_000, 1));
    drop(flow);
    let id = u64::from_le_bytes(attack.link.take(Lane::Main).unwrap()[25..33].try_into().unwrap());
    for lane in Lane::BOTH {
        attack.link.incoming(lane).is_full = true;
    }
    for upto in 1..10_000 {
        let grant = Grant { id, upto, end: 20_000, flags: Grant::HAS_KEY, ..Grant::zeroed() };
        attack.link.send(Lane::Express, &head_of(grant), 0);
        attack.rig.settle();
    }
    attack.link.incoming(Lane::Express).is_full = false;
    attack.rig.settle();
    // Each push is told of in 17 bytes.
    let pushes = std::iter::from_fn(|| attack.link.take(Lane::Express)).map(|head| head.len()).sum::<usize>() / 17;
    assert!((1000..1100).contains(&pushes), "{pushes}");
    attack.end();
}

/// The bad peer takes 1,000 s over the first slice of a tight message, which is all that the rail has measured.
fn answer_late(len: usize) -> Attack {
    let mut attack = attack();
    attack.program.flow(1).set_qos(Qos::priority(100)).unwrap();
    attack.program.receive(0, Some(attack.peer), None, Guarded::new(len, 1));
    attack.link.send(Lane::Main, &request(0, 0, 0, len as u64, None), 0);
    attack.rig.settle();
    attack.rig.pass(1000 * SECOND);
    attack.link.send(Lane::Main, &head_of(Slice { id: 0, offset: 0 }), *NETWORK.tight_slice.start());
    attack.rig.settle();
    assert!(!attack.link.is_cut());
    attack
}

#[test]
#[timeout(60_000)]
fn a_peer_that_once_answered_late_cannot_sit_on_the_window() {
    answer_late(MAX_LEN).end();
}

#[test]
#[timeout(60_000)]
fn a_peer_that_once_answered_late_cannot_pause_the_rail_for_long() {
    let mut attack = answer_late(*NETWORK.tight_slice.start());
    attack.program.receive(0, Some(attack.peer), None, Guarded::new(MAX_LEN, 1));
    attack.link.send(Lane::Express, &request(0, 1, 1, MAX_LEN as u64, Some(200)), 0);
    attack.rig.settle();
    attack.end();
}
