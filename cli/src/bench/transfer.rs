//! Times single messages from rank 0, from the start of the send to the end of the posted receive.

use std::time::{Duration, Instant};
use std::{mem, thread};

use anyhow::{Context, Result, ensure};
use stratos::{Any, CompletionQueue, Flow, Forecast, Request};

use super::clock;
use super::content::Content;
use super::pair::Endpoint;
use super::tail::GAP;

/// Before each message, so that it finds the links idle however long its buffer took to fill.
const REST: Duration = Duration::from_millis(1);

/// The tags of the answers to pings, which tell whether the message has arrived.
const UNDER_WAY: u64 = 0;
const ARRIVED: u64 = 1;

/// Both ranks make the same calls on it.
pub struct Transfers<'a> {
    pub endpoint: &'a Endpoint,
    /// It outlasts the messages, so that its pages stay mapped.
    buffer: Vec<u8>,
    count: u64,
}

/// What one message gave. It means something on rank 0 only.
pub struct Timed {
    /// As it was just before the send.
    pub forecast: Forecast,
    pub time: Duration,
    /// Those of the pings beside it.
    pub round_trips: Vec<Duration>,
}

impl<'a> Transfers<'a> {
    pub fn new(endpoint: &'a Endpoint) -> Transfers<'a> {
        Transfers { endpoint, buffer: Vec::new(), count: 0 }
    }

    /// Moves one message, and checks it. Until it has arrived, pings of 8 B go to and fro on the flow `pings`, if any.
    pub fn time(&mut self, flow: &Flow, size: usize, pings: Option<&Flow>) -> Result<Timed> {
        self.count += 1;
        let (endpoint, content) =
            (self.endpoint, Content { round: self.count, flow: flow.label() as usize, sender: 0 });
        let mut buffer = mem::take(&mut self.buffer);
        buffer.resize(size, 0);
        if endpoint.leads() {
            content.fill(&mut buffer);
            return self.send(flow, buffer, pings);
        }
        let receive = flow.irecv(endpoint.peer, 0, buffer)?;
        endpoint.meet()?;
        clock::offset(endpoint)?;
        let end;
        (self.buffer, end) = match pings {
            Some(pings) => self.echo(pings, receive)?,
            None => (receive.wait()?.1, clock::now()),
        };
        endpoint.collect(vec![end])?;
        content.check(&self.buffer)?;
        Ok(Timed { forecast: self.forecast(size)?, time: Duration::ZERO, round_trips: Vec::new() })
    }

    pub fn forecast(&self, size: usize) -> Result<Forecast> {
        Ok(self.endpoint.session.forecast(self.endpoint.peer, size)?)
    }

    fn send(&mut self, flow: &Flow, buffer: Vec<u8>, pings: Option<&Flow>) -> Result<Timed> {
        let endpoint = self.endpoint;
        endpoint.meet()?;
        thread::sleep(REST);
        let (offset, forecast) = (clock::offset(endpoint)?, self.forecast(buffer.len())?);

        let start = clock::now();
        let send = flow.isend(endpoint.peer, 0, buffer)?;
        let round_trips = pings.map(|pings| self.ping(pings)).transpose()?.unwrap_or_default();
        (_, self.buffer) = send.wait()?;
        let end = *endpoint.collect(Vec::<i64>::new())?.first().context("the other rank gave no time")?;

        // Between two clocks, the offset's error can be more than a small message takes.
        let time = Duration::from_nanos((end - offset - start).max(1) as u64);
        Ok(Timed { forecast, time, round_trips })
    }

    fn ping(&self, flow: &Flow) -> Result<Vec<Duration>> {
        let (peer, mut round_trips, mut buffer) = (self.endpoint.peer, Vec::new(), vec![0; 8]);
        loop {
            let (ping, mut pong) = (fastrand::u64(..).to_le_bytes(), flow.irecv(peer, Any, buffer)?);
            let early = pong.wait_timeout(Duration::from_nanos(fastrand::u64(GAP)));
            ensure!(!early, pong.wait().map_or_else(|failed| failed.to_string(), |_| "an answer came unasked".into()));

            let start = Instant::now();
            flow.send(peer, 0, &ping)?;
            let (status, answer) = pong.wait()?;
            round_trips.push(start.elapsed());

            ensure!(answer == ping, "a ping came back with wrong data");
            if status.tag() == ARRIVED {
                return Ok(round_trips);
            }
            buffer = answer;
        }
    }

    /// Answers pings, up to the first after the message. Gives that, and when it had arrived.
    fn echo(&self, flow: &Flow, receive: Request<Vec<u8>>) -> Result<(Vec<u8>, i64)> {
        let (peer, mut queue, mut arrived) = (self.endpoint.peer, CompletionQueue::new(&self.endpoint.session), None);
        queue.push(false, receive).map_err(|failed| failed.error)?;
        queue.push(true, flow.irecv(peer, 0, vec![0; 8])?).map_err(|failed| failed.error)?;
        while let Some((is_ping, completion)) = queue.wait() {
            let (_, buffer) = completion?;
            if !is_ping {
                arrived = Some((buffer, clock::now()));
            } else if arrived.is_some() {
                flow.send(peer, ARRIVED, &buffer)?;
            } else {
                flow.send(peer, UNDER_WAY, &buffer)?;
                queue.push(true, flow.irecv(peer, 0, buffer)?).map_err(|failed| failed.error)?;
            }
        }
        Ok(arrived.expect("the queue held its receive"))
    }
}
