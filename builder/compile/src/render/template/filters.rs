//! Filters for configuration files, besides Jinja's own.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use imprint_data::text::single_quoted;
use minijinja::value::{Value, ValueKind};
use minijinja::{Environment, Error, ErrorKind};

pub(crate) fn add_to(environment: &mut Environment<'_>) {
    environment.add_filter("bool", boolean);
    environment.add_filter("quote", |value: &Value| {
        text(value).map(|text| shell_quoted(&text))
    });
    environment.add_filter("cron_quote", cron_quoted);
    environment.add_filter("unit_quote", unit_quoted);
    environment.add_filter("b64encode", |value: &Value| {
        text(value).map(|text| BASE64_STANDARD.encode(text))
    });
    environment.add_filter("b64decode", |encoded: &str| {
        String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).map_err(invalid)?).map_err(invalid)
    });
    environment.add_filter("regex_replace", |text: &str, pattern: &str, with: &str| {
        Ok::<_, Error>(
            regex::Regex::new(pattern)
                .map_err(invalid)?
                .replace_all(text, with)
                .into_owned(),
        )
    });
    environment.add_filter("toyaml", |value: &Value| {
        serde_saphyr::to_string(value).map_err(invalid)
    });
}

/// As a value is written into a file: a boolean as it is typed in YAML, and null as nothing.
pub(crate) fn display_text(value: &Value) -> Option<&'static str> {
    match value.kind() {
        ValueKind::Bool => Some(if value.is_true() { "true" } else { "false" }),
        ValueKind::None => Some(""),
        _ => None,
    }
}

fn text(value: &Value) -> Result<String, Error> {
    if value.is_undefined() {
        return Err(ErrorKind::UndefinedError.into());
    }
    Ok(display_text(value).map_or_else(|| value.to_string(), str::to_owned))
}

/// The `bool` filter. Jinja's own takes "no" for true.
fn boolean(value: &Value) -> Result<bool, Error> {
    match text(value)?.to_lowercase().as_str() {
        _ if value.kind() != ValueKind::String => Ok(value.is_true()),
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" | "" => Ok(false),
        other => Err(invalid(format!("{other:?} is neither true nor false"))),
    }
}

fn shell_quoted(text: &str) -> String {
    if !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-+=:,./@".contains(c))
    {
        return text.to_owned();
    }
    single_quoted(text)
}

/// cron takes `%` for the end of the command, even within quotes.
fn cron_quoted(value: &Value) -> Result<String, Error> {
    let text = text(value)?;
    if text.contains(['\n', '\r']) {
        return Err(invalid("a line break cannot be written into a crontab"));
    }
    Ok(text
        .split('%')
        .map(shell_quoted)
        .collect::<Vec<_>>()
        .join(r"\%"))
}

/// One argument of a systemd `Exec` line.
fn unit_quoted(value: &Value) -> Result<String, Error> {
    let escapes = [
        ("\\", r"\\"),
        ("\"", "\\\""),
        ("\n", r"\n"),
        ("\r", r"\r"),
        ("%", "%%"),
        ("$", "$$"),
    ];
    Ok(format!(
        "\"{}\"",
        escapes
            .iter()
            .fold(text(value)?, |text, (from, to)| text.replace(from, to))
    ))
}

fn invalid(why: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, why.to_string())
}
