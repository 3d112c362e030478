//! Records as CSV.

use anyhow::Result;
use serde_json::Value;

/// The header has every key, in the order in which they first appear.
pub fn render(records: &[Value]) -> Result<Vec<u8>> {
    let mut keys = Vec::new();
    for key in records.iter().filter_map(Value::as_object).flat_map(|record| record.keys()) {
        if !keys.contains(&key) {
            keys.push(key);
        }
    }
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(&keys)?;
    for record in records {
        writer.write_record(keys.iter().map(|&key| cell(&record[key])))?;
    }
    Ok(writer.into_inner()?)
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        // A spreadsheet would take it for a formula, even in quotes, and some skip spaces first.
        Value::String(text) if text.trim_start().starts_with(['=', '+', '-', '@']) => format!("'{text}"),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use ntest::timeout;
    use serde_json::json;

    use super::*;

    #[test]
    #[timeout(60_000)]
    fn text_is_guarded_and_a_negative_number_is_not() {
        let record = json!({ "a": "=1", "b": "+1", "c": "-1", "d": " @1", "e": -1.5, "f": "x=1" });
        assert_eq!(render(&[record]).unwrap(), b"a,b,c,d,e,f\n'=1,'+1,'-1,' @1,-1.5,x=1\n");
    }
}
