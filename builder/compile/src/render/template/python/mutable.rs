//! Lists and maps that a template can change. The engine's own cannot be.

use super::stack;
use crate::render::template::objects::Container;
use crate::render::template::other_host::OtherHost;
use indexmap::IndexMap;
use minijinja::value::{Enumerator, Object, ObjectRepr, Value, ValueKind};
use minijinja::{Error, State};
use parking_lot::Mutex;
use std::fmt;
use std::sync::Arc;

pub(crate) type List = Mutable<Vec<Value>>;
pub(crate) type Dict = Mutable<IndexMap<Value, Value>>;

/// The items are copied only when they first change, so making one costs next to nothing.
#[derive(Debug)]
pub(crate) struct Mutable<T: Default>(Mutex<Arc<T>>);

impl<T: Default + Clone> Mutable<T> {
    pub(crate) fn of(items: impl Into<Arc<T>>) -> Self {
        Self(Mutex::new(items.into()))
    }

    pub(super) fn items(&self) -> Arc<T> {
        if stack::may_descend() {
            self.0.lock().clone()
        } else {
            Arc::default()
        }
    }

    /// The lock is not held meanwhile, since an item may be this very value.
    pub(super) fn change<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let mut items = std::mem::take(&mut *self.0.lock());
        let result = change(Arc::make_mut(&mut items));
        *self.0.lock() = items;
        result
    }
}

impl<T: Default> Drop for Mutable<T> {
    fn drop(&mut self) {
        if stack::is_deep() {
            std::mem::forget(std::mem::take(self.0.get_mut()));
        }
    }
}

impl Object for List {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.items().get(key.as_usize()?).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(self.items().len())
    }
}

impl Object for Dict {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.items().get(key).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.items().keys().cloned().collect())
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        Some(self.items().len())
    }
}

/// A value as a variable holds it: a list or map can be changed, and nothing nests unguarded.
pub(crate) fn kept(value: Value) -> Result<Value, Error> {
    if is_guarded(&value) {
        return Ok(value);
    }
    if let Some(items) = value.downcast_object::<Vec<Value>>() {
        return Ok(Value::from_object(List::of(items)));
    }
    if let Some(entries) = value.downcast_object::<IndexMap<Value, Value>>() {
        return Ok(Value::from_object(Dict::of(entries)));
    }
    if !matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable) {
        return Ok(value);
    }
    let items = value.try_iter()?.checked().collect::<Result<Vec<_>, _>>()?;
    // What `groupby` gives is a pair whose items also have names.
    let is_group = !value.get_attr("grouper")?.is_undefined();
    Ok(if !value.is_tuple() && !is_group {
        Value::from_object(List::of(items))
    } else if items.iter().all(is_guarded) {
        value
    } else {
        Guarded::wrap(value)
    })
}

/// As [`kept`], for a place that outlives a loop. A namespace there might come to hold itself.
pub(crate) fn kept_in_namespace(value: Value) -> Result<Value, Error> {
    let value = kept(value)?;
    Ok(if value.kind() == ValueKind::Map && !is_guarded(&value) {
        Guarded::wrap(value)
    } else {
        value
    })
}

/// Whether `value` holds no other, has a fixed depth, or checks the stack itself.
fn is_guarded(value: &Value) -> bool {
    value.as_object().is_none_or(|object| {
        object.is::<List>()
            || object.is::<Dict>()
            || object.is::<Container>()
            || object.is::<OtherHost>()
            || object.is::<Guarded>()
    })
}

/// Stands for one of the engine's objects, and checks the stack for it.
#[derive(Debug)]
pub(crate) struct Guarded(Mutable<Value>);

impl Guarded {
    fn wrap(value: Value) -> Value {
        Value::from_object(Self(Mutable::of(value)))
    }

    /// The value that `value` stands for, or else itself.
    pub(crate) fn unwrap(value: &Value) -> Value {
        let guarded = value.downcast_object_ref::<Self>();
        guarded.map_or_else(|| value.clone(), |it| Value::clone(&it.0.items()))
    }
}

impl Object for Guarded {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        self.0
            .items()
            .as_object()
            .map_or(ObjectRepr::Seq, |it| it.repr())
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.0.items().as_object()?.get_value(key)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        self.0
            .items()
            .as_object()
            .map_or(Enumerator::Empty, |it| it.enumerate())
    }

    fn call(
        self: &Arc<Self>,
        state: &mut State<'_, '_>,
        arguments: &[Value],
    ) -> Result<Value, Error> {
        self.0.items().call(state, arguments)
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0.items(), f)
    }
}
