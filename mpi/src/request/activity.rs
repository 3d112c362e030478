//! What an active request has under way, and how that has ended so far.

use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::SmallVec;
use stratos::raw;

use crate::comm::{Comm, Stray};
use crate::lifetime;
use crate::p2p::receive;
use crate::prelude::*;
use crate::status::{Status, StatusOut};

/// How an operation has ended. A message that was truncated has both a status and an error.
#[derive(Clone)]
pub struct Report {
    pub status: Status,
    pub result: Result<()>,
}

impl Default for Report {
    #[inline]
    fn default() -> Report {
        Report { status: Status::EMPTY, result: Ok(()) }
    }
}

impl Report {
    /// Of one receive, or of any other part. To be cancelled is no error.
    #[inline(always)]
    pub fn of(comm: &Comm, is_receive: bool, result: stratos::Result<stratos::Status>) -> Report {
        match result {
            Ok(message) if is_receive => Report { status: receive::status_of(comm, message), result: Ok(()) },
            Ok(_) => Report::default(),
            Err(error) => Report::of_error(comm, is_receive, error),
        }
    }

    #[cold]
    fn of_error(comm: &Comm, is_receive: bool, error: stratos::Error) -> Report {
        match error {
            stratos::Error::Cancelled => Report { status: Status { cancelled: 1, ..Status::EMPTY }, result: Ok(()) },
            error if is_receive => receive::report(comm, Err(error)),
            error => Report { status: Status::EMPTY, result: Err(error.into()) },
        }
    }

    #[inline]
    pub fn deliver(self, status: StatusOut) -> Result<()> {
        self.status.deliver(status);
        self.result
    }

    #[inline]
    pub fn on(self, comm: &Ref<Comm>) -> Report {
        Report { result: self.result.map_err(|error| error.on(comm)), ..self }
    }
}

/// One that is dropped unfinished goes on unwatched.
#[derive(Default)]
pub struct Activity {
    receive: Option<raw::Request>,
    /// Sends and collectives.
    others: SmallVec<[raw::Request; 1]>,
    /// Only sends and receives that the program has made itself can be.
    can_be_cancelled: bool,
    report: Report,
    /// It owns whatever memory of the library's the parts use, and runs once they have all ended well.
    finish: Option<Box<dyn FnOnce() -> Result<()> + Send>>,
}

impl Activity {
    #[inline]
    pub fn transfers(receive: Option<raw::Request>, send: Option<raw::Request>) -> Activity {
        Activity {
            receive,
            others: send.into_iter().collect(),
            can_be_cancelled: true,
            report: Report::default(),
            finish: None,
        }
    }

    pub fn of(part: raw::Request) -> Activity {
        Activity::of_all([part])
    }

    pub fn of_all(parts: impl IntoIterator<Item = raw::Request>) -> Activity {
        let mut activity = Activity::default();
        activity.others.extend(parts);
        activity
    }

    /// A receive from `MPI_PROC_NULL`.
    pub fn from_nobody() -> Activity {
        let mut activity = Activity::transfers(None, None);
        activity.report.status = Status::FROM_NOBODY;
        activity
    }

    /// Adds a send, or the error for which it could not start.
    pub fn and(mut self, send: Result<Option<raw::Request>>) -> Activity {
        match send {
            Ok(send) => self.others.extend(send),
            Err(error) => self.report.result = Err(error),
        }
        self
    }

    pub fn finishing(mut self, finish: impl FnOnce() -> Result<()> + Send + 'static) -> Activity {
        self.finish = Some(Box::new(finish));
        self
    }

    /// Keeps memory until the parts are over.
    pub fn keeping(self, memory: impl Send + 'static) -> Activity {
        self.finishing(move || {
            drop(memory);
            Ok(())
        })
    }

    #[inline]
    pub(super) fn pending(&self) -> Option<raw::Request> {
        self.receive.or(self.others.last().copied())
    }

    /// Takes in how the pending part has ended, and gives the next.
    #[inline]
    pub(super) fn record(
        &mut self,
        comm: &Comm,
        part: raw::Request,
        result: stratos::Result<stratos::Status>,
    ) -> Option<raw::Request> {
        let is_receive = self.receive.take_if(|receive| *receive == part).is_some();
        if !is_receive {
            self.others.pop();
        }
        let Report { status, result } = Report::of(comm, is_receive, result);
        let so_far = self.report.status;
        let cancelled = so_far.cancelled | status.cancelled;
        self.report.status = Status { cancelled, ..if is_receive { status } else { so_far } };
        self.report.result = std::mem::replace(&mut self.report.result, Ok(())).and(result);
        self.pending()
    }

    /// For when no part is pending.
    #[inline]
    pub(super) fn conclude(&mut self) -> Report {
        if let (Some(finish), Ok(())) = (self.finish.take(), &self.report.result) {
            self.report.result = finish();
        }
        self.report.clone()
    }

    /// The parts to cancel.
    pub(super) fn to_cancel(&self) -> Result<Vec<raw::Request>> {
        ensure!(self.can_be_cancelled, MPI_ERR_REQUEST, "only a send or a receive can be cancelled");
        Ok(self.receive.iter().chain(&self.others).copied().collect())
    }

    /// Waits for it, with no request.
    pub fn wait(mut self, comm: &Comm) -> Result<Report> {
        let (session, mut pending) = (lifetime::session()?, self.pending());
        while let Some(part) = pending {
            pending = self.record(comm, part, part.wait(session));
        }
        Ok(self.conclude())
    }

    /// Has the parts keep their communicator, and count as its strays, until they are over.
    pub(super) fn let_stray(mut self, comm: &Ref<Comm>) {
        let (stray, finish) = (Stray::new(comm), self.finish.take());
        drop(self.keeping((stray, finish)));
    }

    #[cold]
    fn abandon(&mut self) {
        let Ok(session) = lifetime::session() else { return };
        let kept = self.finish.take().map(|finish| Arc::new(Mutex::new(finish)));
        for part in self.receive.iter().chain(&self.others) {
            match kept.clone() {
                Some(kept) => part.then(session, move |_| drop(kept)),
                None => part.release(session),
            }
        }
    }
}

impl Drop for Activity {
    #[inline]
    fn drop(&mut self) {
        if self.pending().is_some() {
            self.abandon();
        }
    }
}
