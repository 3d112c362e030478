//! One flow's messages to and from one peer, which are matched in the order sent.

use std::collections::VecDeque;

use stratos_drivers::Lane;
use stratos_strategies::{Class, Urgency};

use super::link::{LinkState, Placement};
use super::{Channel, FlowId, RequestId};

/// A send whose envelope has not left.
#[derive(Clone, Copy)]
pub(super) struct Queued {
    /// `None` once cancelled.
    pub request: Option<RequestId>,
    pub flow: FlowId,
    pub order: u64,
    pub len: usize,
    pub is_contiguous: bool,
    pub class: Class,
    pub priority: Option<i32>,
    pub synchronous: bool,
    pub channel: Channel,
}

#[derive(Default)]
pub(super) struct Stream {
    pub label: u32,
    /// Numbers are given as envelopes leave, so a cancelled send leaves no gap.
    pub next_seq: u32,
    pub expected_seq: u32,
    /// By order of collectives, and then by way: how many messages have been planned.
    pub numbered: [[u64; 2]; 2],
    /// The head is never a cancelled send.
    queue: VecDeque<Queued>,
    /// The order and class of each queued message that outranks all behind it. The first outranks the whole queue.
    lenders: VecDeque<(u64, Class)>,
    /// The main-lane packet, counted from 1, that took its last envelope there, and the link of that lane.
    pub last_main_packet: u64,
    pub last_main_link: u8,
    pub placement: Placement,
    /// The lane on which the head lacks credit.
    pub lacks_credit: Option<Lane>,
    /// Held back by the flow's rate cap.
    pub paced: bool,
}

fn precedence(class: &Class) -> (Urgency, i64) {
    (class.urgency, class.rank)
}

impl Stream {
    pub fn new(label: u32) -> Stream {
        Stream { label, ..Stream::default() }
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.queue.is_empty()
    }

    /// Whether one of its envelopes is in a packet that the driver has not taken whole, given its `last_main_link`.
    #[inline]
    pub fn is_held_up(&self, link: &LinkState) -> bool {
        self.last_main_packet > link.main_packets
    }

    /// One of its envelopes is in the next packet of the main lane of the link with this number.
    #[inline]
    pub fn note_packet(&mut self, link: &LinkState, number: u8) {
        (self.last_main_packet, self.last_main_link) = (link.main_packets + 1, number);
    }

    #[inline]
    pub fn take_seq(&mut self) -> u32 {
        let seq = self.next_seq;
        self.next_seq = seq.wrapping_add(1);
        seq
    }

    /// The next send, and the class that it travels in: the best of all that wait behind it.
    #[inline]
    pub fn head(&self) -> Option<(&Queued, Class)> {
        Some((self.queue.front()?, self.lenders.front()?.1))
    }

    /// Queues a send, and says whether that changes the head or its class.
    #[inline]
    pub fn push(&mut self, send: Queued) -> bool {
        let before = self.lenders.front().map(|lender| lender.1);
        while self.lenders.back().is_some_and(|last| precedence(&last.1) <= precedence(&send.class)) {
            self.lenders.pop_back();
        }
        self.lenders.push_back((send.order, send.class));
        self.queue.push_back(send);
        before != Some(self.lenders[0].1)
    }

    /// Removes the head.
    #[inline]
    pub fn pop(&mut self) {
        while let Some(gone) = self.queue.pop_front() {
            self.lenders.pop_front_if(|lender| lender.0 == gone.order);
            if self.queue.front().is_none_or(|next| next.request.is_some()) {
                break;
            }
        }
    }

    /// Cancels the queued send of this order. It keeps its place, so that this is quick, until it is the head.
    pub fn cancel(&mut self, order: u64) {
        match self.queue.binary_search_by_key(&order, |send| send.order).expect("the send is queued") {
            0 => self.pop(),
            index => self.queue[index].request = None,
        }
    }

    /// The sends that were not cancelled, each with its order.
    pub fn sends(&self) -> impl Iterator<Item = (RequestId, u64)> {
        self.queue.iter().filter_map(|send| Some((send.request?, send.order)))
    }

    /// Empties the queue, and gives the sends that were not cancelled.
    pub fn drain(&mut self) -> Vec<(RequestId, Queued)> {
        self.lenders.clear();
        self.queue.drain(..).filter_map(|send| Some((send.request?, send))).collect()
    }
}
