//! Values as people write them. An error is the words for what is wanted instead.

use std::ops::RangeInclusive;
use std::time::Duration;

pub(super) type Parsed<T> = Result<T, String>;

/// A name in the form in which names are compared.
pub(super) fn folded(name: &str) -> String {
    name.trim().to_lowercase().replace(['-', ' '], "_")
}

/// The value whose name this is, in any letter case.
pub(crate) fn named<T, const N: usize>(text: &str, values: [(&str, T); N]) -> Parsed<T> {
    let (names, text) = (values.each_ref().map(|(name, _)| *name), folded(text));
    let found = values.into_iter().find(|(name, _)| *name == text);
    found.map(|(_, value)| value).ok_or_else(|| format!("{} or {}", names[..N - 1].join(", "), names[N - 1]))
}

/// The items of a list such as `"a, b,"`.
pub(super) fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

pub(super) fn switch(text: &str) -> Parsed<bool> {
    let is_among = |words: [&str; 4]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    let is_on = is_among(["on", "true", "yes", "1"]);
    (is_on || is_among(["off", "false", "no", "0"])).then_some(is_on).ok_or_else(|| "on or off".into())
}

pub(super) fn count(text: &str, range: RangeInclusive<usize>) -> Parsed<usize> {
    let wanted = || match range.end() {
        &usize::MAX => "a whole number".into(),
        last => format!("from {} to {last}", range.start()),
    };
    text.parse().ok().filter(|count| range.contains(count)).ok_or_else(wanted)
}

/// A number such as `0.25` or `1/4`.
pub(super) fn fraction(text: &str) -> Option<f64> {
    let (above, below) = text.split_once('/').unwrap_or((text, "1"));
    Some(above.trim().parse::<f64>().ok()? / below.trim().parse::<f64>().ok()?)
}

/// Every unit is a power of 1024.
pub(super) fn size(text: &str) -> Parsed<usize> {
    let bytes = parse_size::Config::new().with_binary().parse_size(text);
    bytes.map(|bytes| bytes as usize).map_err(|_| "a size such as 65536, 64K or 1.5 GiB".into())
}

/// Bytes per second, from such texts as `2500000`, `100MB/s`, `64 KiB` and `1gbit`.
pub(crate) fn rate(text: &str) -> Option<u64> {
    let text = ["/s", "/S", "/sec"].into_iter().find_map(|unit| text.strip_suffix(unit)).unwrap_or(text);
    // `Gb` is a gigabit, but whoever writes `gb` is not minding the case.
    let says_bits = text.ends_with('b') && text.contains(char::is_uppercase);
    let lower = text.to_lowercase();
    let bits = ["bit", "bits"].into_iter().find_map(|unit| lower.strip_suffix(unit)).or(text.strip_suffix("bps"));
    match bits.or(says_bits.then_some(text)) {
        Some(bits) => parse_size::parse_size(bits.trim_end()).ok().map(|bits| bits / 8),
        None => parse_size::parse_size(text.strip_suffix("ps").unwrap_or(text)).ok(),
    }
}

/// A number of seconds, or a time with its unit.
pub(super) fn time(text: &str) -> Option<Duration> {
    match text.parse::<f64>() {
        Ok(seconds) => (seconds >= 0.0).then(|| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)),
        Err(_) => humantime::parse_duration(&text.to_lowercase()).ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ntest::timeout(10_000)]
    fn rates_are_read_as_people_write_them() {
        let in_bytes = ["125000000", "125e6", "125M", "125 MB/s", "125mb/s", "125MB/S", "125MBps"];
        for text in in_bytes.into_iter().chain(["1gbit", "1GBIT", "1 Gbit/s", "1Gb/s", "1Gbps"]) {
            assert_eq!(rate(text), Some(125_000_000), "{text}");
        }
        assert_eq!(rate("64 KiB/s"), Some(65_536));
        for text in ["", "fast", "-1", "1 MB/h", "1,5 GB", "1e30"] {
            assert_eq!(rate(text), None, "{text}");
        }
    }

    #[test]
    #[ntest::timeout(10_000)]
    fn sizes_and_times_are_read_as_people_write_them() {
        for text in ["65536", "64K", "64k", "64 KiB", "64kb", "0.0625M"] {
            assert_eq!(size(text), Ok(65_536), "{text}");
        }
        for text in ["90", "90s", "90 S", "1.5 min", "1m 30s", "90000ms"] {
            assert_eq!(time(text), Some(Duration::from_secs(90)), "{text}");
        }
        for text in ["", "K", "-1", "1,5", "nan", "big"] {
            assert_eq!((size(text).ok(), time(text)), (None, None), "{text}");
        }
    }
}
