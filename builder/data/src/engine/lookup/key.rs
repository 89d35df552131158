//! Dotted keys: `facts.os.family`, `servers.0`, `sites."example.com".port`.

use crate::diagnostic::Diagnostic;
use crate::value::Value;

/// The first segment and those after it.
pub(super) fn split(key: &str) -> Result<(&str, Vec<&str>), Diagnostic> {
    let malformed = || Diagnostic::error(format!("`{key}` is not a well-formed dotted key"));
    let (root, mut rest) = segment(key).ok_or_else(malformed)?;
    let mut below = Vec::new();
    while !rest.is_empty() {
        let (next, after) = rest
            .strip_prefix('.')
            .and_then(segment)
            .ok_or_else(malformed)?;
        below.push(next);
        rest = after;
    }
    Ok((root, below))
}

fn segment(text: &str) -> Option<(&str, &str)> {
    let trimmed = text.trim_start();
    if let Some(quote) = trimmed.chars().next().filter(|c| matches!(c, '"' | '\'')) {
        let (name, rest) = trimmed[1..].split_once(quote)?;
        return (!name.is_empty()).then_some((name, rest.trim_start()));
    }
    let (name, rest) = text.split_at(text.find(['.', '"', '\'']).unwrap_or(text.len()));
    (!name.is_empty()).then_some((name.trim(), rest))
}

pub(super) fn dig<'a>(
    mut value: &'a Value,
    segments: &[&str],
) -> Result<Option<&'a Value>, Diagnostic> {
    for segment in segments {
        let child = match value {
            Value::Null => None,
            Value::Map(map) => map.get(segment),
            Value::List(_) if segment.parse::<i64>().is_ok() => value.get(segment),
            _ => {
                return Err(Diagnostic::error(format!(
                    "cannot take `{segment}` from {}",
                    value.kind()
                )));
            }
        };
        match child {
            Some(child) => value = child,
            None => return Ok(None),
        }
    }
    Ok(Some(value))
}
