//! Data that does not lie in a row: a column of a matrix, and a struct with mixed fields.
//!
//! Each rank sends to the next, so it runs alone (`cargo run --example segments`) or under `stratos run`.
#![forbid(unsafe_code)]

use stratos::{Flow, Peer, Qos, Result, Session, Strided};

const COLUMN: u64 = 1;
const SENSOR: u64 = 2;

const ROWS: usize = 3;
const COLUMNS: usize = 4;

/// It has padding and a pointer, so its own bytes cannot be sent. Its fields can.
#[derive(Debug, Default)]
struct Sensor {
    id: u16,
    position: [f64; 2],
    readings: Vec<f32>,
}

fn main() -> Result<()> {
    let session = Session::from_env()?;
    let (rank, size) = (session.rank(), session.size());
    let (next, previous) = (session.peer((rank + 1) % size)?, session.peer((rank + size - 1) % size)?);
    let flow = session.flow(0, Qos::fifo())?;

    // The last column of this rank's matrix becomes the first column of the next rank's.
    let ours: Vec<usize> = (0..ROWS * COLUMNS).map(|index| 100 * (rank + 1) + index).collect();
    let mut theirs = [0_usize; ROWS * COLUMNS];
    session.scope(|scope| {
        scope.isend(&flow, next, COLUMN, Strided::new(&ours, COLUMNS - 1, COLUMNS, ROWS)?)?;
        scope.irecv(&flow, previous, COLUMN, Strided::new(&mut theirs, 0, COLUMNS, ROWS)?)?;
        Ok(())
    })?;
    println!("rank {rank}: {:?}", theirs.chunks(COLUMNS).collect::<Vec<_>>());

    // A tuple's parts travel end to end, as one message.
    let sensor = Sensor { id: rank as u16, position: [44.8, -0.6], readings: vec![0.5; rank + 2] };
    let received = session.scope(|scope| {
        scope.isend(&flow, next, SENSOR, (&sensor.id, &sensor.position, &sensor.readings))?;
        receive_sensor(&flow, previous)
    })?;
    println!("rank {rank}: {received:?}");

    session.close()
}

/// The number of readings is not known in advance, so this claims the message and looks at its length first.
fn receive_sensor(flow: &Flow, from: Peer) -> Result<Sensor> {
    let message = flow.claim(from, SENSOR)?;
    let mut sensor = Sensor::default();
    let rest = message.status().len() - size_of_val(&sensor.id) - size_of_val(&sensor.position);
    sensor.readings.resize(rest / size_of::<f32>(), 0.0);
    message.recv(&mut (&mut sensor.id, &mut sensor.position, &mut sensor.readings))?;
    Ok(sensor)
}
