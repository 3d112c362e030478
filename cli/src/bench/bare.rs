//! The least that a round trip between two processes can cost: both spin on shared memory, with no library.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{hint, process, thread};

use anyhow::{Context, Result, ensure};
use memmap2::MmapRaw;
use rustix::fs::{MemfdFlags, memfd_create};

use super::pair::Pair;
use super::rounds::half_trip_us;

/// Each turn takes the next lines, because a line's address decides how far it travels between the cores.
const LINES: usize = 63;

/// Two cache lines, since processors fetch them in pairs.
const STRIDE: usize = 128;

/// Looks at the line before the CPU is offered to others, among which the other rank may be.
const SPINS: u32 = 1000;

/// How long the other rank may stay silent before it counts as gone.
const PATIENCE: Duration = Duration::from_secs(30);

/// Where the two ranks write.
#[derive(Clone, Copy, PartialEq)]
pub enum Lines {
    /// Each to a cache line of its own, as they must if both may send at once.
    OneEachWay,
    /// To the same line, which only a strict alternation allows.
    Shared,
}

pub struct Bare {
    memory: MmapRaw,
    turns: usize,
    /// The last number written by either rank. Rank 0 writes the odd ones.
    count: u64,
}

impl Bare {
    /// Rank 0 makes memory that has no file, and rank 1 opens it through `/proc`.
    pub fn share(pair: &Pair) -> Result<Bare> {
        let name = format!("stratos-bare-{:x}", pair.agree(fastrand::u64(..))?);
        let mut file = File::from(memfd_create(&name, MemfdFlags::CLOEXEC)?);
        file.set_len((LINES * STRIDE) as u64)?;
        let [process, descriptor] = pair.agree([process::id(), file.as_raw_fd() as u32])?;
        if !pair.leads() {
            let path = format!("/proc/{process}/fd/{descriptor}");
            // On another host that path would be some stranger's file.
            let found = fs::read_link(&path).is_ok_and(|target| target.to_string_lossy().contains(&name));
            ensure!(found, "--bare needs both ranks on one host, and able to see each other in /proc");
            file = File::options().read(true).write(true).open(&path).context("cannot open rank 0's memory")?;
        }
        let memory = MmapRaw::map_raw(&file)?;
        pair.stratos.meet()?;
        Ok(Bare { memory, turns: 0, count: 0 })
    }

    /// Gives the half round trip, in µs.
    pub fn turn(&mut self, pair: &Pair, lines: Lines, trips: u64) -> Result<f64> {
        self.turns += 1;
        // SAFETY: the word is aligned, lies in a mapping that outlives this call, and both ranks use it only atomically.
        let line = |n: usize| unsafe { AtomicU64::from_ptr(self.memory.as_mut_ptr().add(n % LINES * STRIDE).cast()) };
        let (ping, pong) = (line(self.turns), line(self.turns + usize::from(lines == Lines::OneEachWay)));
        let leads = pair.leads();
        pair.stratos.get_set()?;
        let (start, mut count) = (Instant::now(), self.count);
        for _ in 0..trips {
            if leads {
                ping.store(count + 1, Ordering::Release);
                await_value(pong, count + 2)?;
            } else {
                await_value(ping, count + 1)?;
                pong.store(count + 2, Ordering::Release);
            }
            count += 2;
        }
        self.count = count;
        Ok(half_trip_us(start.elapsed(), trips))
    }
}

#[inline]
fn await_value(line: &AtomicU64, value: u64) -> Result<()> {
    let mut since = None;
    loop {
        for _ in 0..SPINS {
            if line.load(Ordering::Acquire) == value {
                return Ok(());
            }
            hint::spin_loop();
        }
        ensure!(since.get_or_insert_with(Instant::now).elapsed() < PATIENCE, "the other rank has stopped answering");
        thread::yield_now();
    }
}
