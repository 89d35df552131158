//! Plain scalars as Ruby's Psych reads them for Puppet.

use super::dialect::{
    boolean, canonical_integer, prefixed_integer, special_float, starts_like_number,
};
use crate::diagnostic::Diagnostic;
use crate::value::Value;

pattern!(
    INTEGER,
    r"^[-+]?(0b[01_,]+|0x[0-9a-fA-F_,]+|0[0-7_,]*|[1-9]([_,]?[0-9])*)$"
);
pattern!(FLOAT, r"^[-+]?([0-9][0-9_,]*)?\.[0-9]*([eE][-+][0-9]+)?$");
pattern!(
    BASE_60,
    r"^[-+]?[0-9][0-9_]*(:[0-5]?[0-9]){1,2}(\.[0-9_]*)?$"
);
pattern!(
    DATE_OR_TIME,
    r"^[0-9]{4}-(1[012]|0?[0-9])-(3[01]|[012]?[0-9])(([Tt]|[ \t]+)[0-9][0-9]?:[0-9]{2}:[0-9]{2}(\.[0-9]*)?[ \t]*(Z|[-+][0-9][0-9]?:?([0-9]{2})?)?)?$"
);

pub(super) fn plain(text: &str) -> Result<Option<Value>, Diagnostic> {
    if text.len() <= "false".len() {
        let lower = text.to_ascii_lowercase();
        let word = boolean(&lower)
            .map(Value::Bool)
            .or_else(|| special_float(&lower));
        if word.is_some() || lower == "null" {
            return Ok(Some(word.unwrap_or_default()));
        }
    }
    if !starts_like_number(text) {
        return Ok(None);
    }
    if let Some(number) = canonical_integer(text) {
        return Ok(Some(number));
    }
    if text.as_bytes().get(4) == Some(&b'-') && DATE_OR_TIME.is_match(text) {
        let error = Diagnostic::error("Puppet refuses a file with a bare date or time");
        return Err(error.help(format!("quote it as \"{text}\"")));
    }
    let bare = || text.replace(['_', ','], "");
    Ok(match (text.contains(':'), text.matches('.').count()) {
        (false, 0) if INTEGER.is_match(text) => prefixed_integer(&bare()),
        (false, 1) if FLOAT.is_match(text) => bare().parse().ok().map(Value::Float),
        (true, 0 | 1) if BASE_60.is_match(text) => base_60(&bare()),
        _ => None,
    })
}

/// Psych always counts from the hours, so `1:30` is 5400, and a sign applies to the hours alone.
fn base_60(text: &str) -> Option<Value> {
    let places = text.split(':').zip([3600, 60, 1]);
    if text.contains('.') {
        let weighted =
            places.map(|(place, weight)| Some(place.parse::<f64>().ok()? * f64::from(weight)));
        return weighted.sum::<Option<f64>>().map(Value::Float);
    }
    let weighted = places
        .map(|(place, weight)| Some(i128::from(place.parse::<i64>().ok()?) * i128::from(weight)));
    weighted.sum::<Option<i128>>().map(Value::from)
}
