//! The copy hint chooses how a large message moves, and never what arrives.

use ntest::timeout;
use stratos::sim::Model;
use stratos::{Copying, Qos};

use crate::rig::*;

/// The bytes of a message that go straight from buffer to buffer, given the hints of its sender and its receiver.
fn copied_directly(model: Model, [sender, receiver]: [Copying; 2], len: usize) -> usize {
    let rig = Rig::on(2, model);
    let route = rig.route(0, 1, Qos::fifo().with_copying(sender)).received_as(Qos::fifo().with_copying(receiver));
    route.transfer(len).arrival();
    rig.settle().iter().filter(|transit| transit.head == 0).map(|transit| transit.payload).sum()
}

fn rdma() -> Model {
    Model::default().rdma()
}

#[test]
#[timeout(120_000)]
fn with_no_hint_only_long_messages_go_from_buffer_to_buffer() {
    assert_eq!(copied_directly(rdma(), [Copying::Auto; 2], SMALL + 1), 0);
    assert_eq!(copied_directly(rdma(), [Copying::Auto; 2], MIB), MIB);
}

#[test]
#[timeout(120_000)]
fn the_copy_hint_at_either_end_keeps_a_message_in_the_links_own_buffers() {
    let others = [Copying::Auto, Copying::ZeroCopy];
    for hints in others.into_iter().flat_map(|other| [[Copying::Copy, other], [other, Copying::Copy]]) {
        assert_eq!(copied_directly(rdma(), hints, MIB), 0, "{hints:?}");
    }
}

#[test]
#[timeout(120_000)]
fn the_zero_copy_hint_at_either_end_applies_to_every_message_over_8_kib() {
    for hints in [[Copying::ZeroCopy, Copying::Auto], [Copying::Auto, Copying::ZeroCopy]] {
        assert_eq!(copied_directly(rdma(), hints, SMALL), 0, "{hints:?}");
        assert_eq!(copied_directly(rdma(), hints, SMALL + 1), SMALL + 1, "{hints:?}");
    }
}

#[test]
#[timeout(120_000)]
fn the_zero_copy_hint_does_no_harm_on_a_link_that_has_no_regions() {
    assert_eq!(copied_directly(Model::default(), [Copying::ZeroCopy; 2], MIB), 0);
}
