//! The master gives each worker one task at a time, and takes the task back if its worker goes.

use std::collections::{HashMap, VecDeque};
use std::mem;

use stratos::{Any, Completion, Error, Event, Events, Peer, Request, Session, wait_any};

use crate::{Flows, Result};

/// How many numbers a task covers.
const TASK_LEN: u64 = 1_000_000;

/// The places in `Master::requests`.
const RESULT: usize = 0;
const EVENT: usize = 1;

struct Task {
    number: u64,
    /// The worker that last went without finishing it.
    lost_by: Option<usize>,
}

struct Worker {
    /// From 1, in the order of joining.
    name: usize,
    task: Option<Task>,
}

pub struct Master {
    session: Session,
    flows: Flows,
    events: Events,
    /// The two things to wait for: a result from any worker, and an event.
    requests: [Request<Vec<u64>>; 2],
    workers: HashMap<Peer, Worker>,
    joined: usize,
    limit: u64,
    waiting: VecDeque<Task>,
    finished: u64,
    primes: usize,
}

impl Master {
    /// A master for the primes below `limit`.
    pub fn new(session: &Session, limit: u64) -> Result<Master> {
        let (flows, events) = (Flows::open(session)?, session.events());
        Ok(Master {
            session: session.clone(),
            requests: [flows.results.irecv_vec(Any, Any)?, events.ready()],
            flows,
            events,
            workers: HashMap::new(),
            joined: 0,
            limit,
            waiting: (0..limit.div_ceil(TASK_LEN)).map(|number| Task { number, lost_by: None }).collect(),
            finished: 0,
            primes: 0,
        })
    }

    /// Runs to the end, and prints the count. Closing the session sends the workers home.
    pub fn finish(mut self) -> Result {
        self.run_until(self.limit.div_ceil(TASK_LEN))?;
        println!("there are {} primes below {}", self.primes, self.limit);
        Ok(self.session.close()?)
    }

    /// Runs until so many tasks have been finished. While there is no worker, it sleeps.
    pub fn run_until(&mut self, finished: u64) -> Result {
        while self.finished < finished {
            if wait_any(&mut self.requests) == Some(RESULT) {
                let next = self.flows.results.irecv_vec(Any, Any)?;
                let completion = mem::replace(&mut self.requests[RESULT], next).wait();
                self.handle_result(completion)?;
            } else {
                let event = self.events.wait()?;
                self.requests[EVENT] = self.events.ready();
                self.handle_event(event);
            }
            self.hand_out_tasks()?;
        }
        Ok(())
    }

    fn handle_result(&mut self, completion: Completion<Vec<u64>>) -> Result {
        let Some((status, primes)) = unless_gone(completion.map_err(Error::from))? else { return Ok(()) };
        // A result may be taken after its worker's last event. Its task has been taken back then, and counts later.
        let Some(worker) = self.workers.get_mut(&status.peer()) else { return Ok(()) };
        let task = worker.task.take_if(|task| task.number == status.tag()).ok_or("a result that nobody asked for")?;
        if let Some(other) = task.lost_by {
            println!("worker {} has finished task {} for worker {other}", worker.name, task.number);
        }
        self.finished += 1;
        self.primes += primes.len();
        Ok(())
    }

    fn handle_event(&mut self, event: Event) {
        match event {
            Event::Joined { peer, .. } => {
                self.joined += 1;
                self.workers.insert(peer, Worker { name: self.joined, task: None });
                println!("worker {} has joined", self.joined);
            }
            Event::Left { peer, .. } => self.part_with(peer, "left"),
            Event::Failed { peer, cause, .. } => self.part_with(peer, &format!("failed: {cause}")),
            _ => {}
        }
    }

    fn part_with(&mut self, peer: Peer, how: &str) {
        let Some(Worker { name, task }) = self.workers.remove(&peer) else { return };
        println!("worker {name} has {how}");
        if let Some(Task { number, .. }) = task {
            println!("task {number} is taken back from worker {name}");
            self.waiting.push_front(Task { number, lost_by: Some(name) });
        }
    }

    fn hand_out_tasks(&mut self) -> Result {
        for (&peer, worker) in self.workers.iter_mut().filter(|(_, worker)| worker.task.is_none()) {
            let Some(task) = self.waiting.pop_front() else { break };
            let start = task.number * TASK_LEN;
            unless_gone(self.flows.control.send(peer, task.number, &[start, self.limit.min(start + TASK_LEN)]))?;
            worker.task = Some(task);
        }
        Ok(())
    }
}

/// A send or a receive fails if its worker goes. That needs no care here, since the worker's event follows.
fn unless_gone<T>(result: stratos::Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::PeerLeft { .. } | Error::PeerFailed { .. }) => Ok(None),
        result => Ok(Some(result?)),
    }
}
