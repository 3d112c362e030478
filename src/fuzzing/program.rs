//! The calls that the victim's own program makes while a bad peer talks to it.

use super::buffer::{Guarded, MAX_LEN};
use super::cable::End;
use super::input::Input;
use super::rig::{GOOD_LABEL, is_done};
use crate::{Copying, Flow, Group, Message, Peer, Qos, Request, Sender, Session, raw};

/// Lengths on both sides of each threshold.
pub const LENGTHS: [usize; 12] = [0, 1, 8, 100, 5000, 8192, 8193, 16_384, 20_000, 32_769, 40_001, MAX_LEN];

/// Keeps one input quick.
const MAX_REQUESTS: usize = 400;

enum Posted {
    Send(raw::Request, Guarded),
    Receive(raw::Request, Guarded),
    /// A collective, or a receive that allocates.
    Owning(Request<Vec<u8>>),
    Claim(Request<Message>),
}

pub struct Program {
    session: Session,
    /// By label. There are none once the session is closing.
    flows: Vec<Flow>,
    /// Each request, and whether it names the bad peer.
    posted: Vec<(Posted, bool)>,
    claimed: Vec<Message>,
    /// How many sends and receives have been completed by a rendezvous.
    pub long_transfers: usize,
}

/// Any QoS but a rate cap.
pub fn choose_qos(input: &mut Input<'_>) -> Qos {
    let qos = match input.below(6) {
        0 => Qos::fifo(),
        1 => Qos::latency(),
        2 => Qos::rate(),
        _ => Qos::priority(input.pick(&[100, -100, 0, 1, i32::MAX, i32::MIN])),
    };
    let qos = qos.with_copying(input.pick(&[Copying::Auto, Copying::Auto, Copying::ZeroCopy, Copying::Copy]));
    if input.one_in(4) { qos.with_weight(input.pick(&[2, u16::MAX])) } else { qos }
}

fn choose_buffer(input: &mut Input<'_>) -> Guarded {
    Guarded::new(input.pick(&LENGTHS), input.pick(&[1, 1, 1, 1, 1, 1, 3, 40]))
}

impl Program {
    pub fn new(session: &Session) -> Program {
        let flows = (0..GOOD_LABEL).map(|label| session.flow(label, Qos::fifo()).expect("it is open")).collect();
        Program { session: session.clone(), flows, posted: Vec::new(), claimed: Vec::new(), long_transfers: 0 }
    }

    pub fn flow(&self, label: u32) -> &Flow {
        &self.flows[label as usize]
    }

