//! A member that says what it likes on an open link, while the program and a good peer go about their work.

use std::io::ErrorKind;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use stratos_drivers::Lane;

use super::buffer::Guarded;
use super::cable::End;
use super::card::Answer;
use super::input::Input;
use super::program::{LENGTHS, Program, choose_qos};
use super::rig::{Rig, SECOND, step};
use crate::Peer;
use crate::protocol::fuzzing::{self, Rogue};

pub struct Attack {
    /// After a panic, closing would wait, or panic again.
    pub rig: ManuallyDrop<Rig>,
    pub program: ManuallyDrop<Program>,
    /// The bad peer: its end of the link, the victim's handle of it, and what it knows.
    pub link: End,
    pub peer: Peer,
    rogue: Rogue,
    /// How many came before it.
    lost: u64,
    closing: bool,
}

/// The records are right for the state of the link, but for a field here and there. Gives how many long messages got
/// through.
pub fn stream(data: &[u8]) -> usize {
    let input = &mut Input(data);
    let (rig, inline) = Rig::chosen(input);
    let mut attack = Attack::new(rig, !input.one_in(3));
    while !input.is_empty() {
        match input.below(32) {
            0..=15 => attack.speak(input),
            16..=25 => attack.program.call(attack.peer, input),
            26..=28 => attack.meddle(input, inline),
            _ => attack.go_about(input),
        }
        match input.below(8) {
            0 | 1 => {}
            2 => _ = step(&attack.rig.victim),
            3 => attack.rig.pass(input.pick(&[1000, 50_000, 1_000_000, 40_000_000, 2 * SECOND, 1000 * SECOND])),
            _ => attack.rig.settle(),
        }
        attack.take_stock();
    }
    attack.end()
}

/// Heads are the input's own bytes, and arrive with a rendezvous under way in each direction. Gives how many of them
/// start with a record.
pub fn records(data: &[u8]) -> usize {
    let (input, mut count) = (&mut Input(data), 0);
    let mut attack = Attack::new(Rig::chosen(input).0, true);
    let (flow, peer) = (attack.program.flow(0).clone(), attack.peer);
    attack.program.send(&flow, peer, Guarded::new(40_000, 1));
    drop(flow);
    (0..2).for_each(|_| attack.program.receive(0, Some(peer), None, Guarded::new(20_000, 1)));
    attack.link.send(Lane::Main, &fuzzing::request(0, 0, 0, 20_000, None), 0);
    while !input.is_empty() && !attack.link.is_cut() {
        attack.rig.settle();
        let (lane, payload) = (input.pick(&Lane::BOTH), input.pick(&[0, 0, 0, 0, 1, 10_000, 20_000, u32::MAX]));
        let head = input.bytes(127);
        count += usize::from(fuzzing::reads_as_written(head));
        attack.link.send(lane, head, payload as usize);
    }
    attack.end();
    count
}

impl Attack {
    pub fn new(rig: Rig, has_regions: bool) -> Attack {
        let (rig, link) = (ManuallyDrop::new(rig), End::new(has_regions));
        let (program, peer) = (ManuallyDrop::new(Program::new(&rig.victim)), rig.admit([0; 16], &link));
        Attack { rig, program, link, peer, rogue: Rogue::new(has_regions), lost: 0, closing: false }
    }

    fn speak(&mut self, input: &mut Input<'_>) {
        let lane = input.pick(&Lane::BOTH);
        let (head, payload) = self.rogue.compose(lane, input);
        if !head.is_empty() {
            self.link.send(lane, &head, payload);
        }
    }

