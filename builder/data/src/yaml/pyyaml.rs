//! Plain scalars as PyYAML reads them.

use super::dialect::{
    boolean, canonical_integer, prefixed_integer, special_float, starts_like_number,
};
use crate::value::Value;

pattern!(
    INTEGER,
    r"^[-+]?(0b[01_]+|0x[0-9a-fA-F_]+|0[0-7_]*|[1-9][0-9_]*)$"
);
pattern!(
    FLOAT,
    r"^([-+]?[0-9][0-9_]*\.|\.[0-9])[0-9_]*([eE][-+][0-9]+)?$"
);
pattern!(
    BASE_60,
    r"^[-+]?([1-9][0-9_]*(:[0-5]?[0-9])+|[0-9][0-9_]*(:[0-5]?[0-9])+\.[0-9_]*)$"
);
pattern!(
    TIMESTAMP,
    r"^([0-9]{4})-([0-9][0-9]?)-([0-9][0-9]?)(?:[Tt]|[ \t]+)([0-9][0-9]?)(:[0-9]{2}:[0-9]{2})(?:\.([0-9]*))?(?:[ \t]*(Z|[-+][0-9][0-9]?)(:[0-9]{2})?)?$"
);

pub(super) fn plain(text: &str) -> Option<Value> {
    if !starts_like_number(text) {
        return boolean(text).map(Value::Bool);
    }
    if let Some(number) = canonical_integer(text).or_else(|| special_float(text)) {
        return Some(number);
    }
    let bare = || text.replace('_', "");
    // Counting colons and dots first avoids running the patterns on addresses and versions.
    match (text.contains(':'), text.matches('.').count()) {
        (false, 0) if INTEGER.is_match(text) => prefixed_integer(&bare()),
        (false, 1) if FLOAT.is_match(text) => bare().parse().ok().map(Value::Float),
        (true, 0 | 1) if BASE_60.is_match(text) => base_60(&bare()),
        (true, 0 | 1) => timestamp(text),
        _ => None,
    }
}

fn base_60(text: &str) -> Option<Value> {
    let mut places = text.trim_start_matches(['-', '+']).split(':');
    let sign: i8 = if text.starts_with('-') { -1 } else { 1 };
    if text.contains('.') {
        let weighted = places
            .rev()
            .zip(0..)
            .map(|(place, n)| Some(place.parse::<f64>().ok()? * 60f64.powi(n)));
        return Some(Value::Float(
            f64::from(sign) * weighted.sum::<Option<f64>>()?,
        ));
    }
    let sum = places.try_fold(0i128, |sum, place| {
        sum.checked_mul(60)?.checked_add(place.parse().ok()?)
    })?;
    Some(Value::from(i128::from(sign) * sum))
}

/// A time becomes the text that Python prints for it. A date already is that text.
fn timestamp(text: &str) -> Option<Value> {
    let found = TIMESTAMP.captures(text)?;
    let part = |n| found.get(n).map_or("", |part| part.as_str());
    let mut printed = format!(
        "{}-{:0>2}-{:0>2} {:0>2}{}",
        part(1),
        part(2),
        part(3),
        part(4),
        part(5)
    );
    let microseconds = format!("{:0<6.6}", part(6));
    if microseconds != "000000" {
        printed = format!("{printed}.{microseconds}");
    }
    let minutes = found.get(8).map_or(":00", |minutes| minutes.as_str());
    let zone = match part(7).split_at_checked(1) {
        None => String::new(),
        Some(("Z", _)) => "+00:00".to_owned(),
        Some((sign, hours)) => format!("{sign}{hours:0>2}{minutes}").replace("-00:00", "+00:00"),
    };
    Some((printed + &zone).into())
}
