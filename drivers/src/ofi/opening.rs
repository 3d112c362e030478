//! From a side channel to an open link, and the records that come on it.
//!
//! The ends swap hellos. The dialler then probes both lanes, and the other end answers once both probes have come. So a
//! link that opens has a fabric that works, and a stranger who cannot reach that is sent nothing on it.

use std::io;
use std::time::Instant;

use super::hub::{Hub, check_descriptors};
use super::port::Port;
use super::routes::Pair;
use super::side::Side;
use super::stall::Stall;
use super::state::{Stage, State, Track};
use super::wire::{Hello, Record};
use crate::door::refused;
use crate::system::{invalid, random_bytes};
use crate::{Lane, Link, LinkId};

/// What a provider may need for a link: a connection for each lane. One that runs out may wait for ever.
const DESCRIPTORS: usize = 2;

/// The most records read from one lane in one poll, so that a flood cannot hold the driver.
const MAX_RECORDS: usize = 256;

impl Hub {
    /// Takes over a side channel that has opened. `dialled` is the pair of cards, if this end dialled.
    pub(super) fn adopt(&mut self, id: LinkId, side: Link, dialled: Option<Pair>) -> io::Result<()> {
        let (token, ports) = (u64::from_ne_bytes(random_bytes()?), &self.shared.ports);
        let ([first, second], [first_in, second_in]) = (side.senders, side.receivers);
        let tracks = [
            Track::new(ports[0][0].bounds, Side::new(first, first_in)),
            Track::new(ports[0][1].bounds, Side::new(second, second_in)),
        ];
        let has_bell = ports[0][0].endpoint.descriptor().is_none();
        let mut state = State::new(token, dialled.map(|(ours, _)| ours), has_bell, tracks);
        if let Some((ours, theirs)) = dialled {
            check_descriptors(DESCRIPTORS)?;
            state.say_hello(theirs as u8, &ports[ours]);
        }
        self.links.resize_with(self.links.len().max(id + 1), || None);
        self.links[id] = Some(Box::new(state));
        self.by_token.insert(token, id);
        Ok(())
    }
}

impl State {
    fn say_hello(&mut self, card: u8, ports: &[Port; 2]) {
        let provider = ports[0].endpoint.domain.device.provider().as_bytes();
        let names = ports.each_ref().map(|port| &port.endpoint.name[..]);
        self.tracks[0].side.say(Record::Hello(Hello { card, token: self.token, provider, names }));
    }

    /// Reads on in a lane of the side channel.
    pub(super) fn read_side(&mut self, lane: Lane, ports: &mut [[Port; 2]]) {
        let mut bytes = Vec::new();
        for _ in 0..MAX_RECORDS {
            let handled = match self.tracks[lane as usize].side.hear(&mut bytes) {
                Ok(true) => Record::parse(&bytes).and_then(|record| self.handle_record(lane, record, ports)),
                Ok(false) => return,
                Err(error) => Err(error),
            };
            handled.unwrap_or_else(|error| self.break_off(error));
        }
    }

    fn handle_record(&mut self, lane: Lane, record: Record<'_>, ports: &mut [[Port; 2]]) -> io::Result<()> {
        match (record, self.stage, lane) {
            (Record::Repeat(tally, bytes), Stage::Probing | Stage::Open, _) => {
                return self.handle_bytes(lane, tally, bytes);
            }
            _ if self.ending.is_some() => {}
            (Record::Hello(hello), Stage::Greeting, Lane::Express) => return self.handle_hello(hello, ports),
            (Record::Refusal, Stage::Greeting, Lane::Express) => return Err(refused()),
            (_, Stage::Greeting, _) | (_, _, Lane::Main) => return Err(invalid("a record is out of place")),
            (Record::Regions(name), Stage::Open, _) if self.their_bulk.is_none() => self.their_bulk = Some(name.into()),
            (Record::Bell(tallies), ..) => {
                Lane::BOTH.into_iter().try_for_each(|lane| self.handle_bytes(lane, tallies[lane as usize], &[]))?;
            }
            (Record::Missing, ..) => self.repairs = [true; 2],
            (Record::Call, ..) => self.tracks[0].side.say(Record::Echo),
            (Record::Echo, stage, _) => {
                self.stalls.iter_mut().for_each(|stall| stall.handle_echo(Instant::now()));
                let probes_again = self.has_dialled && stage == Stage::Probing;
                self.tracks.iter_mut().for_each(|track| track.owes_probe |= probes_again && !track.has_heard);
            }
            _ => return Err(invalid("a record is out of place")),
        }
        Ok(())
    }

    fn handle_hello(&mut self, hello: Hello<'_>, ports: &mut [[Port; 2]]) -> io::Result<()> {
        let provider = ports[0][0].endpoint.domain.device.provider();
        if hello.provider != provider.as_bytes() || (!self.has_dialled && usize::from(hello.card) >= ports.len()) {
            return Err(invalid("it has another provider, or asks for a card that is not here"));
        }
        if !self.has_dialled {
            check_descriptors(DESCRIPTORS).inspect_err(|_| self.tracks[0].side.say(Record::Refusal))?;
            self.card = hello.card.into();
            self.say_hello(hello.card, &ports[self.card]);
        }
        (self.stage, self.their_token) = (Stage::Probing, hello.token);
        self.tracks.iter_mut().zip(hello.names).for_each(|(track, name)| track.name = name.into());
        Ok(())
    }

    /// Takes the probing as far as it can go.
    pub(super) fn probe(&mut self, ports: &mut [Port; 2]) -> io::Result<()> {
        let has_heard = self.tracks.iter().all(|track| track.has_heard);
        if !self.has_dialled && !has_heard {
            return Ok(());
        }
        for (lane, port) in Lane::BOTH.into_iter().zip(ports) {
            let track = &mut self.tracks[lane as usize];
            if track.destination.is_none() {
                (track.destination, track.owes_probe) = (Some(port.destination(&track.name)?), true);
            } else if self.has_dialled && has_heard {
                track.owes_probe = false;
            }
            self.flush(lane, port);
        }
        if has_heard && self.tracks.iter().all(|track| !track.owes_probe) {
            self.stage = Stage::Open;
            self.stalls.iter_mut().for_each(Stall::note_progress);
        }
        Ok(())
    }
}
