//! Values as Python prints and compares them, since reclass shows both in its results.

use crate::value::{REDACTED, Value};

/// Python's `str`.
pub fn to_text(value: &Value) -> String {
    let mut text = String::new();
    write_text(value, &mut text);
    text
}

pub(crate) fn write_text(value: &Value, out: &mut String) {
    match value {
        Value::String(text) => out.push_str(text),
        other => write_repr(other, out),
    }
}

fn write_repr(value: &Value, out: &mut String) {
    match value {
        Value::Null => out.push_str("None"),
        Value::Bool(true) => out.push_str("True"),
        Value::Bool(false) => out.push_str("False"),
        Value::Int(_) | Value::BigInt(_) => out.push_str(&value.to_string()),
        Value::Float(number) => out.push_str(&float(*number)),
        Value::String(text) => write_quoted(text, out),
        Value::Secret(_) => out.push_str(REDACTED),
        Value::List(items) => {
            out.push('[');
            for (n, item) in items.iter().enumerate() {
                out.push_str(if n == 0 { "" } else { ", " });
                write_repr(item, out);
            }
            out.push(']');
        }
        Value::Map(map) => {
            out.push('{');
            for (n, (key, item)) in map.iter().enumerate() {
                out.push_str(if n == 0 { "" } else { ", " });
                write_quoted(key, out);
                out.push_str(": ");
                write_repr(item, out);
            }
            out.push('}');
        }
    }
}

/// Python's text for a float. Rust's `Debug` picks the same digits and the same threshold for an
/// exponent, but spells it `1e-5`.
pub fn float(number: f64) -> String {
    let text = format!("{number:?}").to_lowercase();
    match text.split_once('e') {
        Some((digits, exponent)) => match exponent.strip_prefix('-') {
            Some(exponent) => format!("{digits}e-{exponent:0>2}"),
            None => format!("{digits}e+{exponent:0>2}"),
        },
        None => text,
    }
}

fn write_quoted(text: &str, out: &mut String) {
    let quote = if text.contains('\'') && !text.contains('"') {
        '"'
    } else {
        '\''
    };
    out.push(quote);
    for character in text.chars() {
        match character {
            '\n' | '\r' | '\t' | '\\' => out.extend(character.escape_default()),
            _ if character == quote => out.extend(['\\', quote]),
            '\0'..'\x20' | '\x7f'..='\u{a0}' | '\u{ad}' => {
                out.push_str(&format!("\\x{:02x}", character as u32))
            }
            '\u{2000}'..='\u{200f}' | '\u{2028}'..='\u{202f}' | '\u{3000}' | '\u{feff}' => {
                out.push_str(&format!("\\u{:04x}", character as u32));
            }
            _ => out.push(character),
        }
    }
    out.push(quote);
}

/// Text that is the same for two values exactly when Python's `==` holds: `1`, `1.0` and `True`
/// are equal, and the order of a map does not count.
pub fn equality_key(value: &Value) -> String {
    match value {
        Value::Bool(truth) => u8::from(*truth).to_string(),
        Value::Float(number) => (number + 0.0).to_string(),
        Value::String(text) => format!("{text:?}"),
        Value::List(items) => format!(
            "[{}]",
            items.iter().map(equality_key).collect::<Vec<_>>().join(",")
        ),
        Value::Map(map) => {
            let mut entries: Vec<_> = map
                .iter()
                .map(|(key, item)| format!("{key:?}:{}", equality_key(item)))
                .collect();
            entries.sort();
            format!("{{{}}}", entries.join(","))
        }
        other => other.to_string(),
    }
}
