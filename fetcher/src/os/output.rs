//! All output, with the secrets taken out.

use crate::os::disk::names;
use crate::os::parallel::locked;
use crate::os::terminal::{self, Stream};
use serde::Serialize;
use serde_json::Value;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::Mutex;

const BLANK: &str = "[secret]";
/// A shorter line of a secret, such as `}`, says nothing, and blanking it would garble all output.
const MIN_LINE: usize = 4;

/// Longest first, so that a secret inside another cannot leave the rest of that one showing.
static SECRETS: Mutex<BTreeSet<(Reverse<usize>, String)>> = Mutex::new(BTreeSet::new());

/// Blanks `value`, and each of its lines, from now on.
pub fn hide(value: &str) {
    let whole = Some(value.trim()).filter(|whole| !whole.is_empty() && !whole.contains('\n'));
    add_secrets(whole.into_iter());
    hide_lines(value);
}

/// Blanks each line of `text` from now on.
pub fn hide_lines(text: &str) {
    add_secrets(
        text.lines()
            .map(str::trim)
            .filter(|line| line.len() >= MIN_LINE),
    );
}

fn add_secrets<'a>(values: impl Iterator<Item = &'a str>) {
    let mut secrets = locked(&SECRETS);
    secrets.extend(values.map(|value| (Reverse(value.len()), value.to_owned())));
}

/// In bytes.
pub fn longest_secret() -> usize {
    locked(&SECRETS)
        .first()
        .map_or(0, |(Reverse(length), _)| *length)
}

/// `text` without secrets, and without control characters that would steer a terminal.
pub fn redact(text: &str) -> String {
    let secrets = locked(&SECRETS);
    let found = secrets
        .iter()
        .map(|(_, secret)| secret)
        .filter(|secret| text.contains(*secret));
    // NUL stands in until the end, so that no later secret can match inside the blank.
    let marked = found.fold(text.replace('\0', " "), |text, secret| {
        text.replace(secret, "\0")
    });
    let mut shown = String::with_capacity(marked.len());
    for letter in marked.chars() {
        match (letter, names::byte_of(letter)) {
            ('\0', _) => shown.push_str(BLANK),
            (_, Some(byte)) => shown.push_str(&format!("\\x{byte:02x}")),
            _ if letter.is_control() && !matches!(letter, '\n' | '\t') => shown.push(' '),
            _ => shown.push(letter),
        }
    }
    shown
}

/// An error and its causes on one line.
pub fn describe(error: &impl Display) -> String {
    redact(&format!("{error:#}")).replace('\n', " ")
}

/// A result, on standard output.
pub fn result(text: impl AsRef<str>) {
    verbatim(&redact(text.as_ref()));
}

/// A result as JSON, on standard output.
pub fn json(value: &impl Serialize) -> anyhow::Result<()> {
    let mut value = serde_json::to_value(value)?;
    redact_strings(&mut value);
    verbatim(&value.to_string());
    Ok(())
}

/// For text that holds nothing from a site.
pub fn verbatim(text: &str) {
    terminal::write(Stream::Output, format!("{text}\n"));
}

/// Progress, on standard error.
pub fn progress(text: impl AsRef<str>) {
    terminal::write(Stream::Error, format!("{}\n", redact(text.as_ref())));
}

/// What another program has printed, set off from the output of `fetch`.
pub fn quote(text: &str) {
    let text = redact(text);
    if !text.trim().is_empty() {
        progress(
            text.lines()
                .map(|line| format!("  | {line}"))
                .collect::<Vec<_>>()
                .join("\n"),
        );
    }
}

pub fn warning(text: impl AsRef<str>) {
    progress(format!("warning: {}", text.as_ref()));
}

/// Reports the failure of something that the run can do without.
pub fn warn_if_failed<T>(result: Result<T, impl Display>) -> Option<T> {
    result.inspect_err(|error| warning(describe(error))).ok()
}

/// The name that a variant has in JSON.
pub fn word(variant: impl Serialize) -> String {
    serde_json::to_string(&variant)
        .unwrap_or_default()
        .trim_matches('"')
        .to_owned()
}

/// Such as "1 path" or "2 paths".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Applies [`redact`] to every string in `value`.
pub fn redact_strings(value: &mut Value) {
    match value {
        Value::String(text) => *text = redact(text),
        Value::Array(items) => items.iter_mut().for_each(redact_strings),
        Value::Object(fields) => fields.values_mut().for_each(redact_strings),
        _ => {}
    }
}
