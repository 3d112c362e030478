//! The thread that receives on one flow, from all peers and in every way, and has each stream checked.

use std::collections::BTreeMap;

use fastrand::Rng;
use stratos::{Any, Error, Event, Events, Flow, Peer, Result, Status, wait_any};

use crate::dice::{Dice, LONGEST};
use crate::member::Member;
use crate::report::Count;
use crate::stream::{Stream, Verdict};

/// The most receives that are posted together.
const BATCH: usize = 4;

pub struct Receiver<'a> {
    member: &'a Member,
    flow: Flow,
    events: Events,
    rng: Rng,
    /// One for each peer, from its joining until its departure has been checked, with the driver's count.
    streams: BTreeMap<Peer, (Stream, Option<Count>)>,
    buffers: Vec<Vec<u8>>,
}

/// Every `Result` here is `Err(Error::Closed)` at worst, which ends a visitor's round.
impl<'a> Receiver<'a> {
    pub fn new(member: &'a Member, flow: Flow, rng: Rng) -> Receiver<'a> {
        Receiver { member, flow, events: member.session.events(), rng, streams: BTreeMap::new(), buffers: Vec::new() }
    }

    pub fn run_round(&mut self) {
        self.buffers = (0..BATCH).map(|_| vec![0; LONGEST]).collect();
        self.streams.values_mut().for_each(|(stream, _)| stream.begin_round());
        match self.receive_all() {
            Ok(()) => assert_eq!(self.flow.try_probe(Any, Any), Ok(None), "a message came after the last"),
            Err(Error::Closed) if !self.member.is_resident() => {}
            Err(error) => panic!("{error}"),
        }
        self.buffers.clear();
    }

    fn receive_all(&mut self) -> Result<()> {
        loop {
            self.follow_events()?;
            let is_open = |peer| self.streams.get(peer).is_none_or(|(stream, _)| !stream.has_ended());
            // Only a resident is sure to send again.
            let may_block = self.member.residents.iter().any(is_open);
            if !may_block && self.member.is_stopping() && self.streams.len() == self.member.residents.len() {
                return Ok(());
            }
            match self.rng.u32(..8) {
                0 if may_block => self.receive_in_two_parts()?,
                1 if may_block => self.claim_and_receive()?,
                2 if may_block => self.receive_or_hear_of_event()?,
                3 | 4 if self.member.has_envelopes_to_spare => self.receive_by_name()?,
                _ => self.post_and_cancel()?,
            }
            self.streams.values_mut().for_each(|(stream, _)| stream.settle());
        }
    }

    fn follow_events(&mut self) -> Result<()> {
        while let Some(event) = self.events.test()? {
            let peer = event.peer();
            self.stream(peer);
            if let Event::Joined { .. } = event {
                continue;
            }
            let error = loop {
                match self.flow.recv_vec(peer, Any) {
                    Ok((status, bytes)) => self.check(Ok(status), &bytes)?,
                    Err(error) => break error,
                }
            };
            let (stream, _) = self.streams.remove(&peer).unwrap();
            match (&event, error) {
                (Event::Left { .. }, Error::PeerLeft { .. }) => self.enforce(peer, stream.check_whole()),
                (Event::Failed { .. }, Error::PeerFailed { .. }) => {}
                (_, Error::Closed) => return Err(Error::Closed),
                (_, error) => panic!("after {event:?}, a receive gave {error:?}"),
            }
        }
        Ok(())
    }

    fn receive_in_two_parts(&mut self) -> Result<()> {
        let mut buffer = self.buffers.pop().unwrap();
        let result = self.flow.recv(Any, Any, &mut buffer.split_at_mut(self.rng.magnitude(20)));
        self.check_and_keep(result, buffer)
    }

    fn claim_and_receive(&mut self) -> Result<()> {
        let message = self.flow.claim(Any, Any)?;
        let mut buffer = vec![0; message.status().len()];
        let result = message.recv(&mut buffer);
        self.check(result, &buffer)
    }

    fn receive_or_hear_of_event(&mut self) -> Result<()> {
        let mut requests = [self.flow.irecv_vec(Any, Any)?, self.events.ready()];
        wait_any(&mut requests);
        let [mut receive, _] = requests;
        receive.cancel();
        match receive.wait() {
            Ok((status, bytes)) => self.check(Ok(status), &bytes),
            Err(failed) => self.check(Err(failed.error), &[]),
        }
    }

    /// Names both peer and tag, as the small path needs, for as long as one peer's next message is known.
    fn receive_by_name(&mut self) -> Result<()> {
        let peers = self.streams.iter().filter(|(_, (stream, _))| stream.certain().is_some()).map(|(&peer, _)| peer);
        let Some(peer) = self.rng.choice(peers.collect::<Vec<_>>()) else { return Ok(()) };
        while let Some(number) = self.stream(peer).certain() {
            let mut buffer = self.buffers.pop().unwrap();
            let result = self.flow.recv(peer, number, &mut buffer);
            let failed = result.is_err();
            self.check_and_keep(result, buffer)?;
            if failed {
                break;
            }
        }
        Ok(())
    }

    /// Posts a few receives, and after a moment cancels those that are not over.
    fn post_and_cancel(&mut self) -> Result<()> {
        let mut requests = Vec::new();
        for _ in 0..self.rng.usize(1..=BATCH) {
            let from = self.rng.choice(self.streams.keys()).copied().filter(|_| self.rng.one_in(3));
            requests.push(self.flow.irecv(from, Any, self.buffers.pop().unwrap()));
        }
        if let Some(last) = requests.iter_mut().flatten().next_back() {
            last.wait_timeout(self.rng.moment());
        }
        requests.iter_mut().flatten().for_each(|request| request.cancel());
        for request in requests {
            match request.and_then(|request| request.wait()) {
                Ok((status, buffer)) => self.check_and_keep(Ok(status), buffer)?,
                Err(failed) => self.check_and_keep(Err(failed.error), failed.buffer)?,
            }
        }
        Ok(())
    }

    /// A peer's first message may be taken before its event is.
    fn stream(&mut self, peer: Peer) -> &mut Stream {
        let count = || self.member.session.driver(peer).map(|name| if name == "shm" { Count::Shm } else { Count::Tcp });
        &mut self.streams.entry(peer).or_insert_with(|| (Stream::default(), count())).0
    }

    fn check_and_keep(&mut self, result: Result<Status>, buffer: Vec<u8>) -> Result<()> {
        let checked = self.check(result, &buffer);
        self.buffers.push(buffer);
        checked
    }

    /// Takes the outcomes of receives, in the order in which they were posted.
    fn check(&mut self, result: Result<Status>, buffer: &[u8]) -> Result<()> {
        match result {
            Ok(status) => {
                let (peer, label) = (status.peer(), self.flow.label());
                let verdict = self.stream(peer).accept(label, status.tag(), &buffer[..status.len()]);
                self.enforce(peer, verdict);
                self.member.count(Count::Messages, 1);
                self.member.count(Count::Bytes, status.len() as u64);
                self.streams[&peer].1.into_iter().for_each(|driver| self.member.count(driver, 1));
            }
            Err(Error::Cancelled) => self.member.count(Count::ReceivesCancelled, 1),
            // Its event leads to the check that nothing is missing.
            Err(Error::PeerLeft { .. }) => {}
            Err(Error::PeerFailed { peer, .. }) => self.stream(peer).note_failed_receive(),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn enforce(&self, peer: Peer, verdict: Verdict) {
        verdict.unwrap_or_else(|fault| panic!("on flow {} from {peer}: {fault}", self.flow.label()));
    }
}
