//! The filters. None but `default` takes an undefined value.

mod compare;
mod config;
mod layout;
mod lists;
mod operators;
mod scalars;

use super::arguments::require_all_defined;
use super::keyless::note_call;
use minijinja::value::{Rest, Value, ValueOrKwargs};
use minijinja::{Environment, Error, ErrorKind, State};

pub(super) fn add_to(engine: &mut Environment<'static>) {
    compare::add_to(engine);
    config::add_to(engine);
    layout::add_to(engine);
    lists::add_to(engine);
    operators::add_to(engine);
    scalars::add_to(engine);
}

/// Adds a filter, which gets its value and its arguments once they are known to be defined.
fn add(
    engine: &mut Environment<'static>,
    name: &'static str,
    filter: impl Fn(&mut State<'_, '_>, &Value, &[Value]) -> Result<Value, Error>
    + Send
    + Sync
    + 'static,
) {
    // Boxed, so that the engine's generic code for calling it is compiled only once.
    let filter: Box<Filter> = Box::new(filter);
    add_boxed(engine, name, filter);
}

type Filter = dyn Fn(&mut State<'_, '_>, &Value, &[Value]) -> Result<Value, Error> + Send + Sync;

fn add_boxed(engine: &mut Environment<'static>, name: &'static str, filter: Box<Filter>) {
    engine.add_filter(name, move |state: &mut State, all: Rest<ValueOrKwargs>| {
        let all = all.into_values();
        require_all_defined(state, &all)?;
        let (value, arguments) = all.split_first().ok_or(ErrorKind::MissingArgument)?;
        let result = filter(state, value, arguments);
        note_call(&all, &result);
        result
    });
}

/// Calls one of the engine's own filters.
fn apply(
    state: &mut State<'_, '_>,
    filter: &Value,
    value: &Value,
    arguments: &[Value],
) -> Result<Value, Error> {
    filter.call(state, &[std::slice::from_ref(value), arguments].concat())
}
