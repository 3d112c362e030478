//! A first program: each rank sends a large array to the next, and then a greeting that overtakes it.
//!
//! `cargo run --example hello` runs one rank, which talks to itself. For four, after `cargo build --bins --examples`:
//! `target/debug/stratos run -n 4 target/debug/examples/hello`

use stratos::{Any, Priority, Qos, Session};

const TAG: u64 = 0;

fn main() -> stratos::Result<()> {
    let session = Session::from_env()?;
    let (rank, size) = (session.rank(), session.size());
    let next = session.peer((rank + 1) % size)?;

    // A flow is a label with a QoS. The messages of one flow stay in order; those of a higher one go ahead.
    let bulk = session.flow(1, Qos::priority(Priority::LOW))?;
    let control = session.flow(2, Qos::priority(Priority::HIGH))?;

    // `isend` returns at once, and holds the buffer until it has been waited for.
    let sending = bulk.isend(next, TAG, vec![rank as f64; 1_000_000])?;
    let receiving = bulk.irecv_vec::<f64>(Any, TAG)?;

    control.send(next, TAG, &format!("hello from rank {rank}"))?;
    let (_, greeting) = control.recv_vec::<u8>(Any, TAG)?;
    println!("rank {rank} of {size}: {}", String::from_utf8_lossy(&greeting));

    let (status, numbers) = receiving.wait()?;
    println!("rank {rank} of {size}: {} numbers from {}", numbers.len(), status.peer());

    sending.wait()?;
    session.close()
}
