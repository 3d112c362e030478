//! A heat stencil that swaps halos and residuals while it streams checkpoints to its neighbour.
//!
//! `stratos run -n 2 stencil [STEPS]` runs it twice, and the only difference is the QoS of its two flows. The gain shows
//! where the link is the bottleneck. `mpi/examples/stencil.c` is the same program in MPI.

use std::collections::VecDeque;
use std::error::Error;
use std::time::Instant;

use stratos::{Flow, Group, Op, Peer, Priority, Qos, Request, Result, Session};

/// Each rank's part of the plate, whose rows wrap round from the last rank to the first.
const ROWS: usize = 512;
const COLUMNS: usize = 256;

/// With a halo row above and below.
const CELLS: usize = (ROWS + 2) * COLUMNS;

/// Checkpoints under way in each direction. With two, the link does not wait for the next step.
const IN_FLIGHT: usize = 2;

/// Sends copies of the grid to the next rank as fast as the link takes them, and receives those of the previous one.
struct Checkpoints {
    flow: Flow,
    next: Peer,
    previous: Peer,
    sends: VecDeque<Request<Vec<f64>>>,
    receives: VecDeque<Request<Vec<f64>>>,
    bytes: usize,
}

impl Checkpoints {
    fn new(flow: Flow, [previous, next]: [Peer; 2]) -> Result<Checkpoints> {
        let receive = |_| Ok(flow.irecv(previous, 0, vec![0.0; CELLS])?);
        let receives = (0..IN_FLIGHT).map(receive).collect::<Result<_>>()?;
        Ok(Checkpoints { flow, next, previous, sends: VecDeque::new(), receives, bytes: 0 })
    }

    fn advance(&mut self, grid: &[f64]) -> Result<()> {
        while let Some(send) = self.sends.pop_front_if(Request::test) {
            send.wait()?;
        }
        while self.sends.len() < IN_FLIGHT {
            self.sends.push_back(self.flow.isend(self.next, 0, grid.to_vec())?);
        }
        while let Some(receive) = self.receives.pop_front_if(Request::test) {
            self.store(receive)?;
        }
        Ok(())
    }

    /// A real program would write the checkpoint out here.
    fn store(&mut self, receive: Request<Vec<f64>>) -> Result<()> {
        let (status, buffer) = receive.wait()?;
        self.bytes += status.len();
        if !status.is_empty() {
            self.receives.push_back(self.flow.irecv(self.previous, 0, buffer)?);
        }
        Ok(())
    }

    /// Ends each receive with an empty message. Gives the bytes that have come.
    fn finish(mut self) -> Result<usize> {
        for _ in 0..IN_FLIGHT {
            self.sends.push_back(self.flow.isend(self.next, 0, Vec::new())?);
        }
        while let Some(receive) = self.receives.pop_front() {
            self.store(receive)?;
        }
        self.sends.into_iter().try_for_each(|send| send.wait().map(drop))?;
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
fn relax(old: &[f64], new: &mut [f64]) -> f64 {
    let mut residual = 0.0;
    for row in 1..=ROWS {
        for at in row * COLUMNS + 1..(row + 1) * COLUMNS - 1 {
            new[at] = (old[at - COLUMNS] + old[at + COLUMNS] + old[at - 1] + old[at + 1]) / 4.0;
            let change = (new[at] - old[at]).abs();
            residual = if change > residual { change } else { residual };
        }
    }
    residual
}

/// Prints a line of the table, and gives the last residual and the plate's heat.
fn solve(session: &Session, steps: u32, title: &str, for_steps: Qos, for_checkpoints: Qos) -> Result<[f64; 2]> {
    let (rank, size) = (session.rank(), session.size());
    let neighbours = [session.peer((rank + size - 1) % size)?, session.peer((rank + 1) % size)?];
    let flow = session.flow(1, for_steps)?;
    let (world, mut checkpoints) =
        (Group::all(&flow)?, Checkpoints::new(session.flow(2, for_checkpoints)?, neighbours)?);
    let mut grid = Vec::from_iter((0..CELLS).map(|at| ((rank * CELLS + at) % 97) as f64));
    let (mut spare, mut residual) = (grid.clone(), 0.0);

    world.barrier().run()?;
    let start = Instant::now();
    for _ in 0..steps {
        checkpoints.advance(&grid)?;
        swap_halos(session, &flow, neighbours, &mut grid)?;
        residual = relax(&grid, &mut spare);
        std::mem::swap(&mut grid, &mut spare);
        world.allreduce_in_place(&mut residual, Op::max()).run()?;
    }
    let step = start.elapsed().as_secs_f64() * 1e6 / f64::from(steps);
    let mut rate = checkpoints.finish()? as f64 / start.elapsed().as_secs_f64() / 1e6;

    let mut heat: f64 = grid[COLUMNS..CELLS - COLUMNS].iter().sum();
    world.allreduce_in_place(&mut heat, Op::sum()).run()?;
    world.allreduce_in_place(&mut rate, Op::min()).run()?;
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
