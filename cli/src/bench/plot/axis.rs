//! Where values fall on an axis, and what its ticks say.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};
use plotters::coord::types::RangedCoordf64;

use crate::bench::size::Size;

/// More labels than this would touch one another.
const MOST_TICKS: usize = 9;

pub enum Scale {
    /// Includes zero.
    Linear,
    Log,
    /// Logarithmic, in bytes.
    Sizes,
    /// A value is an index of this list.
    Names(Vec<String>),
}

/// A scale that has been fitted to its values. The chart is given their [`place`](Axis::place)s.
#[derive(Clone)]
pub struct Axis {
    range: Range<f64>,
    ticks: Vec<(f64, String)>,
    /// On a logarithmic axis, the place that is set apart for zero.
    zero: Option<f64>,
}

impl Axis {
    pub fn fit(scale: &Scale, values: impl Iterator<Item = f64>) -> Axis {
        let mut values: Vec<_> = values.collect();
        values.sort_by(f64::total_cmp);
        values.dedup();
        let positive = &values[values.partition_point(|&value| value <= 0.0)..];
        let has_zero = positive.len() < values.len();
        match scale {
            Scale::Linear => Axis::linear(&values),
            Scale::Log => {
                let round = round_numbers(positive);
                let is_power = |tick: &f64| (tick.log10() - tick.log10().round()).abs() < 0.1;
                let ticks: Vec<_> =
                    round.iter().copied().filter(|tick| round.len() < MOST_TICKS || is_power(tick)).collect();
                Axis::logarithmic(&round, &ticks, has_zero, number)
            }
            Scale::Sizes => Axis::logarithmic(positive, positive, has_zero, |size| Size(size as usize).to_string()),
            Scale::Names(names) => {
                let ticks = (0..).map(f64::from).zip(names.iter().cloned()).collect();
                Axis { range: -0.5..names.len() as f64 - 0.5, ticks, zero: None }
            }
        }
    }

    fn linear(values: &[f64]) -> Axis {
        let (low, high) = values.iter().fold((0.0, 0.0), |(low, high), &value| (value.min(low), value.max(high)));
        let range = 1.05 * low..if low == high { 1.0 } else { high + 0.05 * (high - low) };
        let ticks = RangedCoordf64::from(range.clone()).key_points(MOST_TICKS);
        Axis { range, ticks: ticks.into_iter().map(|tick| (tick, number(tick))).collect(), zero: None }
    }

    /// Covers `span`, and labels the `candidates` that have room. Both ascend.
    fn logarithmic(span: &[f64], candidates: &[f64], has_zero: bool, label: fn(f64) -> String) -> Axis {
        let [first, high] = [span.first(), span.last()].map(|end| end.map_or(0.0, |end| end.log10()));
        let zero = first - ((high - first) / 6.0).max(0.3);
        let low = if has_zero { zero } else { first };
        let mut ticks = Vec::from_iter(has_zero.then(|| (zero, label(0.0))));
        for &value in candidates {
            if ticks.last().is_none_or(|(last, _)| value.log10() - last >= (high - low) / MOST_TICKS as f64) {
                ticks.push((value.log10(), label(value)));
            }
        }
        let margin = if high > low { 0.03 * (high - low) } else { 1.0 };
        Axis { range: low - margin..high + margin, ticks, zero: Some(zero) }
    }

    /// Turns it over, so that the first name is at the top.
    pub fn reversed(self) -> Axis {
        Axis { range: self.range.end..self.range.start, ..self }
    }

    /// In characters.
    pub fn longest_label(&self) -> usize {
        self.ticks.iter().map(|(place, _)| self.format_ext(place).chars().count()).max().unwrap_or(0)
    }

    pub fn place(&self, value: f64) -> f64 {
        self.zero.map_or(value, |zero| if value > 0.0 { value.log10() } else { zero })
    }

    /// Whether `value` is on the scale, and so may be joined to others by a line.
    pub fn holds(&self, value: f64) -> bool {
        self.zero.is_none() || value > 0.0
    }
}

/// Round numbers that enclose the `values`, which ascend: 1, 2 and 5 times the powers of ten.
fn round_numbers(values: &[f64]) -> Vec<f64> {
    let (Some(&low), Some(&high)) = (values.first(), values.last()) else { return Vec::new() };
    let powers = low.log10().floor() as i32..=high.log10().ceil() as i32;
    let all: Vec<_> = powers.flat_map(|power| [1.0, 2.0, 5.0].map(|step| step * 10_f64.powi(power))).collect();
    let first = all.iter().rposition(|&tick| tick <= low).unwrap_or(0);
    all[first..=all.iter().position(|&tick| tick >= high).unwrap_or(all.len() - 1)].to_vec()
}

fn number(value: f64) -> String {
    // Rounding drops the noise of binary fractions, and adding zero the sign of -0.
    let tidy = |value: f64| (value * 1e9).round() / 1e9 + 0.0;
    match value.abs() {
        1e6.. => format!("{}M", tidy(value / 1e6)),
        1e4.. => format!("{}k", tidy(value / 1e3)),
        _ => tidy(value).to_string(),
    }
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, place: &f64, pixels: (i32, i32)) -> i32 {
        RangedCoordf64::from(self.range()).map(place, pixels)
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        let fine_grid = hint.weight().allow_light_points();
        if fine_grid { Vec::new() } else { self.ticks.iter().map(|&(place, _)| place).collect() }
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, place: &f64) -> String {
        self.ticks
            .iter()
            .find(|(tick, _)| tick == place)
            .map(|(_, label)| super::draw::legible(label))
            .unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use ntest::timeout;

    use super::*;

    #[test]
    #[timeout(60_000)]
    fn every_value_has_a_place_and_ticks_are_round() {
        for (scale, values, labels) in [
            (Scale::Sizes, &[4096.0][..], &["4 KiB"][..]),
            (Scale::Sizes, &[0.0], &["0 B"]),
            (Scale::Sizes, &[1025.0, 0.0, 1024.0, 4.0], &["0 B", "4 B", "1 KiB"]),
            (Scale::Log, &[0.0], &["0"]),
            (Scale::Log, &[0.0, 0.3, 1.5], &["0", "0.2", "0.5", "1", "2"]),
            (Scale::Log, &[20.0, 30_000.0], &["100", "1000", "10k"]),
        ] {
            let axis = Axis::fit(&scale, values.iter().copied());
            assert_eq!(axis.ticks.iter().map(|(_, label)| label).collect::<Vec<_>>(), labels);
            assert!(values.iter().all(|&value| axis.range.contains(&axis.place(value))), "{values:?}");
        }
    }
}
