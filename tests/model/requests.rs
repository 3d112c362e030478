//! Keeps a program's unfinished requests, whatever their buffers, and writes their ends into its history.

use std::collections::VecDeque;
use std::sync::mpsc;
use std::time::Duration;

use stratos::{Completion, Message, Request, Result, Status};

use crate::history::{Call, End, History, Kind};

/// What a request gives back.
pub enum Yield {
    Bytes(Vec<u8>),
    Claimed(Message),
}

type Ended = (usize, Result<Status>, Yield);

trait Pending {
    fn cancel(&mut self);
    fn wait_timeout(&mut self, limit: Duration) -> bool;
    fn finish(self: Box<Self>);
}

impl<B, F: FnOnce(Completion<B>)> Pending for (Request<B>, F) {
    fn cancel(&mut self) {
        self.0.cancel();
    }

    fn wait_timeout(&mut self, limit: Duration) -> bool {
        self.0.wait_timeout(limit)
    }

    fn finish(self: Box<Self>) {
        self.1(self.0.wait());
    }
}

pub struct Requests {
    pub history: History,
    /// The messages that have been claimed and have no buffer yet, with the numbers of their claims.
    pub claimed: VecDeque<(usize, Message)>,
    /// By number, oldest first. Those with callbacks are not here.
    pending: Vec<(usize, Box<dyn Pending>)>,
    ended: (mpsc::Sender<Ended>, mpsc::Receiver<Ended>),
}

impl Requests {
    pub fn new() -> Requests {
        Requests { history: Vec::new(), claimed: VecDeque::new(), pending: Vec::new(), ended: mpsc::channel() }
    }

    pub fn add<B: Send + 'static>(
        &mut self,
        kind: Kind,
        request: Request<B>,
        callback: bool,
        open: impl FnOnce(B) -> Yield + Send + 'static,
    ) {
        let (number, ended) = (self.note(kind), self.ended.0.clone());
        let report = move |completion: Completion<B>| {
            let (result, buffer) = match completion {
                Ok((status, buffer)) => (Ok(status), buffer),
                Err(failed) => (Err(failed.error), failed.buffer),
            };
            ended.send((number, result, open(buffer))).unwrap();
        };
        if callback {
            request.then(report);
        } else {
            self.pending.push((number, Box::new((request, report))));
        }
    }

    /// Adds a call that is over as soon as it is made.
    pub fn add_ended(&mut self, kind: Kind, status: Status) {
        let number = self.note(kind);
        self.history[number].end = Some(End { at: number + 1, result: Ok(status), bytes: Vec::new() });
    }

    fn note(&mut self, kind: Kind) -> usize {
        self.history.push(Call { kind, asked_to_cancel: false, stuck_at: None, end: None });
        self.history.len() - 1
    }

    fn index_of(&self, newer: usize) -> Option<usize> {
        Some(self.pending.len().checked_sub(1)? - newer % self.pending.len())
    }

    pub fn cancel(&mut self, newer: usize) {
        if let Some(index) = self.index_of(newer) {
            let (number, request) = &mut self.pending[index];
            self.history[*number].asked_to_cancel = true;
            request.cancel();
        }
    }

    /// Gives the number of the send that it dropped.
    pub fn abandon(&mut self, newer: usize) -> Option<usize> {
        let index = self.index_of(newer)?;
        let call = &self.history[self.pending[index].0];
        (matches!(call.kind, Kind::Send(_)) && !call.asked_to_cancel).then(|| self.pending.remove(index).0)
    }

    pub fn wait(&mut self, newer: usize, limit: Duration) {
        if let Some(index) = self.index_of(newer)
            && self.pending[index].1.wait_timeout(limit)
        {
            self.pending.remove(index).1.finish();
        }
    }

    /// Finishes all the requests that are over.
    pub fn sweep(&mut self) {
        let over = self.pending.extract_if(.., |(_, request)| request.wait_timeout(Duration::ZERO));
        over.for_each(|(_, request)| request.finish());
        self.record();
    }

    /// Writes down the ends that have been reported.
    pub fn record(&mut self) {
        for (number, result, yielded) in self.ended.1.try_iter() {
            let bytes = match yielded {
                Yield::Bytes(bytes) => bytes,
                Yield::Claimed(message) => {
                    self.claimed.extend(result.is_ok().then_some((number, message)));
                    Vec::new()
                }
            };
            self.history[number].end = Some(End { at: self.history.len(), result, bytes });
        }
    }
}
