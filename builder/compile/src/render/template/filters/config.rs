//! Filters for configuration files, which Jinja does not have.

use super::add;
use super::lists::require_all_defined_within;
use crate::render::template::arguments::bind;
use crate::render::template::crontab;
use crate::render::template::errors::invalid;
use crate::render::template::keyless;
use crate::render::template::print::text;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use imprint_data::text::single_quoted;
use minijinja::value::Value;
use minijinja::{AutoEscape, Environment, Error, State};
use regex::Regex;

pub(super) fn add_to(engine: &mut Environment<'static>) {
    add_of_text(engine, "quote", |text| Ok(shell_quoted(text)));
    add_of_text(engine, "unit_quote", |text| Ok(unit_quoted(text)));
    add_encoding(engine, "b64encode", |text| Ok(BASE64_STANDARD.encode(text)));
    add_encoding(engine, "b64decode", |text| {
        String::from_utf8(BASE64_STANDARD.decode(text.trim()).map_err(invalid)?).map_err(invalid)
    });
    add(engine, "bool", |_, value, arguments| {
        bind(arguments, [])
            .and_then(|[]| boolean(value))
            .map(Value::from)
    });
    add(engine, "cron_quote", cron_quoted);
    add(engine, "regex_replace", |state, value, arguments| {
        let [pattern, replacement] = bind(arguments, ["pattern", "replacement"])?;
        check_pattern(pattern.text()?)?;
        let pattern = Regex::new(pattern.text()?).map_err(invalid)?;
        let replacement = text(state, replacement.required()?)?;
        check_replacement(&pattern, &replacement)?;
        Ok(pattern
            .replace_all(&text(state, value)?, &*replacement)
            .into())
    });
    add(engine, "toyaml", |state, value, arguments| {
        let [] = bind(arguments, [])?;
        require_all_defined_within(state, value, 0)?;
        serde_saphyr::to_string(value)
            .map(Value::from)
            .map_err(invalid)
    });
}

fn add_of_text(
    engine: &mut Environment<'static>,
    name: &'static str,
    filter: fn(&str) -> Result<String, Error>,
) {
    add(engine, name, move |state, value, arguments| {
        let [] = bind(arguments, [])?;
        filter(&text(state, value)?).map(Value::from)
    });
}

/// For a filter that would refuse a placeholder, or make noise of it.
fn add_encoding(
    engine: &mut Environment<'static>,
    name: &'static str,
    filter: fn(&str) -> Result<String, Error>,
) {
    add(engine, name, move |state, value, arguments| {
        let [] = bind(arguments, [])?;
        let text = text(state, value)?;
        keyless::encoded(name, &text).map_or_else(|| filter(&text).map(Value::from), Ok)
    });
}

/// The `bool` filter. The engine's own takes "no" for true.
fn boolean(value: &Value) -> Result<bool, Error> {
    let Some(word) = value.as_str() else {
        return Ok(value.is_true());
    };
    match word.to_lowercase().as_str() {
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

/// cron takes `%` for the end of the command, even within quotes. Debian's also halves two
/// backslashes, so an empty string goes between them.
fn cron_quoted(
    state: &mut State<'_, '_>,
    value: &Value,
    arguments: &[Value],
) -> Result<Value, Error> {
    let [] = bind(arguments, [])?;
    let text = text(state, value)?;
    crontab::check_one_line(&text)?;
    let mut quoted = Vec::from_iter(text.split('%').map(shell_quoted)).join(r"\%");
    while quoted.contains(r"\\") {
        quoted = quoted.replace(r"\\", r"\''\");
    }
    Ok(match state.auto_escape() {
        AutoEscape::Custom(_) => Value::from_safe_string(quoted),
        _ => quoted.into(),
    })
}

/// One argument of a systemd `Exec` line.
fn unit_quoted(text: &str) -> String {
    let escapes = [
        ("\\", r"\\"),
        ("\"", "\\\""),
        ("\n", r"\n"),
        ("\r", r"\r"),
        ("%", "%%"),
        ("$", "$$"),
    ];
    let escaped = escapes
        .iter()
        .fold(text.to_owned(), |text, (from, to)| text.replace(from, to));
    format!("\"{escaped}\"")
}

/// Jinja reads "\1" and "\b" as characters, which would silently match nothing.
fn check_pattern(pattern: &str) -> Result<(), Error> {
    if pattern.contains(|c| ('\x01'..='\x08').contains(&c)) {
        return Err(invalid(
            r"double the pattern's backslashes, as in `\\b`; a pattern cannot refer back to a group",
        ));
    }
    Ok(())
}

/// Refuses a group that is written as in Python or sed, which would be printed as it is, and a
/// `$name` that is no group, which would vanish.
fn check_replacement(pattern: &Regex, replacement: &str) -> Result<(), Error> {
    let is_group = |name: &str| match name.parse::<usize>() {
        Ok(number) => number < pattern.captures_len(),
        Err(_) => pattern.capture_names().any(|it| it == Some(name)),
    };
    // Jinja reads "\1" as the character with that code.
    let has_backslash_group = replacement.contains(|c| ('\0'..='\x08').contains(&c))
        || (replacement.split('\\').skip(1)).any(|after| {
            after.starts_with(|c: char| c.is_ascii_digit()) || after.starts_with("g<")
        });
    if has_backslash_group {
        return Err(invalid(
            r"a group is written `${1}` or `${name}` here, and not `\1` or `\g<name>`",
        ));
    }
    let mut rest = replacement;
    while let Some((_, after)) = rest.split_once('$') {
        let name = match after.strip_prefix('{').and_then(|it| it.split_once('}')) {
            Some((name, _)) => Some(name),
            None if after.starts_with('{') => {
                return Err(invalid(
                    "a group's `${` is not closed; write `$$` for a dollar sign",
                ));
            }
            None => after
                .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
                .next()
                .filter(|it| !it.is_empty()),
        };
        if let Some(name) = name.filter(|name| !is_group(name)) {
            return Err(invalid(format!(
                "the pattern has no group `{name}`; write `$$` for a dollar sign, and `${{1}}` for a group that letters follow"
            )));
        }
        rest = after.strip_prefix('$').unwrap_or(after);
    }
    Ok(())
}