    pub fn send<'a>(&mut self, sender: impl Into<Sender<'a>>, to: Peer, mut buffer: Guarded) {
        // SAFETY: the buffer is kept until the request is over.
        if let Ok(Some(request)) = unsafe { raw::isend(sender, to, 0, buffer.lend()) } {
            self.posted.push((Posted::Send(request, buffer), true));
        }
    }

    pub fn receive(&mut self, label: u32, from: Option<Peer>, tag: Option<u64>, mut buffer: Guarded) {
        // SAFETY: as above.
        if let Ok(request) = unsafe { raw::irecv(self.flow(label), from, tag, buffer.lend()) } {
            self.posted.push((Posted::Receive(request, buffer), from.is_some()));
        }
    }

    /// Makes one call. It may fail, since the bad peer may have gone or the session be closing.
    pub fn call(&mut self, bad: Peer, input: &mut Input<'_>) {
        let label = input.pick(&[0, 0, 0, 1, 1, 2]);
        let (flow, pattern) = (self.flow(label).clone(), input.below(8));
        let (from, tag) = ((pattern & 1 == 0).then_some(bad), [None, None, Some(0), Some(1)][pattern / 2]);
        let mut keep = |posted: Option<Posted>, named| self.posted.extend(posted.map(|posted| (posted, named)));
        match input.below(22) {
            0 => keep(flow.iclaim(from, tag).ok().map(Posted::Claim), from.is_some()),
            1 => keep(flow.irecv_vec(from, tag).ok().map(Posted::Owning), from.is_some()),
            2 => keep(start_collective(&flow, bad, input).map(Posted::Owning), true),
            3 => _ = flow.try_probe(from, tag),
            4 | 5 => receive_at_once(&flow, bad, input),
            6 => self.take_claimed(input),
            7 | 8 => self.cancel(input.below(256)),
            9..=11 => {
                let qos = choose_qos(input);
                _ = flow.set_qos(if input.one_in(4) {
                    qos.with_rate_cap(input.pick(&[1 << 20, 1 << 30]))
                } else {
                    qos
                });
            }
            12 if self.session.shared.lock().core.check_open(None).is_ok() => {
                drop((flow, self.flows.remove(label as usize)));
                self.flows.insert(label as usize, self.session.flow(label, Qos::fifo()).expect("it is open"));
            }
            _ if self.posted.len() >= MAX_REQUESTS => {}
            12..=16 => self.receive(label, from, tag, choose_buffer(input)),
            17 => {
                let (count, len) = input.pick(&[(5, 8192), (3, 20_000), (90, 8)]);
                (0..count).for_each(|_| self.send(&flow, bad, Guarded::new(len, 1)));
            }
            _ => match input.below(8) {
                0 => self.send(flow.synchronous(), bad, choose_buffer(input)),
                1 => self.send(flow.with_priority(input.pick(&[-5, 200])), bad, choose_buffer(input)),
                _ => self.send(&flow, bad, choose_buffer(input)),
            },
        }
    }

    fn take_claimed(&mut self, input: &mut Input<'_>) {
        let Some(message) = self.claimed.pop().filter(|_| !input.one_in(4)) else { return };
        let mut buffer = choose_buffer(input);
        // SAFETY: the buffer is kept until the request is over.
        if let Ok(request) = unsafe { raw::irecv_claimed(message, buffer.lend()) } {
            self.posted.push((Posted::Receive(request, buffer), true));
        }
    }

    fn cancel(&mut self, choice: usize) {
        let Some(index) = choice.checked_rem(self.posted.len()) else { return };
        match &mut self.posted[index].0 {
            Posted::Send(request, _) | Posted::Receive(request, _) => request.cancel(&self.session),
            Posted::Owning(request) => request.cancel(),
            Posted::Claim(request) => request.cancel(),
        }
    }

    /// Collects the requests that are over, and checks and frees their buffers. `link` is the bad peer's.
    pub fn collect(&mut self, link: &End) {
        let is_over = |(posted, _): &mut (Posted, bool)| match posted {
            Posted::Send(request, _) | Posted::Receive(request, _) => request.is_over(&self.session),
            Posted::Owning(request) => is_done(request),
            Posted::Claim(request) => is_done(request),
        };
        for (posted, _) in self.posted.extract_if(.., is_over) {
            let is_send = matches!(posted, Posted::Send(..));
            match posted {
                Posted::Send(request, buffer) | Posted::Receive(request, buffer) => {
                    let lent = link.card.as_ref().is_some_and(|card| card.lock().can_touch(buffer.addresses()));
                    assert!(!lent, "a request is over while the driver has its buffer");
                    let len = request.wait(&self.session).map(|status| status.len());
                    self.long_transfers += usize::from(len.as_ref().is_ok_and(|&len| len > 32 * 1024));
                    buffer.check(if is_send { 0 } else { len.unwrap_or(MAX_LEN) });
                }
                Posted::Owning(request) => drop(request.wait()),
                Posted::Claim(request) => self.claimed.extend(request.wait().map(|(_, message)| message)),
            }
        }
    }

    /// Whether any request that names the bad peer has yet to be collected.
    pub fn waits_for_bad_peer(&self) -> bool {
        self.posted.iter().any(|&(_, named)| named)
    }

    /// Once the bad peer has gone, gives up the other requests, and takes whatever it has left behind.
    pub fn end(mut self, link: &End) {
        (0..self.posted.len()).for_each(|index| self.cancel(index));
        self.collect(link);
        assert!(self.posted.is_empty(), "a request outlives its cancel");
        for flow in &self.flows {
            while let Ok(Some(message)) = flow.try_claim(crate::Any, crate::Any) {
                self.claimed.push(message);
            }
        }
    }
}

fn start_collective(flow: &Flow, bad: Peer, input: &mut Input<'_>) -> Option<Request<Vec<u8>>> {
    let (group, data) = (Group::of_peers(flow, [flow.shared.this, bad]).ok()?, vec![0_u8; input.pick(&LENGTHS)]);
    match input.below(3) {
        2 => group.allreduce_in_place(data, crate::Op::max()).start().ok(),
        root => group.broadcast(root, data).start().ok(),
    }
}

/// The small path, which reads the lane itself.
fn receive_at_once(flow: &Flow, bad: Peer, input: &mut Input<'_>) {
    let capacity = input.pick(&[100, 0, 8, 8192]);
    let mut buffer = Guarded::new(capacity, 1);
    // SAFETY: the buffer outlives the call.
    let len = unsafe { raw::try_recv(flow, &bad, 0, buffer.start(), capacity) };
    assert!(len <= Some(capacity));
    buffer.check(len.unwrap_or(0));
}
