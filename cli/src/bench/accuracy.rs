//! Compares forecasts with the times that were then measured.

use serde_json::{Value, json};

use super::report::{figure, percent, rounded};
use super::rounds::median;
use super::size::Size;
use super::transfer::Timed;

/// How the forecasts for one size fared.
pub struct Accuracy {
    size: usize,
    transfers: usize,
    /// These three are medians.
    forecast_us: f64,
    stated_error_us: f64,
    measured_us: f64,
    /// The mean of |forecast − measured| / measured.
    pub error: f64,
}

pub const HEADER: [&str; 6] = ["size", "transfers", "forecast", "stated\nerror", "measured", "mean\nerror"];

impl Accuracy {
    /// There must be at least one transfer.
    pub fn of(size: usize, transfers: &[Timed]) -> Accuracy {
        let us = |time: fn(&Timed) -> std::time::Duration| {
            median(transfers.iter().map(|timed| time(timed).as_secs_f64() * 1e6))
        };
        let error = |timed: &Timed| timed.forecast.time.abs_diff(timed.time).div_duration_f64(timed.time);
        Accuracy {
            size,
            transfers: transfers.len(),
            forecast_us: us(|timed| timed.forecast.time),
            stated_error_us: us(|timed| timed.forecast.error),
            measured_us: us(|timed| timed.time),
            error: mean(transfers.iter().map(error)),
        }
    }

    /// The cells under [`HEADER`].
    pub fn row(&self) -> Vec<String> {
        let mut row = vec![Size(self.size).to_string(), self.transfers.to_string()];
        row.extend([self.forecast_us, self.stated_error_us, self.measured_us].map(figure));
        row.push(percent(self.error));
        row
    }

    /// Adds its keys to those of `record`.
    pub fn record(&self, mut record: Value) -> Value {
        let ours = json!({
            "size": self.size, "transfers": self.transfers, "forecast_us": rounded(self.forecast_us),
            "stated_error_us": rounded(self.stated_error_us), "measured_us": rounded(self.measured_us),
            "error": rounded(self.error),
        });
        ours.as_object().into_iter().flatten().for_each(|(key, value)| record[key] = value.clone());
        record
    }
}

pub fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}
