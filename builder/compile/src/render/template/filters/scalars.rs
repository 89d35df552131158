//! The engine's filters for text and numbers, with values made text as they would be printed.

use super::{add, apply};
use crate::render::template::arguments::bind;
use crate::render::template::errors::invalid;
use crate::render::template::keyless;
use crate::render::template::print::{is_partly_escaped, null_error, text, text_value};
use crate::render::template::python::format::printf;
use minijinja::value::{Kwargs, Value, ValueKind};
use minijinja::{Environment, Error, State, filters};

pub(super) fn add_to(engine: &mut Environment<'static>) {
    let of_text = [
        ("upper", Value::from_function(filters::upper)),
        ("lower", Value::from_function(filters::lower)),
        ("title", Value::from_function(filters::title)),
        ("capitalize", Value::from_function(filters::capitalize)),
        ("safe", Value::from_function(filters::safe)),
        ("escape", Value::from_function(filters::escape)),
        ("e", Value::from_function(filters::escape)),
        ("split", Value::from_function(filters::split)),
        ("lines", Value::from_function(filters::lines)),
        ("string", Value::from_function(filters::string)),
    ];
    for (name, filter) in of_text {
        add(engine, name, move |state, value, arguments| {
            let value = text_value(state, value)?;
            apply(state, &filter, &value, arguments)
        });
    }
    let trim = Value::from_function(filters::trim);
    add(engine, "trim", move |state, value, arguments| {
        let [characters] = bind(arguments, ["chars"])?;
        let value = text_value(state, value)?;
        apply(state, &trim, &value, characters.0.as_slice())
    });
    add(engine, "replace", replace);
    add(engine, "format", |state, value, arguments| {
        let pattern = text(state, value)?;
        printf(state, &pattern, arguments)
    });
    add(engine, "urlencode", |state, value, arguments| {
        let [] = bind(arguments, [])?;
        let stand_in = value
            .as_str()
            .and_then(|it| keyless::encoded("urlencode", it));
        stand_in.map_or_else(|| url_encoded(state, value), Ok)
    });
    for (name, filter) in [
        ("int", Value::from_function(int)),
        ("float", Value::from_function(filters::float)),
    ] {
        add(engine, name, move |state, value, arguments| {
            match value.as_str() {
                Some(digits) => apply(state, &filter, &digits.trim().into(), arguments),
                None if value.is_none() && arguments.is_empty() => Err(null_error()),
                None => apply(state, &filter, value, arguments),
            }
        });
    }
    for (name, filter) in [
        ("length", Value::from_function(filters::length)),
        ("count", Value::from_function(filters::length)),
        ("abs", Value::from_function(filters::abs)),
        ("round", Value::from_function(filters::round)),
        ("attr", Value::from_function(filters::attr)),
    ] {
        add(engine, name, move |state, value, arguments| {
            apply(state, &filter, value, arguments)
        });
    }
}

/// The engine would make the nearest integer that it has of infinity or a huge number, and 0 of NaN.
fn int(
    state: &State,
    value: &Value,
    default: Option<Value>,
    base: Option<u32>,
    named: Kwargs,
) -> Result<Value, Error> {
    let convert = |value: &Value| filters::int(state, value, default.clone(), base, named.clone());
    let whole = convert(value)?;
    let float = match value.as_str() {
        Some(text) => text.parse().ok(),
        None => f64::try_from(value.clone())
            .ok()
            .filter(|_| !value.is_integer()),
    };
    match (float, i128::try_from(whole.clone())) {
        (Some(_), Ok(i128::MIN | i128::MAX)) => {}
        (Some(float), Ok(0)) if float.is_nan() => {}
        _ => return Ok(whole),
    }
    // Like any text that is no number, this gives the default if there is one.
    convert(&"".into())
        .map_err(|_| invalid("the number is too large for an integer, or is not finite"))
}

fn replace(state: &mut State<'_, '_>, value: &Value, arguments: &[Value]) -> Result<Value, Error> {
    let [old, new, count] = bind(arguments, ["old", "new", "count"])?;
    let count = usize::try_from(count.number_or(-1)?).unwrap_or(usize::MAX);
    let old = text(state, old.required()?)?;
    let new = new.required()?;
    if is_partly_escaped(state, [value, new]) {
        let new = state.format(new.clone())?;
        return Ok(Value::from_safe_string(
            state.format(value.clone())?.replacen(&*old, &new, count),
        ));
    }
    Ok(text(state, value)?
        .replacen(&*old, &text(state, new)?, count)
        .into())
}

/// Text, or a query from a map or a list of pairs.
fn url_encoded(state: &State<'_, '_>, value: &Value) -> Result<Value, Error> {
    let encode = |value: &Value| filters::urlencode(&text_value(state, value)?);
    let pairs = match value.kind() {
        ValueKind::Map => filters::items(value)?,
        ValueKind::Seq | ValueKind::Iterable => value.clone(),
        _ => return encode(value).map(Value::from),
    };
    let mut fields = Vec::new();
    for pair in pairs.try_iter()? {
        if pair.len() != Some(2) {
            return Err(invalid("expected a map, or a list of pairs"));
        }
        let name = encode(&pair.get_item_by_index(0)?)?;
        fields.push(format!("{name}={}", encode(&pair.get_item_by_index(1)?)?));
    }
    Ok(fields.join("&").into())
}
