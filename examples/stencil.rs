//! A heat stencil that swaps halos and residuals while it streams checkpoints to rank 0.
//!
//! `stratos run -n 2 stencil [STEPS]` runs it twice, and the only difference is the QoS of its two flows. The gain shows
//! where the link is the bottleneck. `mpi/examples/stencil.c` is the same program in MPI.

use std::error::Error;
use std::time::Instant;

use stratos::{Completion, CompletionQueue, Flow, Group, Op, Peer, Priority, Qos, Result, Session};

/// Each rank's part of the plate, whose rows wrap round from the last rank to the first.
const ROWS: usize = 512;
const COLUMNS: usize = 256;

/// With a halo row above and below.
const CELLS: usize = (ROWS + 2) * COLUMNS;

/// Checkpoints under way from each rank. With two, the link does not wait for the next step.
const IN_FLIGHT: usize = 2;

/// The rows between two looks at the checkpoints. A rank that has no spare core moves them only in its calls.
const LOOK_EVERY: usize = 16;

/// Copies of the grid, which go to rank 0 as fast as the link takes them.
struct Checkpoints {
    flow: Flow,
    /// Rank 0, unless this is it.
    writer: Option<Peer>,
    /// The sends or, at rank 0, the receives.
    requests: CompletionQueue<Vec<f64>, ()>,
    bytes: usize,
}

impl Checkpoints {
    fn start(session: &Session, flow: Flow, grid: &[f64]) -> Result<Checkpoints> {
        let writer = (session.rank() > 0).then(|| session.peer(0)).transpose()?;
        let mut requests = CompletionQueue::new(session);
        for slot in 0..IN_FLIGHT * if writer.is_some() { 1 } else { session.size() - 1 } {
            let request = match writer {
                Some(writer) => flow.isend(writer, 0, grid.to_vec())?,
                None => flow.irecv(session.peer(1 + slot / IN_FLIGHT)?, 0, vec![0.0; CELLS])?,
            };
            requests.push((), request)?;
        }
        Ok(Checkpoints { flow, writer, requests, bytes: 0 })
    }

    /// Follows a send with one of `next`, or a receive with another. An empty message ends its slot.
    fn follow(&mut self, completion: Completion<Vec<f64>>, next: &[f64]) -> Result<()> {
        let (status, mut buffer) = completion?;
        self.bytes += status.len();
        let request = match self.writer {
            _ if status.is_empty() => return Ok(()),
            Some(writer) => {
                next.clone_into(&mut buffer);
                self.flow.isend(writer, 0, buffer)?
            }
            // A real program would write the checkpoint out here.
            None => self.flow.irecv(status.peer(), 0, buffer)?,
        };
        Ok(self.requests.push((), request)?)
    }

    fn advance(&mut self, grid: &[f64]) -> Result<()> {
        self.requests.test().map_or(Ok(()), |(_, completion)| self.follow(completion, grid))
    }

    /// Gives the bytes that have passed.
    fn finish(mut self) -> Result<usize> {
        while let Some((_, completion)) = self.requests.wait() {
            self.follow(completion, &[])?;
        }
        Ok(self.bytes)
    }
}

fn swap_halos(session: &Session, flow: &Flow, [above, below]: [Peer; 2], grid: &mut [f64]) -> Result<()> {
    let (top, rest) = grid.split_at_mut(COLUMNS);
    let (own, bottom) = rest.split_at_mut(ROWS * COLUMNS);
    session.scope(|scope| {
        scope.irecv(flow, above, 0, top)?;
        scope.irecv(flow, below, 1, bottom)?;
        scope.isend(flow, below, 0, &own[(ROWS - 1) * COLUMNS..])?;
        scope.isend(flow, above, 1, &own[..COLUMNS]).map(drop)
    })
}

/// One Jacobi step, with the first and last columns held. Gives the largest change.
fn relax(old: &[f64], new: &mut [f64], checkpoints: &mut Checkpoints) -> Result<f64> {
    let mut residual = 0.0;
    for row in 1..=ROWS {
        for at in row * COLUMNS + 1..(row + 1) * COLUMNS - 1 {
            new[at] = (old[at - COLUMNS] + old[at + COLUMNS] + old[at - 1] + old[at + 1]) / 4.0;
            let change = (new[at] - old[at]).abs();
            residual = if change > residual { change } else { residual };
        }
        if row % LOOK_EVERY == 0 {
            checkpoints.advance(old)?;
        }
    }
    Ok(residual)
}

/// Prints a line of the table, and gives the last residual and the plate's heat.
fn solve(session: &Session, steps: u32, title: &str, for_steps: Qos, for_checkpoints: Qos) -> Result<[f64; 2]> {
    let (rank, size) = (session.rank(), session.size());
    let neighbours = [session.peer((rank + size - 1) % size)?, session.peer((rank + 1) % size)?];
    let flow = session.flow(1, for_steps)?;
    let (world, bulk) = (Group::all(&flow)?, session.flow(2, for_checkpoints)?);
    let mut grid = Vec::from_iter((0..CELLS).map(|at| ((rank * CELLS + at) % 97) as f64));
    let (mut spare, mut residual) = (grid.clone(), 0.0);

    world.barrier().run()?;
    let start = Instant::now();
    let mut checkpoints = Checkpoints::start(session, bulk, &grid)?;
    for _ in 0..steps {
        swap_halos(session, &flow, neighbours, &mut grid)?;
        residual = relax(&grid, &mut spare, &mut checkpoints)?;
        std::mem::swap(&mut grid, &mut spare);
        world.allreduce_in_place(&mut residual, Op::max()).run()?;
    }
    let step = start.elapsed().as_secs_f64() * 1e6 / f64::from(steps);
    let rate = checkpoints.finish()? as f64 / start.elapsed().as_secs_f64() / 1e6;

    let mut heat: f64 = grid[COLUMNS..CELLS - COLUMNS].iter().sum();
    world.allreduce_in_place(&mut heat, Op::sum()).run()?;
    if rank == 0 {
        println!(
            "{title:11} {step:9.0} µs a step, checkpoints {rate:6.1} MB/s, residual {residual:.9}, heat {heat:.6}"
        );
    }
    Ok([residual, heat])
}

fn main() -> std::result::Result<(), Box<dyn Error>> {
    let steps = std::env::args().nth(1).map_or(Some(500), |text| text.parse().ok()).filter(|&steps| steps > 0);
    let (steps, session) = (steps.ok_or("usage: stencil [STEPS], with at least 1 step")?, Session::from_env()?);
    let without = solve(&session, steps, "without QoS", Qos::fifo(), Qos::fifo())?;
    let with = solve(&session, steps, "with QoS", Qos::priority(Priority::HIGH), Qos::priority(Priority::LOW))?;
    session.close()?;
    if with == without { Ok(()) } else { Err("the two runs gave different numbers".into()) }
}
