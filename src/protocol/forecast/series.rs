//! Predicting the next of a series of samples, as the Network Weather Service does (Wolski, Spring and Hayes, 1999):
//! several cheap predictors run side by side, and the one with the least error so far is trusted.

use std::collections::VecDeque;

use crate::Estimate;

const HISTORY: usize = 31;

/// An error fades over about this many samples. Trades a steady choice of predictor against the time to follow a
/// change.
const MEMORY: u64 = 16;

/// Errors within this factor of the least count as equal to it. A stray sample adds about as much to each, and would
/// otherwise be taken for the forecast whenever the last value happened to lead.
const AS_GOOD: f64 = 1.25;

struct Predictor {
    name: &'static str,
    /// How many of the latest samples it looks at.
    span: usize,
    guess: fn(&mut [f64]) -> f64,
}

/// The first of equals is trusted, so those that a stray sample moves least come first.
const PREDICTORS: [Predictor; 5] = [
    Predictor { name: "median of 31", span: HISTORY, guess: median },
    Predictor { name: "median of 5", span: 5, guess: median },
    Predictor { name: "mean of 31", span: HISTORY, guess: mean },
    Predictor { name: "mean of 5", span: 5, guess: mean },
    Predictor { name: "last value", span: 1, guess: mean },
];

fn mean(samples: &mut [f64]) -> f64 {
    samples.iter().sum::<f64>() / samples.len() as f64
}

/// The lower of two, since a first transfer pays for much that later ones do not.
fn median(samples: &mut [f64]) -> f64 {
    *samples.select_nth_unstable_by((samples.len() - 1) / 2, f64::total_cmp).1
}

#[derive(Default)]
pub(super) struct Series {
    /// The latest first.
    recent: VecDeque<f64>,
    /// By predictor: its guess at the next sample, and its mean absolute error.
    guesses: [f64; PREDICTORS.len()],
    errors: [f64; PREDICTORS.len()],
    trusted: usize,
    samples: u64,
}

impl Series {
    /// A series with no samples, which predicts `value` until it has one.
    pub fn guessing(value: f64) -> Series {
        Series { guesses: [value; PREDICTORS.len()], ..Series::default() }
    }

    pub fn add(&mut self, sample: f64) {
        self.recent.truncate(HISTORY - 1);
        self.recent.push_front(sample);
        for ((predictor, guess), error) in PREDICTORS.iter().zip(&mut self.guesses).zip(&mut self.errors) {
            if self.samples > 0 {
                *error += ((*guess - sample).abs() - *error) / self.samples.min(MEMORY) as f64;
            }
            let latest = &mut [0.0; HISTORY][..predictor.span.min(self.recent.len())];
            latest.iter_mut().zip(&self.recent).for_each(|(copy, sample)| *copy = *sample);
            *guess = (predictor.guess)(latest);
        }
        self.samples += 1;
        let least = self.errors.into_iter().fold(f64::INFINITY, f64::min);
        self.trusted = self.errors.iter().position(|&error| error <= AS_GOOD * least).unwrap_or(0);
    }

    pub fn samples(&self) -> u64 {
        self.samples
    }

    pub fn value(&self) -> f64 {
        self.guesses[self.trusted]
    }

    /// Until a prediction has been put to the test, it is taken to be as large as the value.
    pub fn error(&self) -> f64 {
        if self.samples > 1 { self.errors[self.trusted] } else { self.value().abs() }
    }

    pub fn estimate(&self) -> Estimate {
        let predictor = if self.samples > 0 { PREDICTORS[self.trusted].name } else { "guess" };
        Estimate { value: self.value(), error: self.error(), samples: self.samples, predictor }
    }
}

#[cfg(test)]
mod tests {
    use ntest::timeout;

    use super::*;

    fn after(samples: impl IntoIterator<Item = f64>) -> Estimate {
        let mut series = Series::guessing(7.0);
        samples.into_iter().for_each(|sample| series.add(sample));
        series.estimate()
    }

    #[test]
    #[timeout(10_000)]
    fn the_guess_holds_only_until_the_first_sample() {
        assert_eq!(after([]), Estimate { value: 7.0, error: 7.0, samples: 0, predictor: "guess" });
        assert_eq!((after([3.0]).value, after([3.0, 3.0]).error), (3.0, 0.0));
    }

    #[test]
    #[timeout(10_000)]
    fn stray_samples_are_ignored_even_as_the_last() {
        let estimate = after((1..=100).map(|n| if n % 10 == 0 { 500.0 } else { 10.0 }));
        assert_eq!((estimate.value, estimate.predictor), (10.0, "median of 31"));
    }

    #[test]
    #[timeout(10_000)]
    fn a_stray_sample_is_ignored_even_if_the_last_value_had_led() {
        assert_eq!(after([10.0, 10.2, 10.4, 10.6]).predictor, "last value");
        assert_eq!(after([10.0, 10.2, 10.4, 10.6, 30.0]).value, 10.4);
    }

    #[test]
    #[timeout(10_000)]
    fn a_trend_is_followed_by_the_last_value() {
        let estimate = after((0..100).map(f64::from));
        assert_eq!((estimate.value, estimate.error, estimate.predictor), (99.0, 1.0, "last value"));
    }

    #[test]
    #[timeout(10_000)]
    fn noise_is_smoothed_and_a_step_is_followed_within_five_samples_however_long_the_past() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut noisy = |level: f64, count| (0..count).map(|_| level * (0.9 + 0.2 * random.f64())).collect::<Vec<_>>();
        let (past, since) = (noisy(100.0, 10_000), noisy(40.0, 5));
        let steady = after(past.clone());
        assert!((steady.value - 100.0).abs() < 3.0 && (3.0..7.0).contains(&steady.error), "{steady:?}");
        let stepped = after([past, since].concat());
        assert!((stepped.value - 40.0).abs() < 4.0, "{stepped:?}");
    }
}
