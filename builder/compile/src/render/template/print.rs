//! How a value becomes text, whether it is printed, joined, formatted or filtered.

use super::errors::invalid;
use super::macros::is_macro;
use super::objects::Render;
use super::other_host::OtherHost;
use imprint_data::diagnostic::Diagnostic;
use imprint_data::python;
use minijinja::value::{Value, ValueKind};
use minijinja::{AutoEscape, Error, ErrorKind, State};
use std::borrow::Cow;

const MAX_PRINTED_DEPTH: usize = 200;

/// A boolean is written as it is typed in YAML. Null and an undefined name are errors.
pub(super) fn text<'a>(state: &State<'_, '_>, value: &'a Value) -> Result<Cow<'a, str>, Error> {
    if let Some(text) = value.as_str() {
        return Ok(text.into());
    }
    if value.is_undefined() {
        return require_defined(state, value).map(|()| "".into());
    }
    literal(value).map(Cow::Owned)
}

/// [`text`] as a value. Text stays as it is, so that it stays safe if it was.
pub(super) fn text_value(state: &State<'_, '_>, value: &Value) -> Result<Value, Error> {
    match value.kind() {
        ValueKind::String => Ok(value.clone()),
        _ => text(state, value).map(Value::from),
    }
}

/// Fails on an undefined name, but not on what `a if b` gives when `b` is false.
pub(super) fn require_defined(state: &State<'_, '_>, value: &Value) -> Result<(), Error> {
    if value.is_undefined() {
        // Only the engine can tell the two apart.
        minijinja::filters::string(state, value)?;
    }
    Ok(())
}

/// Whether some of `pieces` are escaped already. Text that is made of them must then have the
/// others escaped now, and be safe as a whole.
pub(super) fn is_partly_escaped<'a>(
    state: &State<'_, '_>,
    pieces: impl IntoIterator<Item = &'a Value>,
) -> bool {
    *state.auto_escape() != AutoEscape::None && pieces.into_iter().any(Value::is_safe)
}

/// The text of any value but a string, which is quoted.
pub(super) fn literal(value: &Value) -> Result<String, Error> {
    let mut out = String::new();
    write_literal(value, 0, &mut out).map(|()| out)
}

pub(super) fn null_error() -> Error {
    Render::fail_plainly(
        Diagnostic::error("this value is null").help(
            "give the parameter a value, or write `| default('', true)` where it may be empty",
        ),
    )
}

/// The engine would take null for an empty list.
pub(super) fn require_list(value: &Value) -> Result<(), Error> {
    if !value.is_none() {
        return Ok(());
    }
    Err(Render::fail_plainly(Diagnostic::error("this value is null, and not a list")
        .help("give the parameter the value `[]`, or write `| default([], true)` where it may be empty")))
}

fn write_literal(value: &Value, depth: usize, out: &mut String) -> Result<(), Error> {
    if depth > MAX_PRINTED_DEPTH {
        return Err(invalid("a value is nested too deeply, or holds itself"));
    }
    let (open, close) = match value.kind() {
        ValueKind::Undefined => return Err(ErrorKind::UndefinedError.into()),
        ValueKind::None => return Err(null_error()),
        ValueKind::Plain => return Err(invalid("a function cannot be printed; call it with `()`")),
        ValueKind::Map if is_macro(value) => {
            return Err(invalid("a macro cannot be printed; call it with `()`"));
        }
        ValueKind::Seq if value.is_tuple() && value.len() == Some(1) => ("(", ",)"),
        ValueKind::Seq if value.is_tuple() => ("(", ")"),
        ValueKind::Seq | ValueKind::Iterable => ("[", "]"),
        ValueKind::Map if value.downcast_object_ref::<OtherHost>().is_none() => ("{", "}"),
        kind => {
            out.push_str(&match kind {
                ValueKind::Bool => value.is_true().to_string(),
                ValueKind::String => format!("{value:?}"),
                ValueKind::Number if !value.is_integer() => {
                    python::float(f64::try_from(value.clone())?)
                }
                _ => value.to_string(),
            });
            return Ok(());
        }
    };
    out.push_str(open);
    for (position, item) in value.try_iter()?.checked().enumerate() {
        let item = item?;
        out.push_str(if position == 0 { "" } else { ", " });
        write_literal(&item, depth + 1, out)?;
        if value.kind() == ValueKind::Map {
            out.push_str(": ");
            write_literal(&value.get_item(&item)?, depth + 1, out)?;
        }
    }
    out.push_str(close);
    Ok(())
}
