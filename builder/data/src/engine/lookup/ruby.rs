//! Values as Ruby prints, compares and sorts them.

use std::cmp::Ordering;

use foldhash::HashSet;

use crate::diagnostic::Diagnostic;
use crate::python;
use crate::value::{SecretPart, TextBuilder, Value};

/// Ruby's `to_s`.
pub(super) fn append(value: &Value, joined: &mut TextBuilder) -> Result<(), Diagnostic> {
    match value {
        Value::Null => {}
        Value::String(text) => joined.text().push_str(text),
        Value::Secret(secret) => joined.push_secret(secret),
        _ if value.contains_secret() => {
            return Err(Diagnostic::error(format!(
                "{} that holds a secret cannot be part of a text",
                value.kind()
            )));
        }
        _ => joined.text().push_str(&inspect(value, KeyOrder::AsWritten)),
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum KeyOrder {
    AsWritten,
    Sorted,
}

/// Ruby's `inspect`. With sorted keys, two values give the same text exactly when they are `eql?`.
fn inspect(value: &Value, order: KeyOrder) -> String {
    match value {
        Value::Null => "nil".to_owned(),
        Value::Bool(_) | Value::Int(_) | Value::BigInt(_) => value.to_string(),
        Value::Float(number) => float(*number),
        Value::String(text) => quoted(text),
        Value::Secret(secret) => {
            let stored = |part: &SecretPart| match part {
                SecretPart::Plain(text) | SecretPart::Encrypted { armor: text, .. } => {
                    format!("<{}>", quoted(text))
                }
                SecretPart::Sensitive { value, .. } => format!("<{}>", inspect(value, order)),
            };
            secret.parts().iter().map(stored).collect()
        }
        Value::List(items) => {
            format!(
                "[{}]",
                items
                    .iter()
                    .map(|item| inspect(item, order))
                    .collect::<Vec<_>>()
                    .join(", ")
            )
        }
        Value::Map(map) => {
            let entries = map
                .iter()
                .map(|(key, item)| format!("{}=>{}", quoted(key), inspect(item, order)));
            let mut entries: Vec<String> = entries.collect();
            if order == KeyOrder::Sorted {
                entries.sort();
            }
            format!("{{{}}}", entries.join(", "))
        }
    }
}

fn float(number: f64) -> String {
    match python::float(number) {
        text if !number.is_finite() => text.replace("inf", "Infinity").replace("nan", "NaN"),
        text if !text.contains('.') => text.replace('e', ".0e"),
        text => text,
    }
}

fn quoted(text: &str) -> String {
    let mut out = String::from('"');
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '"' | '\\' | '\n' | '\r' | '\t' => out.extend(character.escape_default()),
            '#' if matches!(characters.peek(), Some('{' | '$' | '@')) => out.push_str("\\#"),
            '\x1b' => out.push_str("\\e"),
            _ if character.is_control() => out.push_str(&format!("\\u{:04X}", character as u32)),
            _ => out.push(character),
        }
    }
    out + "\""
}

/// Ruby's `uniq`: the first of each set of equal items.
pub(super) fn unique<'a>(items: impl IntoIterator<Item = &'a Value>) -> Vec<Value> {
    let mut seen = HashSet::default();
    items
        .into_iter()
        .filter(|item| seen.insert(inspect(item, KeyOrder::Sorted)))
        .cloned()
        .collect()
}

pub(super) fn sort(items: &mut [Value]) -> Result<(), Diagnostic> {
    let number = |value: &Value| match value {
        Value::Int(number) => Some(*number as f64),
        Value::Float(number) => Some(*number),
        _ => None,
    };
    if items.iter().all(|item| item.as_str().is_some()) {
        items.sort_by(|a, b| a.as_str().cmp(&b.as_str()));
    } else if items.iter().all(|item| number(item).is_some()) {
        items.sort_by(|a, b| {
            number(a)
                .zip(number(b))
                .map_or(Ordering::Equal, |(a, b)| a.total_cmp(&b))
        });
    } else if items.len() > 1 {
        return Err(Diagnostic::error(
            "`sort_merged_arrays` can sort only a list of texts or a list of numbers",
        ));
    }
    Ok(())
}
