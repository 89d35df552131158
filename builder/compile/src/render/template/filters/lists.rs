//! The engine's filters for lists and maps, with Jinja's arguments. The engine would pass over an
//! item or attribute that is undefined, so those are looked for first.

use super::compare::require_comparable;
use super::{add, apply};
use crate::render::template::arguments::{self, Argument, bind, bind_into};
use crate::render::template::errors::invalid;
use crate::render::template::objects::is_from_site;
use crate::render::template::print::{
    is_partly_escaped, null_error, require_defined, require_list, text, text_value,
};
use crate::render::template::python::mutable::kept;
use minijinja::value::{Value, ValueKind};
use minijinja::{AutoEscape, Environment, Error, State, filters};

/// The tests that have an answer for an undefined value.
const TESTS_OF_KIND: [&str; 15] = [
    "defined",
    "undefined",
    "none",
    "boolean",
    "true",
    "false",
    "number",
    "integer",
    "int",
    "float",
    "string",
    "mapping",
    "sequence",
    "iterable",
    "sameas",
];

const MAX_DATA_DEPTH: usize = 200;

pub(super) fn add_to(engine: &mut Environment<'static>) {
    add_comparing(engine);
    add_selecting(engine);
    add(engine, "join", join);
    add(engine, "list", |state, value, arguments| {
        let [] = bind(arguments, [])?;
        require_list(value)?;
        kept(filters::list(state, value.clone())?)
    });
    for (name, size, filter) in [
        ("batch", "linecount", Value::from_function(filters::batch)),
        ("slice", "slices", Value::from_function(filters::slice)),
    ] {
        add(engine, name, move |state, value, arguments| {
            require_list(value)?;
            let [size, fill] = bind(arguments, [size, "fill_with"])?;
            apply(
                state,
                &filter,
                value,
                &Vec::from_iter(size.0.into_iter().chain(fill.0)),
            )
        });
    }
    for (name, filter) in [
        ("map", Value::from_function(filters::map)),
        ("chain", Value::from_function(filters::chain)),
        ("zip", Value::from_function(filters::zip)),
    ] {
        add(engine, name, move |state, value, arguments| {
            apply(state, &filter, value, arguments)
        });
    }
    let pprint = Value::from_function(filters::pprint);
    add(engine, "pprint", move |state, value, arguments| {
        require_all_defined_within(state, value, 0)?;
        apply(state, &pprint, value, arguments)
    });
    let tojson = Value::from_function(filters::tojson);
    add(engine, "tojson", move |state, value, arguments| {
        require_all_defined_within(state, value, 0)?;
        let json = apply(state, &tojson, value, arguments)?;
        // The engine marks it as safe, which is true of HTML and not of a crontab.
        Ok(match state.auto_escape() {
            AutoEscape::Custom(_) => json.to_string().into(),
            _ => json,
        })
    });
}

/// The filters that look at each item, or at an attribute of each.
fn add_comparing(engine: &mut Environment<'static>) {
    let all: [(&str, &[&str], Value); 7] = [
        (
            "sort",
            &["reverse", "case_sensitive", "attribute"],
            Value::from_function(filters::sort),
        ),
        (
            "dictsort",
            &["case_sensitive", "by", "reverse"],
            Value::from_function(filters::dictsort),
        ),
        (
            "unique",
            &["case_sensitive", "attribute"],
            Value::from_function(filters::unique),
        ),
        (
            "min",
            &["case_sensitive", "attribute"],
            Value::from_function(filters::min),
        ),
        (
            "max",
            &["case_sensitive", "attribute"],
            Value::from_function(filters::max),
        ),
        (
            "sum",
            &["attribute", "start"],
            Value::from_function(filters::sum),
        ),
        (
            "groupby",
            &["attribute", "default", "case_sensitive"],
            Value::from_function(filters::groupby),
        ),
    ];
    for (name, parameters, filter) in all {
        add(engine, name, move |state, value, arguments| {
            require_list(value)?;
            let mut bound: [Argument; 3] = Default::default();
            bind_into(arguments, parameters, &mut bound)?;
            let mut named = Vec::new();
            let mut paths = String::new();
            for (&name, argument) in parameters.iter().zip(&bound) {
                let Some(argument) = argument.given() else {
                    continue;
                };
                if name == "attribute" {
                    paths = argument.to_string();
                    named.push((name.to_owned(), paths.as_str().into()));
                } else {
                    named.push((name.to_owned(), argument.clone()));
                }
            }
            if !named.iter().any(|(name, _)| name == "default") {
                require_each_defined(state, value, &paths)?;
            }
            if matches!(name, "sort" | "min" | "max") {
                require_one_kind(value, paths.split(',').next().unwrap_or_default().trim())?;
            }
            apply(state, &filter, value, &arguments::join(Vec::new(), named))
        });
    }
}

