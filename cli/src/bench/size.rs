//! Sizes, as people write them.

use std::fmt;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;
pub const GIB: usize = 1 << 30;

/// A number of bytes, shown in the largest unit that divides it.
#[derive(Clone, Copy)]
pub struct Size(pub usize);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fits = |&(unit, _): &(usize, &str)| self.0 >= unit && self.0.is_multiple_of(unit);
        let (unit, name) = [(GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")].into_iter().find(fits).unwrap_or((1, "B"));
        write!(f, "{} {name}", self.0 / unit)
    }
}

/// Reads sizes that are separated by commas or spaces, and drops repeats.
pub fn parse_list(list: &str, limit: Size) -> Result<Vec<usize>, String> {
    let mut sizes = Vec::new();
    for item in list.split(',') {
        let mut words = item.split_whitespace().peekable();
        while let Some(word) = words.next() {
            let unit = words.next_if(|next| next.starts_with(char::is_alphabetic));
            let size = parse(&unit.map_or(word.into(), |unit| format!("{word} {unit}")), limit)?;
            if !sizes.contains(&size) {
                sizes.push(size);
            }
        }
    }
    if sizes.is_empty() { Err("expected at least one size, as in 4,64K,8M".into()) } else { Ok(sizes) }
}

/// Reads one size, such as `4`, `64k` or `1.5 MiB`. Every unit is a power of 1024.
pub fn parse(text: &str, limit: Size) -> Result<usize, String> {
    let text = text.trim();
    let junk = || format!("'{text}' is not a size; write a number of bytes, with K, M or G if you like, as in 64K");
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let unit = unit.trim_start().to_lowercase();
    let power = match unit.as_str() {
        "" | "b" => 0,
        "k" | "kb" | "ki" | "kib" => 1,
        "m" | "mb" | "mi" | "mib" => 2,
        "g" | "gb" | "gi" | "gib" => 3,
        "t" | "tb" | "ti" | "tib" => 4,
        _ => return Err(junk()),
    };
    // Most likely the end of "1,000", which must not pass for two sizes.
    if matches!(number.as_bytes(), [b'0', b'0'..=b'9', ..]) {
        return Err(junk());
    }
    let bytes = number.parse::<f64>().map_err(|_| junk())? * 1024_f64.powi(power);
    if bytes > limit.0 as f64 {
        Err(format!("'{text}' is over the limit of {limit}"))
    } else if bytes.fract() != 0.0 {
        Err(format!("'{text}' is not a whole number of bytes"))
    } else {
        Ok(bytes as usize)
    }
}

#[cfg(test)]
mod tests {
    use ntest::timeout;

    use super::*;

    #[test]
    #[timeout(60_000)]
    fn sizes_are_read_as_people_type_them() {
        let sizes = parse_list(" 0, 4b,64k 64KiB,1.5 MB  8M,", Size(8 * MIB));
        assert_eq!(sizes, Ok(vec![0, 4, 64 * KIB, 1536 * KIB, 8 * MIB]));
    }

    #[test]
    #[timeout(60_000)]
    fn what_is_not_a_size_is_refused() {
        for list in ["", ",", "K", "4,K", "-4", "4X", "4K K", "1e3", "1.2.3", "0.5", "1,000", "inf", "４", "1025", "9T"]
        {
            assert!(parse_list(list, Size(KIB)).is_err(), "{list:?} was accepted");
        }
    }

    #[test]
    #[timeout(60_000)]
    fn a_size_is_shown_exactly() {
        let shown = [0, 1000, KIB, 1536 * KIB, GIB].map(|size| Size(size).to_string());
        assert_eq!(shown, ["0 B", "1000 B", "1 KiB", "1536 KiB", "1 GiB"]);
    }
}
