//! The random choices of settings, QoS and sizes.

use std::net::Ipv4Addr;
use std::sync::LazyLock;
use std::time::Duration;

use fastrand::Rng;
use stratos::{Builder, Copying, ProgressThread, Qos, Reactivity, Session, Strategy};

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

pub const LONGEST: usize = 12 * MIB;

/// Where a message changes its way of travelling: one cache line, small, eager, and the slices and windows.
const THRESHOLDS: [usize; 9] = [37, 8 * KIB, 16 * KIB, 32 * KIB, 64 * KIB, 128 * KIB, 256 * KIB, 512 * KIB, MIB];

/// The bodies are cut from this, since making each afresh would take more time than sending it.
static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut block = vec![0; 1_000_003];
    Rng::with_seed(0).fill(&mut block);
    block.repeat(LONGEST / block.len() + 2)
});

pub trait Dice {
    fn one_in(&mut self, count: u32) -> bool;
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T;
    /// Below `2^bits`, with each number of digits as likely as another.
    fn magnitude(&mut self, bits: u32) -> usize;
    /// Up to a few milliseconds, and mostly far less.
    fn moment(&mut self) -> Duration;
    fn len(&mut self) -> usize;
    /// At least [`LONGEST`] bytes.
    fn noise(&mut self) -> &'static [u8];
    fn level(&mut self) -> i32;
    /// A `plain` one leaves the links loose.
    fn qos(&mut self, plain: bool) -> Qos;
    fn settings(&mut self) -> Builder;
}

impl Dice for Rng {
    fn one_in(&mut self, count: u32) -> bool {
        self.u32(..count) == 0
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.usize(..choices.len())].clone()
    }

    fn magnitude(&mut self, bits: u32) -> usize {
        let bits = self.u32(..=bits);
        self.usize(..1 << bits)
    }

    fn moment(&mut self) -> Duration {
        Duration::from_micros(self.magnitude(12) as u64)
    }

    fn len(&mut self) -> usize {
        match self.u32(..100) {
            0 => self.usize(MIB..=LONGEST),
            1..20 => self.pick(&THRESHOLDS) + self.usize(..=2) - 1,
            // A frame's headers count towards some of them.
            20..35 => (self.pick(&THRESHOLDS) + self.usize(..=128)).saturating_sub(64),
            _ => self.magnitude(20),
        }
    }

    fn noise(&mut self) -> &'static [u8] {
        &NOISE[self.usize(..=NOISE.len() - LONGEST)..]
    }

    fn level(&mut self) -> i32 {
        self.pick(&[i32::MIN, -100, -1, 0, 1, 100, 100, i32::MAX])
    }

    fn qos(&mut self, plain: bool) -> Qos {
        let mut qos = Qos::fifo();
        if !plain {
            let policies = [qos, Qos::latency(), Qos::rate(), Qos::priority(self.level()), Qos::priority(self.level())];
            qos = self.pick(&policies);
            if self.one_in(4) {
                qos = qos.with_weight(self.u16(1..20));
            }
            if self.one_in(8) {
                qos = qos.with_rate_cap(self.u64(50_000_000..1_000_000_000));
            }
        }
        qos.with_copying(self.pick(&[Copying::Auto, Copying::Auto, Copying::Copy, Copying::ZeroCopy]))
            .with_reactivity(self.pick(&[Reactivity::Low, Reactivity::Normal, Reactivity::High]))
    }

    fn settings(&mut self) -> Builder {
        let builder = Session::builder()
            .listen((Ipv4Addr::LOCALHOST, 0).into())
            .progress(self.pick(&[ProgressThread::Auto, ProgressThread::Auto, ProgressThread::Off]))
            .unexpected_limit(self.pick(&[0, 256 * KIB, 64 * MIB]));
        match self.u32(..8) {
            0 => builder.strategy(Strategy::Aggregate),
            1 => builder.strict_order(["latency", "priority", "rate", "fifo"]),
            2 => builder.floor(0.0),
            _ => builder,
        }
    }
}
