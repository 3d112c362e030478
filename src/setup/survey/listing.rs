//! The lines of a survey that give each setting, and where it comes from.

use super::Row;
use super::sections::joined;
use crate::setup::sources::Setting;
use crate::setup::{Settings, Source};

fn row<T>(setting: &Setting<T>, show: impl FnOnce(&T) -> String) -> Row {
    vec![setting.name.into(), show(&setting.value), format!("from {}", setting.source)]
}

fn or(list: String, otherwise: &str) -> String {
    if list.is_empty() { otherwise.into() } else { list }
}

pub(super) fn settings(settings: &Settings) -> Vec<Row> {
    let (bytes, time) = (|count: &usize| format!("{count} bytes"), |limit: &_| format!("{limit:?}"));
    let mut rows = vec![
        row(&settings.drivers, |names| or(joined(names), "automatic")),
        row(&settings.provider, |name| or(joined(name), "the best")),
        row(&settings.interfaces, |names| or(joined(names), "all")),
        row(&settings.listen, ToString::to_string),
        row(&settings.rails, ToString::to_string),
        row(&settings.peer_timeout, time),
        row(&settings.close_timeout, time),
        row(&settings.thread, |thread| thread.text()),
        row(&settings.key, |key| match key {
            Some((_, Some(path))) => format!("{path:?}"),
            Some((_, None)) => "none: the key is given".into(),
            None => "none: the job's key, or a new one".into(),
        }),
        row(&settings.strategy, |strategy| format!("{strategy:?}").to_lowercase()),
    ];
    let none = [Setting { name: "policy_weight", value: Vec::new(), source: Source::Default }];
    let pairs = |pairs: &Vec<(String, f64)>| joined(pairs.iter().map(|(policy, weight)| format!("{policy}={weight}")));
    let weights = if settings.weights.is_empty() { &none[..] } else { &settings.weights };
    rows.extend(weights.iter().map(|setting| row(setting, |weights| or(pairs(weights), "by urgency"))));
    rows.extend([
        row(&settings.strict_order, |order| order.as_ref().map_or("none: turns".into(), joined)),
        row(&settings.floor, |share| or(joined(share), "1/32")),
        row(&settings.unexpected_limit, bytes),
        row(&settings.envelope_limit, ToString::to_string),
        row(&settings.allocation_limit, bytes),
        row(&settings.stats, |&is_on| if is_on { "on" } else { "off" }.into()),
        row(&settings.trace, |trace| trace.as_ref().map_or("off".into(), |(path, _)| format!("{path:?}"))),
        row(&settings.trace_limit, ToString::to_string),
        row(&settings.log, ToString::to_string),
    ]);
    rows
}
