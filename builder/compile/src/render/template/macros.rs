//! Keeps a macro's default from standing in for an argument that was given and is undefined.
//!
//! The engine cannot tell that from one that was left out. So it is wrapped for the call, and the
//! macro's first statements, which `rewrite` adds, unwrap it.

use super::arguments;
use minijinja::value::{Object, ObjectRepr, Value};
use minijinja::{Environment, Error, State};
use std::sync::Arc;

pub(super) fn add_to(engine: &mut Environment<'static>) {
    engine.add_filter("_with_defaults", |inner: &Value, required: usize| {
        Value::from_object(WithDefaults {
            inner: inner.clone(),
            required,
        })
    });
    engine.add_filter("_given", |value: &Value| {
        let given = value.downcast_object_ref::<GivenUndefined>();
        given.map_or(value, |it| &it.0).clone()
    });
}

/// Whether `value` is one of the engine's macros, which pass for maps. Their type is private.
pub(super) fn is_macro(value: &Value) -> bool {
    value
        .as_object()
        .is_some_and(|it| it.type_name().ends_with("::Macro"))
}

#[derive(Debug)]
struct GivenUndefined(Value);

impl Object for GivenUndefined {}

#[derive(Debug)]
struct WithDefaults {
    inner: Value,
    /// How many of its parameters have no default. They come first.
    required: usize,
}

impl Object for WithDefaults {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.inner.get_item(key).ok()
    }

    fn call(self: &Arc<Self>, state: &mut State<'_, '_>, all: &[Value]) -> Result<Value, Error> {
        let (positional, mut named) = arguments::split(all);
        let mut positional = positional.to_vec();
        let optional = self
            .inner
            .get_attr("arguments")?
            .try_iter()?
            .skip(self.required);
        let optional = Vec::from_iter(optional.map(|name| name.to_string()));
        let by_name = named.iter_mut().filter(|(name, _)| optional.contains(name));
        let by_position = positional.iter_mut().skip(self.required);
        for value in by_position.chain(by_name.map(|(_, value)| value)) {
            if value.is_undefined() {
                *value = Value::from_object(GivenUndefined(value.clone()));
            }
        }
        self.inner.call(state, &arguments::join(positional, named))
    }
}
