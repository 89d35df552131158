//! Another host, as `hosts()` shows it.

use super::objects::{Render, show_of_other_host};
use crate::memory_limit::without_limit;
use imprint_data::diagnostic::Diagnostic;
use imprint_data::value::{Map, Value};
use imprint_site::Site;
use imprint_site::classify::Classified;
use imprint_site::resolve::{describe_host, resolve};
use minijinja::value::{Enumerator, Object, Value as Jinja};
use std::fmt;
use std::sync::{Arc, OnceLock};

pub(crate) struct OtherHost {
    site: Arc<Site>,
    host: Arc<Classified>,
    position: usize,
    described: Map,
    /// Resolved on first use, since most templates want only names and facts.
    parameters: OnceLock<Option<Value>>,
}

impl OtherHost {
    pub(crate) fn object(
        site: &Arc<Site>,
        host: &Arc<Classified>,
        environment: Option<&str>,
    ) -> Option<Jinja> {
        let (position, scope) = host
            .scopes
            .iter()
            .enumerate()
            .find(|(_, it)| it.environment.as_deref() == environment)?;
        let described = without_secrets(&describe_host(&host.identity, scope).into())
            .as_map()?
            .clone();
        Some(Jinja::from_object(Self {
            site: site.clone(),
            host: host.clone(),
            position,
            described,
            parameters: OnceLock::new(),
        }))
    }

    fn parameters(&self) -> Option<&Value> {
        let resolved = || {
            let values = resolve(
                &self.site,
                &self.host.identity,
                &self.host.scopes[self.position],
            );
            values
                .ok()
                .map(|values| without_secrets(&values.parameters.into()))
        };
        let parameters = without_limit(|| self.parameters.get_or_init(resolved)).as_ref();
        if parameters.is_none() {
            Render::fail(Diagnostic::error(format!(
                "the parameters of host {} have errors",
                self.host.identity.name
            )));
        }
        parameters
    }
}

fn without_secrets(value: &Value) -> Value {
    let open = |value: &Value| !matches!(value, Value::Secret(_));
    match value {
        Value::List(items) if value.contains_secret() => items
            .iter()
            .filter(|it| open(it))
            .map(without_secrets)
            .collect(),
        Value::Map(map) if value.contains_secret() => Value::Map(
            map.iter()
                .filter(|it| open(it.1))
                .map(|(key, value)| (key.clone(), without_secrets(value)))
                .collect(),
        ),
        plain => plain.clone(),
    }
}

impl Object for OtherHost {
    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        self.get_value_by_str(key.as_str()?)
    }

    /// `h.web.port` is short for `h.parameters.web.port`.
    fn get_value_by_str(self: &Arc<Self>, name: &str) -> Option<Jinja> {
        Render::with(|render| render.other_host = Some(self.host.identity.name.clone()));
        let parameter = || {
            if name == "parameters" {
                self.parameters()
            } else {
                self.parameters()?.get(name)
            }
        };
        show_of_other_host(name, self.described.get(name).or_else(parameter))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.described.keys().map(Jinja::from).collect())
    }

    /// So that `hosts("web") | join(" ")` gives names.
    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.host.identity.name)
    }
}

impl fmt::Debug for OtherHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.host.identity.name.fmt(f)
    }
}
