//! Shows a host's values to the template engine, and notes each one that is read.
//!
//! The engine's objects must own their data and get no state when they are read, so the render in
//! progress is a thread-local.

use super::print::require_defined;
use super::python::stack;
use super::secrets::SecretReads;
use super::trace::{GLOBALS, NodeId, ReadKind, Trace};
use super::{Context, Destination, Templates};
use crate::memory_limit::without_limit;
use crate::record::RoleQuery;
use crate::render::Dependencies;
use imprint_data::diagnostic::Diagnostic;
use imprint_data::value::Value;
use imprint_site::layer::SiteFile;
use minijinja::value::{Enumerator, Object, ObjectRepr, Rest, Value as Jinja};
use minijinja::{Error, ErrorKind, State};
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

pub(crate) struct Render {
    pub templates: Arc<Templates>,
    pub context: Arc<Context>,
    pub item: Option<Value>,
    pub role: Option<Arc<str>>,
    pub destination: Destination,
    /// The parameters that the template has changed, by their paths.
    pub changed: foldhash::HashMap<Vec<String>, Jinja>,
    pub trace: Trace,
    pub dependencies: Dependencies,
    pub secrets: SecretReads,
    pub secret_paths: BTreeSet<Vec<String>>,
    /// It has done more with a placeholder than to print it.
    pub inspected_secret: bool,
    pub included: Vec<Arc<SiteFile>>,
    /// The last name that was not there, with those that were.
    pub missed: Option<(NodeId, Value)>,
    /// The host from `hosts()` that the template last read.
    pub other_host: Option<Arc<str>>,
    /// The last such host that lacked a name, and the name.
    pub lacked: Option<(Arc<str>, String)>,
    pub failure: Option<Failure>,
}

/// An error from imprint's own code, which says more than the engine's could.
#[derive(Clone)]
pub(crate) struct Failure {
    pub problem: Diagnostic,
    /// Its text may hold a value, and so a secret.
    pub quotes_values: bool,
}

thread_local! {
    static CURRENT: RefCell<Option<Render>> = const { RefCell::new(None) };
}

impl Render {
    pub(crate) fn run<T>(self, work: impl FnOnce(Jinja) -> T) -> (T, Option<Self>) {
        // Restores any outer render afterwards, in case `work` is nested in one.
        let outer = CURRENT.replace(Some(self));
        stack::start();
        let result = work(Jinja::from_object(Globals));
        (result, CURRENT.replace(outer))
    }

    pub(crate) fn with<T>(work: impl FnOnce(&mut Render) -> T) -> Option<T> {
        CURRENT.with_borrow_mut(|current| current.as_mut().map(work))
    }

    pub(crate) fn fail(problem: Diagnostic) -> Error {
        Self::record_failure(Failure {
            problem,
            quotes_values: true,
        })
    }

    /// For a problem with fixed words, which can be shown even if the template has read a secret.
    pub(crate) fn fail_plainly(problem: Diagnostic) -> Error {
        Self::record_failure(Failure {
            problem,
            quotes_values: false,
        })
    }

    fn record_failure(failure: Failure) -> Error {
        let error = Error::new(
            ErrorKind::InvalidOperation,
            failure.problem.message().to_owned(),
        );
        Self::with(|render| render.failure = render.failure.take().or(Some(failure)));
        error
    }

    pub(super) fn has_read_placeholder(&self) -> bool {
        !self.secrets.is_empty() && !self.templates.secret_mode.has_key()
    }

    fn path(&self, node: NodeId) -> Vec<String> {
        self.trace
            .path(node)
            .into_iter()
            .map(str::to_owned)
            .collect()
    }

