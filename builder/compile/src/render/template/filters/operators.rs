//! What `rewrite` puts in place of the engine's operators, and the functions that make values.

use crate::render::template::arguments::bind;
use crate::render::template::errors::invalid;
use crate::render::template::print::{require_defined, require_list, text_value};
use crate::render::template::python::collections::entries_from;
use crate::render::template::python::format;
use crate::render::template::python::mutable::{Dict, kept, kept_in_namespace};
use minijinja::value::{Rest, Value, ValueOrKwargs};
use minijinja::{Environment, Error, State};

pub(super) fn add_to(engine: &mut Environment<'static>) {
    engine.add_filter("_text", |state: &State, value: &Value| {
        text_value(state, value)
    });
    engine.add_filter("_percent", percent);
    engine.add_filter("_lookup", |parent: &Value, key: &Value| {
        match parent.is_undefined() {
            true => Ok(Value::UNDEFINED),
            false => parent.get_item(key),
        }
    });
    engine.add_filter("_not_null", |items: &Value| {
        require_list(items).map(|()| items.clone())
    });
    engine.add_filter("_kept", kept);
    engine.add_filter("_kept_in_namespace", kept_in_namespace);
    engine.add_function("_at_least_one", |items: Rest<Value>| {
        match items.is_empty() {
            true => Err(invalid("there are no items to cycle through")),
            false => Ok(items.0),
        }
    });
    engine.add_filter("default", default);
    engine.add_filter("d", default);
    engine.add_function("dict", |all: Rest<ValueOrKwargs>| {
        entries_from(&all.into_values()).map(|entries| Value::from_object(Dict::of(entries)))
    });
    engine.add_function("namespace", |all: Rest<ValueOrKwargs>| {
        let entries = Value::from_object(entries_from(&all.into_values())?);
        minijinja::functions::namespace(Some(entries.into()))
    });
}

fn default(value: &Value, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let [fallback, also_if_false] = bind(&arguments.into_values(), ["default_value", "boolean"])?;
    Ok(
        if value.is_undefined() || (also_if_false.is_true() && !value.is_true()) {
            fallback.0.unwrap_or_else(|| "".into())
        } else {
            value.clone()
        },
    )
}

fn percent(state: &mut State, left: &Value, right: &Value) -> Result<Value, Error> {
    require_defined(state, left)?;
    require_defined(state, right)?;
    if let Some(pattern) = left.as_str() {
        return format::percent(state, pattern, right);
    }
    let by_zero = || invalid("cannot take a remainder by zero");
    // As in Python, the result has the sign of the divisor.
    let is_whole = |value: &Value| value.is_integer() || !value.is_number();
    if is_whole(left) && is_whole(right) {
        let divisor = i128::try_from(right.clone())?;
        let rest = i128::try_from(left.clone())?
            .checked_rem_euclid(divisor)
            .ok_or_else(by_zero)?;
        let rest = if divisor < 0 && rest != 0 {
            rest + divisor
        } else {
            rest
        };
        return Ok(i64::try_from(rest).map_or(Value::from(rest), Value::from));
    }
    let divisor = Some(f64::try_from(right.clone())?)
        .filter(|it| *it != 0.0)
        .ok_or_else(by_zero)?;
    let rest = f64::try_from(left.clone())? % divisor;
    Ok(Value::from(if rest == 0.0 {
        0.0_f64.copysign(divisor)
    } else if (rest < 0.0) != (divisor < 0.0) {
        rest + divisor
    } else {
        rest
    }))
}
