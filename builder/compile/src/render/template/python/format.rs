//! `%`, the `format` filter and the `format` method.
//!
//! The engine does the formatting. It would print `True` and `None`, so whatever is to appear as
//! text is made text first.

use super::mutable::Guarded;
use crate::render::template::arguments;
use crate::render::template::errors::invalid;
use crate::render::template::objects::Render;
use crate::render::template::print::{literal, require_defined, text_value};
use imprint_data::diagnostic::Diagnostic;
use minijinja::formatting::{FormatStyle, format};
use minijinja::value::{Object, ObjectRepr, Value, ValueKind};
use minijinja::{Error, ErrorKind, State};
use std::fmt;
use std::sync::Arc;

/// The `%` operator, with text on its left.
pub(crate) fn percent(
    state: &mut State<'_, '_>,
    pattern: &str,
    values: &Value,
) -> Result<Value, Error> {
    let values = Guarded::unwrap(values);
    let arguments = if values.is_tuple() {
        values.try_iter()?.collect()
    } else {
        vec![values]
    };
    printf(state, pattern, &arguments)
}

/// Fills in `%s` and its kin from `arguments`, or `%(name)s` from the one map that they hold.
pub(crate) fn printf(
    state: &mut State<'_, '_>,
    pattern: &str,
    arguments: &[Value],
) -> Result<Value, Error> {
    let mut filled = String::new();
    let mut unused = arguments.iter();
    let mut rest = pattern;
    while let Some((before, after)) = rest.split_once('%') {
        filled.push_str(before);
        let named = after.strip_prefix('(').and_then(|it| it.split_once(')'));
        let after = named.map_or(after, |(_, after)| after);
        let conversion =
            after.trim_start_matches(|c: char| c.is_ascii_digit() || "-+ #.hlL".contains(c));
        let options = &after[..after.len() - conversion.len()];
        let mut characters = conversion.chars();
        let conversion = characters
            .next()
            .ok_or_else(|| invalid("the format ends within a `%`"))?;
        rest = characters.as_str();
        if conversion == '%' {
            filled.push('%');
            continue;
        }
        let value = match named {
            Some((name, _)) => arguments
                .first()
                .map(|map| map.get_attr(name))
                .transpose()?,
            None => unused.next().cloned(),
        };
        let value = value.ok_or_else(|| invalid("the format needs more values"))?;
        require_defined(state, &value)?;
        let (conversion, value) = match conversion {
            'r' => ('s', literal(&value)?.into()),
            's' => ('s', text_value(state, &value)?),
            'd' | 'i' | 'u' if value.is_number() => ('d', state.apply_filter("int", &[value])?),
            other => (other, value),
        };
        filled += &match (options, value.as_str()) {
            ("", Some(text)) if conversion == 's' => text.to_owned(),
            _ => format(
                FormatStyle::Printf,
                &format!("%{options}{conversion}"),
                &[value],
            )?,
        };
    }
    if unused.any(|value| value.kind() != ValueKind::Map) {
        return Err(invalid("the format has no place for some of the values"));
    }
    Ok((filled + rest).into())
}

/// `str.format`.
pub(super) fn braces(pattern: &str, arguments: &[Value]) -> Result<Value, Error> {
    let (positional, named) = arguments::split(arguments);
    let arguments = arguments::join(
        positional.iter().cloned().map(printable).collect(),
        named
            .into_iter()
            .map(|(name, value)| (name, printable(value)))
            .collect(),
    );
    format(FormatStyle::StrFormat, pattern, &arguments).map(Value::from)
}

fn printable(value: Value) -> Value {
    match value.kind() {
        ValueKind::String | ValueKind::Number => value,
        _ => Value::from_object(Printable(value)),
    }
}

/// A format may print a value, or reach into it as `{0.port}` does, or not use it at all.
#[derive(Debug)]
struct Printable(Value);

impl Object for Printable {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Map
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.0.get_item(key).ok().map(printable)
    }

    /// An error here would be a panic in the engine, so it fails the render by another way.
    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = literal(&self.0).unwrap_or_else(|error| {
            let message = match error.kind() {
                ErrorKind::UndefinedError => "a value for `format` is not defined".to_owned(),
                _ => error.to_string(),
            };
            Render::fail(Diagnostic::error(message));
            String::new()
        });
        f.write_str(&text)
    }
}
