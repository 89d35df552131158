//! The methods of Python's strings, lists and dicts.

mod braces;
pub(super) mod collections;
pub(super) mod format;
pub(super) mod mutable;
pub(super) mod stack;
pub(super) mod strings;

use super::arguments::require_all_defined;
use super::keyless::note_call;
use super::print::require_defined;
use minijinja::value::{Value, ValueKind};
use minijinja::{Error, State};

/// Calls a method. Those that are not here are left to the engine's own set.
pub(super) fn call_method(
    state: &mut State<'_, '_>,
    value: &Value,
    method: &str,
    arguments: &[Value],
) -> Result<Value, Error> {
    require_defined(state, value)?;
    require_all_defined(state, arguments)?;
    let result = call(state, value, method, arguments);
    note_call(std::iter::once(value).chain(arguments), &result);
    result
}

fn call(
    state: &mut State<'_, '_>,
    value: &Value,
    method: &str,
    arguments: &[Value],
) -> Result<Value, Error> {
    let result = match (value.kind(), value.as_str()) {
        (ValueKind::String, Some(text)) => strings::call(state, text, method, arguments)?,
        (ValueKind::Seq | ValueKind::Iterable, _) => {
            collections::call_on_list(state, value, method, arguments)?
        }
        (ValueKind::Map, _) => collections::call_on_map(value, method, arguments)?,
        _ => None,
    };
    result.map_or_else(
        || minijinja_contrib::pycompat::unknown_method_callback(state, value, method, arguments),
        Ok,
    )
}
