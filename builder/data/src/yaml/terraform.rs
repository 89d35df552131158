//! Plain scalars as Terraform's `yamldecode` reads them.

use super::dialect::{boolean, canonical_integer, special_float, starts_like_number};
use crate::value::Value;

pattern!(
    DECIMAL,
    r"^[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?$"
);
pattern!(
    TIMESTAMP,
    r"^([0-9]{4})-([0-9][0-9]?)-([0-9][0-9]?)(?:([Tt ])([0-9][0-9]?):([0-9][0-9]?):([0-9][0-9]?)(?:\.[0-9]+)?(Z|[-+][0-9]{2}:[0-9]{2})?)?$"
);

pub(super) fn plain(text: &str) -> Option<Value> {
    match text {
        "y" | "Y" => Some(Value::Bool(true)),
        "n" | "N" => Some(Value::Bool(false)),
        _ if starts_like_number(text) => canonical_integer(text)
            .or_else(|| number(text))
            .or_else(|| timestamp(text)),
        _ => boolean(text).map(Value::Bool),
    }
}

fn number(text: &str) -> Option<Value> {
    let integer = match text.split_at_checked(2) {
        Some(("0x", digits)) => i128::from_str_radix(digits, 16),
        Some(("0o", digits)) => i128::from_str_radix(digits, 8),
        _ => text.parse(),
    };
    if let Ok(integer) = integer {
        return Some(integer.into());
    }
    if !DECIMAL.is_match(text) {
        return special_float(text);
    }
    // Terraform has one type of number, and prints a whole one without a point.
    let number: f64 = text.parse().ok()?;
    let whole = format!("{number}").parse::<i128>();
    Some(whole.map_or(Value::Float(number), Value::from))
}

/// A date or time becomes RFC 3339 text, in whole seconds.
fn timestamp(text: &str) -> Option<Value> {
    let found = TIMESTAMP.captures(text)?;
    let part = |n| found.get(n).map_or("", |part| part.as_str());
    // A `T` needs a zone, and a space allows none.
    if matches!(part(4), "T" | "t") == part(8).is_empty() {
        return None;
    }
    let time = format!(
        "{}-{:0>2}-{:0>2}T{:0>2}:{:0>2}:{:0>2}",
        part(1),
        part(2),
        part(3),
        part(5),
        part(6),
        part(7)
    );
    time.parse::<jiff::civil::DateTime>().ok()?;
    Some(
        (time
            + if matches!(part(8), "" | "+00:00" | "-00:00") {
                "Z"
            } else {
                part(8)
            })
        .into(),
    )
}
