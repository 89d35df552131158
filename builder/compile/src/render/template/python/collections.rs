//! The methods of lists and maps that the engine lacks. Each function gives `None` for any other.

use super::mutable::{Dict, List, kept_in_namespace};
use crate::render::template::arguments::{self, bind};
use crate::render::template::errors::invalid;
use crate::render::template::objects::Container;
use indexmap::IndexMap;
use minijinja::value::{Kwargs, Tuple, Value, ValueKind};
use minijinja::{Error, State};
use std::sync::Arc;

pub(super) fn call_on_list(
    state: &mut State<'_, '_>,
    value: &Value,
    method: &str,
    arguments: &[Value],
) -> Result<Option<Value>, Error> {
    let list = || changeable::<List>(value);
    let position_of = || {
        let [wanted] = bind(arguments, ["value"])?;
        let wanted = wanted.required()?;
        let position = value.try_iter()?.position(|item| item == *wanted);
        position.ok_or_else(|| invalid("the list has no such item"))
    };
    match method {
        "copy" => return bind(arguments, []).and_then(|[]| copy(value)).map(Some),
        "index" => return Ok(Some(position_of()?.into())),
        "pop" => {
            let [index] = bind(arguments, ["index"])?;
            let index = index.number_or(-1)?;
            let popped = list()?.change(|items| {
                let position = usize::try_from(from_end(index, items.len())).ok()?;
                (position < items.len()).then(|| items.remove(position))
            });
            return popped
                .map(Some)
                .ok_or_else(|| invalid("the list has no item there"));
        }
        "append" => {
            let [item] = bind(arguments, ["object"])?;
            let item = kept_in_namespace(item.required()?.clone())?;
            list()?.change(|items| items.push(item));
        }
        "extend" => {
            let [more] = bind(arguments, ["iterable"])?;
            let more = items_of(more.required()?)?;
            list()?.change(|items| items.extend(more));
        }
        "insert" => {
            let [index, item] = bind(arguments, ["index", "object"])?;
            let index = index.number()?;
            let item = kept_in_namespace(item.required()?.clone())?;
            list()?.change(|items| {
                let position = from_end(index, items.len()).max(0) as usize;
                items.insert(position.min(items.len()), item);
            });
        }
        "remove" => {
            let position = position_of()?;
            list()?.change(|items| (position < items.len()).then(|| items.remove(position)));
        }
        "clear" => bind(arguments, [])
            .and_then(|[]| list())?
            .change(Vec::clear),
        "reverse" => bind(arguments, [])
            .and_then(|[]| list())?
            .change(|items| items.reverse()),
        "sort" => {
            let [reverse] = bind(arguments, ["reverse"])?;
            let options = [("reverse", reverse.is_true()), ("case_sensitive", true)];
            let options = Kwargs::from_iter(options.map(|(name, flag)| (name, Value::from(flag))));
            let sorted = items_of(&state.apply_filter("sort", &[value.clone(), options.into()])?)?;
            list()?.change(|items| *items = sorted);
        }
        _ => return Ok(None),
    }
    Ok(Some(Value::from(())))
}

pub(super) fn call_on_map(
    value: &Value,
    method: &str,
    arguments: &[Value],
) -> Result<Option<Value>, Error> {
    let dict = || changeable::<Dict>(value);
    let nothing = Value::from(());
    Ok(Some(match method {
        "copy" => bind(arguments, []).and_then(|[]| copy(value))?,
        "update" => {
            let entries = entries_from(arguments)?;
            dict()?.change(|known| known.extend(entries));
            nothing
        }
        "setdefault" => {
            let [key, default] = bind(arguments, ["key", "default"])?;
            let key = key.required()?.clone();
            let default = kept_in_namespace(default.0.unwrap_or(nothing))?;
            dict()?.change(|known| known.entry(key).or_insert(default).clone())
        }
        "pop" => {
            let [key, default] = bind(arguments, ["key", "default"])?;
            let key = key.required()?;
            let removed = dict()?.change(|known| known.shift_remove(key));
            removed
                .or(default.0)
                .ok_or_else(|| invalid("the map has no such key"))?
        }
        "popitem" => {
            let last = bind(arguments, [])
                .and_then(|[]| dict())?
                .change(IndexMap::pop);
            let (key, item) = last.ok_or_else(|| invalid("the map is empty"))?;
            Tuple::from([key, item]).into()
        }
        "clear" => {
            bind(arguments, [])
                .and_then(|[]| dict())?
                .change(IndexMap::clear);
            nothing
        }
        _ => return Ok(None),
    }))
}

/// The arguments of `dict` and `update`: a map or a list of pairs, and then any names.
pub(crate) fn entries_from(arguments: &[Value]) -> Result<IndexMap<Value, Value>, Error> {
    let (positional, named) = arguments::split(arguments);
    let [source] = bind(positional, ["other"])?;
    let mut entries = IndexMap::new();
    if let Some(source) = source.given() {
        for item in items_of(source)? {
            match source.kind() {
                ValueKind::Map => entries.insert(item.clone(), source.get_item(&item)?),
                _ if item.len() == Some(2) => {
                    entries.insert(item.get_item_by_index(0)?, item.get_item_by_index(1)?)
                }
                _ => return Err(invalid("expected a map, or a list of pairs")),
            };
        }
    }
    for (name, value) in named {
        entries.insert(name.into(), kept_in_namespace(value)?);
    }
    Ok(entries)
}

fn items_of(value: &Value) -> Result<Vec<Value>, Error> {
    value.try_iter()?.checked().collect()
}

fn copy(value: &Value) -> Result<Value, Error> {
    Ok(match value.kind() {
        ValueKind::Map => Value::from_object(Dict::of(entries_from(std::slice::from_ref(value))?)),
        _ => Value::from_object(List::of(items_of(value)?)),
    })
}

/// `value` as a [`List`] or [`Dict`]. A parameter is replaced by a copy, for this render alone.
fn changeable<T: 'static>(value: &Value) -> Result<Arc<T>, Error> {
    let replaced = match value.downcast_object_ref::<Container>() {
        Some(parameter) => parameter.replacement(|| copy(value))?,
        None => None,
    };
    let found = replaced.as_ref().unwrap_or(value).downcast_object();
    found
        .ok_or_else(|| invalid("this value cannot be changed; `set` a name to its `.copy()` first"))
}

/// A negative index counts from the end.
pub(super) fn from_end(index: i64, length: usize) -> i64 {
    if index < 0 {
        index.saturating_add(length as i64)
    } else {
        index
    }
}