    /// Has the link misbehave: its lanes fill, stall or break, and its regions are awkward.
    fn meddle(&mut self, input: &mut Input<'_>, inline: bool) {
        let lane = input.pick(&Lane::BOTH);
        match (input.below(32), &self.link.card) {
            (0..=7, _) => self.link.incoming(lane).is_full = input.one_in(3),
            (8..=13, _) if !inline => self.link.outgoing(lane).withheld = input.pick(&[0, 0, 1, 3000]),
            (14, _) if input.one_in(2) => self.link.hang_up(),
            (14, _) => {
                self.link.outgoing(lane).ended = Some(input.pick(&[ErrorKind::InvalidData, ErrorKind::TimedOut]))
            }
            (15, _) => _ = self.link.incoming(lane).ended.get_or_insert(ErrorKind::BrokenPipe),
            (16..=22, Some(card)) => card.lock().finish(input.below(8)),
            (_, Some(card)) => {
                use Answer::*;
                let answers = [(); 4].map(|()| input.pick(&[Accept, Late, Again, Refuse, Accept, Late, Again, Late]));
                card.lock().answers = answers.into_iter().chain(input.one_in(8).then_some(Fail)).collect();
            }
            (_, None) => {}
        }
    }

    /// The good peer's traffic, and the start of a close.
    fn go_about(&mut self, input: &mut Input<'_>) {
        match input.below(32) {
            _ if self.closing => {}
            0..=17 => self.rig.start_good_transfer(input.below(2), input.pick(&LENGTHS)),
            18..=28 => self.rig.set_good_qos(input.below(2), choose_qos(input)),
            29 | 30 => self.rig.check_good_peer(),
            _ => {
                self.rig.check_good_peer();
                self.closing = true;
                self.rig.victim.shared.lock().begin_close();
            }
        }
    }

    /// The bad peer reads its link and the program collects its requests. A new bad peer replaces one that has gone.
    fn take_stock(&mut self) {
        for lane in Lane::BOTH {
            std::iter::from_fn(|| self.link.take(lane)).for_each(|head| self.rogue.hear(&head));
        }
        // A violation leaves its frame half handled, until the link has closed.
        if self.link.card.as_ref().is_none_or(|card| !card.lock().is_closing) {
            self.rig.victim.shared.lock().core.check_invariants();
        }
        self.program.collect(&self.link);
        if self.link.is_cut() && !self.closing {
            self.see_off();
            let has_regions = self.link.card.is_some();
            (self.link, self.rogue, self.lost) = (End::new(has_regions), Rogue::new(has_regions), self.lost + 1);
            self.peer = self.rig.admit(u128::from(self.lost).to_le_bytes(), &self.link);
        }
    }

    /// The bad peer's link ends, and so does every request that names it.
    fn see_off(&mut self) {
        self.link.hang_up();
        self.rig.run_until("a request that names the bad peer", |_| {
            self.program.collect(&self.link);
            self.link.is_cut() && !self.program.waits_for_bad_peer()
        });
    }

    /// The good peer is served both while the bad one is silent and after it has gone, and nothing is left to do.
    pub fn end(mut self) -> usize {
        for has_gone in [false, true] {
            if has_gone {
                self.see_off();
            }
            if !self.closing {
                self.rig.check_good_peer();
            }
        }
        let count = self.program.long_transfers;
        ManuallyDrop::into_inner(self.program).end(&self.link);
        self.rig.run_until("some work", |rig| !rig.victim.shared.lock().core.is_busy());
        let shared = Arc::downgrade(&self.rig.victim.shared);
        ManuallyDrop::into_inner(self.rig).end();
        assert_eq!(shared.strong_count(), 0, "the session has leaked");
        count
    }
}

#[cfg(test)]
mod tests {
    use ntest::timeout;

    use super::*;
    use crate::fuzzing::run_seeded;

    #[test]
    #[timeout(120_000)]
    fn random_streams_harm_only_their_own_link() {
        assert!(run_seeded(stream, 300, 2000) > 30);
    }

    #[test]
    #[timeout(120_000)]
    fn random_records_harm_only_their_own_link() {
        assert!(run_seeded(records, 300, 200) > 5);
    }
}
