//! Modes, durations and booleans, which have their own syntax.

use schemars::JsonSchema;
use serde::Deserialize;
use std::str::FromStr;

/// Only for the schema: these are written with or without quotes.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code)]
enum TextOrNumber {
    Text(String),
    Number(u64),
}

/// Permission bits in octal, such as 0644.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "TextOrNumber", !try_from)]
pub struct Mode(pub u32);

impl TryFrom<String> for Mode {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let digits = text.strip_prefix("0o").unwrap_or(&text);
        match u32::from_str_radix(digits, 8) {
            Ok(mode) if mode <= 0o7777 && !digits.starts_with('+') => Ok(Self(mode)),
            _ => Err(format!(
                "`{text}` is not a mode; write octal digits, such as 0644"
            )),
        }
    }
}

/// Such as 30s, 5m, 1h30m or 7d. A bare number is seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "TextOrNumber", !try_from)]
pub struct Duration(u64);

impl Duration {
    /// Its length in whole seconds.
    pub fn seconds(self) -> u64 {
        self.0
    }
}

impl FromStr for Duration {
    type Err = String;

    /// Rounds up to whole seconds.
    fn from_str(text: &str) -> Result<Self, String> {
        let from_span = || {
            let total = jiff::SpanTotal::from(jiff::Unit::Second).days_are_24_hours();
            let seconds = text.parse::<jiff::Span>().ok()?.total(total).ok()?;
            (seconds >= 0.0).then_some(seconds.ceil() as u64)
        };
        let seconds = text.parse::<u32>().ok().map(u64::from).or_else(from_span);
        seconds
            .map(Self)
            .ok_or_else(|| format!("`{text}` is not a duration; write one like 30s, 5m, 2h or 7d"))
    }
}

impl TryFrom<String> for Duration {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// Reads `true`, `yes`, `on` and their opposites, in any letter case.
pub fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}