fn add_selecting(engine: &mut Environment<'static>) {
    // The number is how many arguments come before the name of the test.
    for (name, before_test, filter) in [
        ("select", 0, Value::from_function(filters::select)),
        ("reject", 0, Value::from_function(filters::reject)),
        ("selectattr", 1, Value::from_function(filters::selectattr)),
        ("rejectattr", 1, Value::from_function(filters::rejectattr)),
    ] {
        add(engine, name, move |state, value, arguments| {
            let test = arguments.get(before_test).and_then(Value::as_str);
            if !test.is_some_and(|test| TESTS_OF_KIND.contains(&test)) {
                let path = arguments.iter().take(before_test).next_back();
                require_each_defined(
                    state,
                    value,
                    &path.map(Value::to_string).unwrap_or_default(),
                )?;
            }
            apply(state, &filter, value, arguments)
        });
    }
}

fn join(state: &mut State<'_, '_>, value: &Value, arguments: &[Value]) -> Result<Value, Error> {
    let [separator, path] = bind(arguments, ["d", "attribute"])?;
    if value.is_none() || separator.0.as_ref().is_some_and(Value::is_none) {
        return Err(null_error());
    }
    let separator = separator
        .given()
        .map(|it| text_value(state, it))
        .transpose()?;
    let path = path.given().map(Value::to_string).unwrap_or_default();
    let mut pieces = Vec::new();
    for item in value.try_iter()?.checked() {
        state.consume_fuel(1)?;
        if !pieces.is_empty() {
            pieces.extend(separator.clone());
        }
        pieces.push(attribute(item?, &path)?);
    }
    let escapes = is_partly_escaped(state, &pieces);
    let mut joined = String::new();
    for piece in pieces {
        if escapes {
            joined.push_str(&state.format(piece)?);
        } else {
            joined.push_str(&text(state, &piece)?);
        }
    }
    Ok(if escapes {
        Value::from_safe_string(joined)
    } else {
        joined.into()
    })
}

/// The value at a path such as `facts.addresses.0`. The empty path is the item itself.
fn attribute(item: Value, path: &str) -> Result<Value, Error> {
    path.split_terminator('.')
        .try_fold(item, |value, name| match name.parse() {
            Ok(index) => value.get_item_by_index(index),
            Err(_) => value.get_attr(name),
        })
}

/// `paths` are separated by commas.
fn require_each_defined(state: &State<'_, '_>, list: &Value, paths: &str) -> Result<(), Error> {
    if paths.is_empty() && is_from_site(list) {
        return Ok(());
    }
    for item in list.try_iter()?.checked() {
        let item = item?;
        state.consume_fuel(1)?;
        for path in paths.split(',') {
            require_defined(state, &attribute(item.clone(), path.trim())?)?;
        }
    }
    Ok(())
}

/// Fails unless what the items of `list` have at `path` can be put in order.
fn require_one_kind(list: &Value, path: &str) -> Result<(), Error> {
    let mut keys = list
        .try_iter()?
        .checked()
        .map(|item| attribute(item?, path));
    let Some(first) = keys.next().transpose()? else {
        return Ok(());
    };
    keys.try_for_each(|key| require_comparable(&first, &key?))
}

/// For a filter that writes out all of a value.
pub(super) fn require_all_defined_within(
    state: &State<'_, '_>,
    value: &Value,
    depth: usize,
) -> Result<(), Error> {
    require_defined(state, value)?;
    let is_collection = matches!(
        value.kind(),
        ValueKind::Seq | ValueKind::Iterable | ValueKind::Map
    );
    if !is_collection || is_from_site(value) {
        return Ok(());
    }
    if depth > MAX_DATA_DEPTH {
        return Err(invalid("a value is nested too deeply, or holds itself"));
    }
    for item in value.try_iter()?.checked() {
        let mut item = item?;
        state.consume_fuel(1)?;
        if value.kind() == ValueKind::Map {
            require_defined(state, &item)?;
            item = value.get_item(&item)?;
        }
        require_all_defined_within(state, &item, depth + 1)?;
    }
    Ok(())
}
