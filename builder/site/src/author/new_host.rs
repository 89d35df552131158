//! The file of a host that is being added.

use super::{write_new, yaml_text};
use crate::classify::{Classified, RuleEffect};
use crate::declare::Variable;
use crate::layer::{Layer, LayerKind};
use crate::site::Site;
use imprint_data::diagnostic::{Diagnostic, Diagnostics, SourceFile};
use imprint_data::typed::boolean;
use imprint_data::value::{Map, Value, key_path};
use imprint_data::yaml::{self, Dialect};
use indexmap::IndexMap;
use std::sync::Arc;

/// What is to go in a new host's file.
#[derive(Default)]
pub struct NewHost {
    pub name: Arc<str>,
    pub os: Option<String>,
    pub environment: Option<String>,
    pub roles: Vec<String>,
    pub with: Vec<String>,
    pub facts: Map,
    pub parameters: Map,
}

impl NewHost {
    /// The file's path within the site.
    pub fn file_name(&self) -> String {
        format!("hosts/{}.yml", self.name)
    }

    /// The file's YAML.
    pub fn text(&self) -> String {
        let scalars = [("os", &self.os), ("environment", &self.environment)];
        let scalars = scalars
            .into_iter()
            .filter_map(|(key, text)| Some((key, text.as_deref()?.into())));
        let lists = [("roles", &self.roles), ("with", &self.with)]
            .into_iter()
            .filter(|(_, names)| !names.is_empty());
        let lists = lists.map(|(key, names)| (key, names.iter().map(String::as_str).collect()));
        let maps = [("facts", &self.facts), ("parameters", &self.parameters)]
            .into_iter()
            .filter(|(_, map)| !map.is_empty());
        block(
            &scalars
                .chain(lists)
                .chain(maps.map(|(key, map)| (key, map.clone().into())))
                .collect(),
            "",
        )
    }

    /// Classifies the host as it would be if its file were written now.
    pub fn classify(&self, site: &Site) -> Result<Classified, Diagnostics> {
        let source = SourceFile::new(self.file_name(), self.text());
        let layer = Layer::read(
            &format!("hosts/{}", self.name),
            LayerKind::Host,
            Ok(Some(source)),
            None,
        );
        let refusal = || {
            Diagnostic::error(
                "hosts can be added only to a native site; in this layout, add it as you always have",
            )
        };
        let host = site
            .layout
            .classify_new(&self.name, layer)
            .ok_or_else(refusal)?;
        let mut problems = host.problems.clone();
        host.scopes
            .iter()
            .for_each(|scope| problems.append(scope.all_problems()));
        problems.into_result(host)
    }

    /// Creates the file. It fails if there is one.
    pub fn write(&self, site: &Site) -> anyhow::Result<()> {
        write_new(&site.root.join(self.file_name()), self.text().as_bytes())
    }
}

/// The optional roles that the host could take, with their descriptions.
pub fn offered(site: &Site, host: &Classified) -> IndexMap<Arc<str>, Option<String>> {
    let layers = site.layout.shared_layers();
    let describe = |role: &Arc<str>| {
        layers
            .iter()
            .filter(|it| it.role() == Some(role))
            .find_map(|it| it.declared.description.clone())
    };
    let of_scopes = host.scopes.iter().flat_map(|scope| {
        scope
            .rule_matches
            .iter()
            .filter(|it| scope.role(&it.role).is_none())
    });
    of_scopes
        .filter(|it| it.effect == RuleEffect::Offered)
        .map(|it| (it.role.clone(), describe(&it.role)))
        .collect()
}

/// The variables of the host's layers, with the most specific declaration of each.
pub fn variables(host: &Classified) -> IndexMap<&str, &Variable> {
    let layers = host.scopes.iter().flat_map(|scope| &scope.layers);
    layers
        .flat_map(|layer| &layer.declared.variables.by_key)
        .map(|(key, variable)| (key.as_str(), &variable.value))
        .collect()
}

/// Parses a value from the command line, as the type of `variable` if there is one. Commas separate
/// a list's items.
pub fn typed_value(text: &str, variable: Option<&Variable>) -> Value {
    let item = |text: &str| match boolean(text) {
        _ if variable.is_some_and(Variable::is_text) => text.into(),
        Some(flag) if variable.is_some_and(Variable::is_bool) => flag.into(),
        _ => {
            let scalar = yaml::Scalar {
                text: text.into(),
                plain: true,
                tag: None,
            };
            Dialect::Native
                .scalar(&scalar, &SourceFile::new("", text).span(0..0))
                .ok()
                .filter(|it| !it.is_null())
                .unwrap_or_else(|| text.into())
        }
    };
    if !variable.is_some_and(Variable::is_list) {
        return item(text);
    }
    text.trim_matches(['[', ']'])
        .split(',')
        .map(str::trim)
        .filter(|text| !text.is_empty())
        .map(item)
        .collect()
}

/// `map` with `value` at `key`, such as `web:port`.
pub fn with_value(map: &Map, key: &str, value: Value) -> Result<Map, Diagnostic> {
    fn set(map: &Map, path: &[String], value: Value) -> Option<Map> {
        let (name, rest) = path.split_first()?;
        let inner = map
            .get(name)
            .map_or(Some(Map::default()), |inner| inner.as_map().cloned());
        let value = if rest.is_empty() {
            value
        } else {
            set(&inner?, rest, value)?.into()
        };
        Some(map.overlaid(&Map::from_iter([(name.as_str(), value)])))
    }
    set(map, &key_path(key), value)
        .ok_or_else(|| Diagnostic::error(format!("`{key}` is inside a value that is not a map")))
}

fn block(map: &Map, indent: &str) -> String {
    let line = |(key, value): (&Arc<str>, &Value)| match value {
        Value::Map(inner) => format!(
            "{indent}{}:\n{}",
            yaml_text(key),
            block(inner, &format!("{indent}  "))
        ),
        other => format!("{indent}{}: {}\n", yaml_text(key), inline(other)),
    };
    map.iter().map(line).collect()
}

fn inline(value: &Value) -> String {
    match value {
        Value::String(text) => yaml_text(text),
        Value::List(items) => format!(
            "[{}]",
            items.iter().map(inline).collect::<Vec<_>>().join(", ")
        ),
        other => other.to_string(),
    }
}
