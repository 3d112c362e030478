//! A worker joins the master, and answers each task with its primes.

use stratos::{Address, Any, Error, Session};

use crate::{Flows, Result};

/// Leaves after `tasks` tasks, or when the master does.
pub fn run(address: &Address, tasks: u64) -> Result {
    // The key comes from the file that STRATOS_KEY_FILE names. Without the master's, `connect` fails.
    let session = Session::builder().build()?;
    let master = session.connect(address)?;
    let Flows { control, results } = Flows::open(&session)?;

    let work = |_| {
        let mut range = [0_u64; 2];
        let task = control.recv(master, Any, &mut range)?.tag();
        results.send(master, task, &primes(range[0], range[1]))
    };
    match (0..tasks).try_for_each(work) {
        // Closing delivers what has been sent. The master then sees that this worker has left, and has not failed.
        Ok(()) | Err(Error::PeerLeft { .. }) => Ok(session.close()?),
        Err(error) => Err(error.into()),
    }
}

/// The primes from `start` to just below `end`, by a sieve.
fn primes(start: u64, end: u64) -> Vec<u64> {
    let mut is_prime = vec![true; (end - start) as usize];
    let divisors = if end > 4 { primes(0, end.isqrt() + 1) } else { Vec::new() };
    for divisor in divisors {
        let first = start.next_multiple_of(divisor).max(divisor * divisor);
        for multiple in (first..end).step_by(divisor as usize) {
            is_prime[(multiple - start) as usize] = false;
        }
    }
    (start.max(2)..end).filter(|number| is_prime[(number - start) as usize]).collect()
}
