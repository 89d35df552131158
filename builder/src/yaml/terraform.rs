//! Plain scalars as Terraform's `yamldecode` reads them.

use super::dialect::{boolean, canonical_integer, special_float, starts_like_number};
use crate::value::Value;

pattern!(DECIMAL, r"^[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?$");

pub(super) fn plain(text: &str) -> Option<Value> {
    match text {
        "y" | "Y" => Some(Value::Bool(true)),
        "n" | "N" => Some(Value::Bool(false)),
        _ if starts_like_number(text) => canonical_integer(text).or_else(|| number(text)),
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