    fn show(
        &mut self,
        found: Option<&Value>,
        node: NodeId,
        among: impl FnOnce() -> Value,
    ) -> Option<Jinja> {
        match found {
            Some(Value::Secret(secret)) => {
                self.secret_paths.insert(self.path(node));
                let revealed = without_limit(|| {
                    let read = |text, span: &_| self.secrets.read(text, span);
                    self.templates.secret_mode.reveal(secret, read)
                });
                revealed
                    .map_err(|problem| {
                        self.failure = Some(Failure {
                            problem,
                            quotes_values: true,
                        })
                    })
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

/// Converts what another host has under `name`, and notes it if there is nothing.
pub(super) fn show_of_other_host(name: &str, found: Option<&Value>) -> Option<Jinja> {
    if found.is_none() {
        Render::with(|render| render.lacked = render.other_host.clone().zip(Some(name.to_owned())));
    }
    found.map(|value| show(value, None))
}

/// Converts a value for the engine. Without a node, reads within it are not recorded, and it must
/// hold no secret.
fn show(value: &Value, node: Option<NodeId>) -> Jinja {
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
pub(super) struct Container {
    value: Value,
    node: Option<NodeId>,
}

/// Whether `value` is a list or map just as the site has it, and so holds nothing undefined.
pub(super) fn is_from_site(value: &Jinja) -> bool {
    value.downcast_object_ref::<Container>().is_some()
        && Render::with(|render| render.changed.is_empty()) == Some(true)
}

impl Container {
    /// The copy that stands for it, once the template has changed it.
    fn changed(&self) -> Option<Jinja> {
        let node = self.node?;
        Render::with(|render| match render.changed.is_empty() {
            true => None,
            false => render.changed.get(&render.path(node)).cloned(),
        })?
    }

    /// The copy that stands for it from now on. Another host's values have none.
    pub(super) fn replacement(
        &self,
        copy: impl FnOnce() -> Result<Jinja, Error>,
    ) -> Result<Option<Jinja>, Error> {
        let Some(node) = self.node else {
            return Ok(None);
        };
        let copy = self.changed().map_or_else(copy, Ok)?;
        Render::with(|render| render.changed.insert(render.path(node), copy.clone()));
        Ok(Some(copy))
    }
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
        if let Some(changed) = self.changed() {
            return changed.as_object()?.get_value(key);
        }
        match key.as_str() {
            Some(name) => self.get_value_by_str(name),
            None => self.get_value_by_str(&key.to_string()),
        }
    }

    fn get_value_by_str(self: &Arc<Self>, name: &str) -> Option<Jinja> {
        if let Some(changed) = self.changed() {
            return changed.as_object()?.get_value(&name.into());
        }
        let found = self.value.get(name);
        let Some(of) = self.node else {
            return show_of_other_host(name, found);
        };
        Render::with(|render| {
            let node = render.trace.record(ReadKind::Entry, of, name);
            render.show(found, node, || self.value.clone())
        })?
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        if let Some(changed) = self.changed().as_ref().and_then(Jinja::as_object) {
            return changed.enumerate();
        }
        let length = self.enumerator_len().unwrap_or_default();
        match &self.value {
            Value::Map(map) => Enumerator::Values(map.keys().map(Jinja::from).collect()),
            _ => Enumerator::Seq(length),
        }
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        if let Some(changed) = self.changed() {
            return changed.len();
        }
        self.node
            .and_then(|of| Render::with(|render| render.trace.record(ReadKind::Keys, of, "")));
        self.value
            .as_map()
            .map(|map| map.len())
            .or(self.value.as_list().map(|list| list.len()))
    }

    /// A parameter that is named `hosts` must not hide the function.
    fn call(
        self: &Arc<Self>,
        state: &mut State<'_, '_>,
        arguments: &[Jinja],
    ) -> Result<Jinja, Error> {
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
        hosts(state, Rest(arguments.to_vec()))
    }
}

/// `hosts(ROLE)`, or `hosts(ROLE, ENVIRONMENT)` for another environment's.
pub(crate) fn hosts(state: &State<'_, '_>, arguments: Rest<Jinja>) -> Result<Jinja, Error> {
    arguments
        .iter()
        .try_for_each(|it| require_defined(state, it))?;
    let (role, environment): (&str, Option<&str>) = minijinja::value::from_args(&arguments)?;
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
