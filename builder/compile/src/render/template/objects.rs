//! Shows a host's values to the template engine, and notes each one that is read.
//!
//! The engine's objects must own their data and get no state when they are read, so the render in
//! progress is a thread-local.

use super::trace::{GLOBALS, NodeId, ReadKind, Trace};
use super::{Context, Templates};
use crate::memory_limit::without_limit;
use crate::record::RoleQuery;
use crate::render::Dependencies;
use imprint_data::diagnostic::Diagnostic;
use imprint_data::value::Value;
use minijinja::value::{Enumerator, Object, ObjectRepr, Value as Jinja};
use minijinja::{Error, ErrorKind, State};
use std::cell::RefCell;
use std::sync::Arc;

pub(crate) struct Render {
    pub templates: Arc<Templates>,
    pub context: Arc<Context>,
    pub item: Option<Value>,
    pub role: Option<Arc<str>>,
    pub trace: Trace,
    pub dependencies: Dependencies,
    /// The last name that was not there, with those that were.
    pub missed: Option<(NodeId, Value)>,
    /// The host from `hosts()` that the template last read.
    pub other_host: Option<Arc<str>>,
    /// An error from imprint's own code, which says more than the engine's could.
    pub failure: Option<Diagnostic>,
}

thread_local! {
    static CURRENT: RefCell<Option<Render>> = const { RefCell::new(None) };
}

impl Render {
    pub(crate) fn run<T>(self, work: impl FnOnce(Jinja) -> T) -> (T, Option<Self>) {
        // Restores any outer render afterwards, in case `work` is nested in one.
        let outer = CURRENT.replace(Some(self));
        let result = work(Jinja::from_object(Globals));
        (result, CURRENT.replace(outer))
    }

    pub(crate) fn with<T>(work: impl FnOnce(&mut Render) -> T) -> Option<T> {
        CURRENT.with_borrow_mut(|current| current.as_mut().map(work))
    }

    pub(crate) fn fail(problem: Diagnostic) -> Error {
        let error = Error::new(ErrorKind::InvalidOperation, problem.message().to_owned());
        Self::with(|render| render.failure = render.failure.take().or(Some(problem)));
        error
    }

    fn show(
        &mut self,
        found: Option<&Value>,
        node: NodeId,
        among: impl FnOnce() -> Value,
    ) -> Option<Jinja> {
        match found {
            Some(Value::Secret(secret)) => {
                let revealed = without_limit(|| {
                    self.templates
                        .secret_mode
                        .secret(secret, &mut self.dependencies.secrets)
                });
                revealed
                    .map_err(|problem| self.failure = Some(problem))
                    .ok()
                    .map(Jinja::from)
            }
            Some(value) => Some(show(value, Some(node))),
            None => {
                self.missed = Some((node, among()));
                None
            }
        }
    }
}

/// Converts a value for the engine. Without a node, reads within it are not recorded, and it must
/// hold no secret.
pub(crate) fn show(value: &Value, node: Option<NodeId>) -> Jinja {
    match value {
        Value::Null => Jinja::from(()),
        Value::Bool(flag) => Jinja::from(*flag),
        Value::Int(number) => Jinja::from(*number),
        Value::BigInt(number) => Jinja::from(**number),
        Value::Float(number) => Jinja::from(*number),
        Value::String(text) => Jinja::from(text),
        Value::Secret(_) => Jinja::UNDEFINED,
        Value::List(_) | Value::Map(_) => Jinja::from_object(Container {
            value: value.clone(),
            node,
        }),
    }
}

#[derive(Debug)]
struct Globals;

impl Object for Globals {
    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, name: &str) -> Option<Jinja> {
        Render::with(|render| {
            let node = render.trace.record(ReadKind::Entry, GLOBALS, name);
            let context = render.context.clone();
            let item = render.item.clone();
            render.show(context.global(name, item.as_ref()), node, || {
                context
                    .values
                    .parameters
                    .overlaid(&context.values.built_in)
                    .into()
            })
        })?
    }
}

#[derive(Debug)]
struct Container {
    value: Value,
    node: Option<NodeId>,
}

impl Object for Container {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        if self.value.as_list().is_some() {
            ObjectRepr::Seq
        } else {
            ObjectRepr::Map
        }
    }

    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        match key.as_str() {
            Some(name) => self.get_value_by_str(name),
            None => self.get_value_by_str(&key.to_string()),
        }
    }

    fn get_value_by_str(self: &Arc<Self>, name: &str) -> Option<Jinja> {
        let found = self.value.get(name);
        let Some(of) = self.node else {
            return found.map(|value| show(value, None));
        };
        Render::with(|render| {
            let node = render.trace.record(ReadKind::Entry, of, name);
            render.show(found, node, || self.value.clone())
        })?
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let length = self.enumerator_len().unwrap_or_default();
        match &self.value {
            Value::Map(map) => Enumerator::Values(map.keys().map(Jinja::from).collect()),
            _ => Enumerator::Seq(length),
        }
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        self.node
            .and_then(|of| Render::with(|render| render.trace.record(ReadKind::Keys, of, "")));
        self.value
            .as_map()
            .map(|map| map.len())
            .or(self.value.as_list().map(|list| list.len()))
    }

    /// A parameter that is named `hosts` must not hide the function.
    fn call(self: &Arc<Self>, _: &mut State<'_, '_>, arguments: &[Jinja]) -> Result<Jinja, Error> {
        if self
            .node
            .and_then(|node| Render::with(|render| render.trace.path(node) == ["hosts"]))
            != Some(true)
        {
            return Err(Error::new(
                ErrorKind::InvalidOperation,
                "a parameter cannot be called",
            ));
        }
        minijinja::value::from_args(arguments)
            .and_then(|(role, environment)| hosts(role, environment))
    }
}

/// `hosts(ROLE)`, or `hosts(ROLE, ENVIRONMENT)` for another environment's.
pub(crate) fn hosts(role: &str, environment: Option<&str>) -> Result<Jinja, Error> {
    let asked = Render::with(|render| {
        // A template can name "no environment" only as the empty text.
        let environment = environment
            .or(render.context.scope().environment.as_deref())
            .filter(|name| !name.is_empty())
            .map(str::to_owned);
        let query = RoleQuery {
            environment,
            role: role.to_owned(),
        };
        render.trace.record(ReadKind::Hosts, GLOBALS, "");
        render.dependencies.role_queries.insert(query.clone());
        (render.templates.clone(), query)
    });
    let (templates, query) = asked.ok_or_else(|| Error::from(ErrorKind::InvalidOperation))?;
    without_limit(|| templates.members(&query)).map_err(Render::fail)
}
