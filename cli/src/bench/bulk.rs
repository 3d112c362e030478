//! Keeps flows from rank 0 to rank 1 full of large messages, for the length of one turn.

use std::mem;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use stratos::{CompletionQueue, Flow, Qos, Request, Status};

use super::pair::{Endpoint, Pair, Round};

/// The messages that each flow has under way, so that it still has a backlog while a finished one is replaced.
const DEPTH: usize = 4;

/// The buffers, which outlast the turns so that their pages stay mapped.
pub struct Pool {
    size: usize,
    buffers: Vec<Vec<u8>>,
}

/// One turn's traffic. It advances only inside its own calls.
///
/// Each buffer is a *slot*, which is sent again and again with its number as the tag, and then as an empty message that
/// says it is finished.
pub struct Bulk<'a> {
    endpoint: &'a Endpoint,
    pool: &'a mut Pool,
    flows: Vec<Flow>,
    /// What each slot holds.
    contents: Vec<Round>,
    queue: CompletionQueue<Vec<u8>, Token>,
    unfinished: usize,
    start: Instant,
    length: Duration,
    /// Whether rank 0 still replaces the messages that finish.
    feeding: bool,
    /// For each flow, the bytes sent while all were fed, and when the last of them had gone.
    sent: Vec<(usize, Duration)>,
}

enum Token {
    Slot(usize),
    Watched,
}

impl Pool {
    /// For messages of `size` bytes, which must not be 0.
    pub fn new(size: usize) -> Pool {
        Pool { size, buffers: Vec::new() }
    }
}

impl<'a> Bulk<'a> {
    /// Opens a flow for each QoS, labelled from 1, and feeds them for `length` and until each has sent a message.
    pub fn start(
        pair: &Pair,
        endpoint: &'a Endpoint,
        pool: &'a mut Pool,
        qos: impl IntoIterator<Item = Qos>,
        length: Duration,
    ) -> Result<Bulk<'a>> {
        let flows = qos.into_iter().zip(1..).map(|(qos, label)| endpoint.session.flow(label, qos));
        let flows = flows.collect::<Result<Vec<_>, _>>()?;
        let slots = DEPTH * flows.len();
        let contents: Vec<_> = (0..slots).map(|_| pair.next_round()).collect();
        pool.buffers.resize_with(slots.max(pool.buffers.len()), || vec![0; pool.size]);
        if endpoint.leads() {
            (0..slots).for_each(|slot| contents[slot].sent(label_of(slot)).fill(&mut pool.buffers[slot]));
        }
        endpoint.get_set()?;

        let (queue, sent) = (CompletionQueue::new(&endpoint.session), vec![(0, Duration::ZERO); flows.len()]);
        let start = Instant::now();
        let mut bulk =
            Bulk { endpoint, pool, flows, contents, queue, unfinished: slots, start, length, feeding: true, sent };
        for slot in 0..slots {
            let buffer = mem::take(&mut bulk.pool.buffers[slot]);
            bulk.post(slot, buffer)?;
        }
        Ok(bulk)
    }

    /// Whether the turn still has time left, or messages under way.
    pub fn is_running(&self) -> bool {
        self.unfinished > 0 || self.start.elapsed() < self.length
    }

    /// Sets the request that [`wait`](Self::wait) waits for.
    pub fn watch(&mut self, request: Request<Vec<u8>>) -> Result<()> {
        Ok(self.queue.push(Token::Watched, request).map_err(|failed| failed.error)?)
    }

    /// Moves the bulk until the watched request is over.
    pub fn wait(&mut self) -> Result<(Status, Vec<u8>)> {
        loop {
            if let Some(watched) = self.step(None)? {
                return Ok(watched);
            }
        }
    }

    /// Moves the bulk for a while, in which nothing is due on the watched request.
    pub fn pause(&mut self, length: Duration) -> Result<()> {
        let end = Instant::now() + length;
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            ensure!(self.step(Some(left))?.is_none(), "a message came that had not been asked for");
        }
        Ok(())
    }

    /// Ends the turn and checks the last message of each slot. On rank 0, gives each flow's MB/s.
    pub fn finish(mut self) -> Result<Vec<f64>> {
        while self.unfinished > 0 {
            self.step(None)?;
        }
        self.endpoint.meet()?;
        if !self.endpoint.leads() {
            for (slot, (round, buffer)) in self.contents.iter().zip(&self.pool.buffers).enumerate() {
                round.expected(label_of(slot)).check(buffer)?;
            }
        }
        Ok(self.sent.iter().map(|&(bytes, time)| bytes as f64 / time.as_secs_f64() / 1e6).collect())
    }

    /// Waits for one request, and gives it if it is the watched one.
    fn step(&mut self, limit: Option<Duration>) -> Result<Option<(Status, Vec<u8>)>> {
        let next = match limit {
            Some(limit) => self.queue.wait_timeout(limit),
            None => self.queue.wait(),
        };
        let Some((token, completion)) = next else { return Ok(None) };
        let (status, buffer) = completion?;
        let Token::Slot(slot) = token else { return Ok(Some((status, buffer))) };
        let goes_on = if self.endpoint.leads() { self.handle_sent(slot)? } else { !status.is_empty() };
        if goes_on {
            self.post(slot, buffer)?;
        } else {
            self.pool.buffers[slot] = buffer;
            self.unfinished -= 1;
        }
        Ok(None)
    }

    /// Counts a slot's message, and gives whether another is to follow.
    fn handle_sent(&mut self, slot: usize) -> Result<bool> {
        if self.feeding {
            let (now, (bytes, _)) = (self.start.elapsed(), self.sent[slot / DEPTH]);
            self.sent[slot / DEPTH] = (bytes + self.pool.size, now);
            self.feeding = now < self.length || self.sent.iter().any(|&(bytes, _)| bytes == 0);
        }
        if !self.feeding {
            // It is sent although its request is dropped.
            self.flows[slot / DEPTH].isend(self.endpoint.peer, slot as u64, Vec::<u8>::new())?;
        }
        Ok(self.feeding)
    }

    fn post(&mut self, slot: usize, buffer: Vec<u8>) -> Result<()> {
        let (flow, peer, tag) = (&self.flows[slot / DEPTH], self.endpoint.peer, slot as u64);
        let request = if self.endpoint.leads() { flow.isend(peer, tag, buffer) } else { flow.irecv(peer, tag, buffer) };
        Ok(self.queue.push(Token::Slot(slot), request?).map_err(|failed| failed.error)?)
    }
}

fn label_of(slot: usize) -> usize {
    1 + slot / DEPTH
}
