//! A lock on a file, which is not waited for without end.

use std::fs::{File, TryLockError};
use std::ops::Deref;
use std::time::{Duration, Instant};
use std::{io, thread};

/// Trades the gap between two holders against the calls of those that wait.
const LOOK_EVERY: Duration = Duration::from_millis(5);

pub(super) struct Locked(File);

impl Locked {
    /// Gives up once the file has kept its length for `patience`, so any number of writers may go first.
    pub fn wait_for(file: File, patience: Duration) -> io::Result<Locked> {
        let (mut len, mut since) = (0, Instant::now());
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Locked(file)),
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock) => {}
            }
            if std::mem::replace(&mut len, file.metadata()?.len()) != len {
                since = Instant::now();
            } else if since.elapsed() > patience {
                return Err(io::Error::other(format!("another process has kept it locked for {patience:?}")));
            }
            thread::sleep(LOOK_EVERY);
        }
    }
}

impl Deref for Locked {
    type Target = File;

    fn deref(&self) -> &File {
        &self.0
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        // Closing would not release it while a forked child has the descriptor.
        let _ = self.0.unlock();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ntest::timeout(60_000)]
    fn a_waiter_gives_up_and_a_copy_of_the_descriptor_keeps_nothing_locked() {
        let path = std::env::temp_dir().join(format!("stratos-lock-{}", std::process::id()));
        let lock = || Locked::wait_for(File::create(&path)?, Duration::from_millis(20));
        let held = lock().unwrap();
        let _copy = held.try_clone().unwrap();
        assert!(lock().is_err_and(|error| error.to_string().contains("locked for 20ms")));
        drop(held);
        assert!(lock().is_ok());
        std::fs::remove_file(&path).unwrap();
    }
}
