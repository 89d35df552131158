//! A section such as `users:` or `files:`: named declarations, written as a map or as a list.

use imprint_data::diagnostic::{Diagnostic, Diagnostics, Span};
use imprint_data::typed::{
    Evaluate, Input, Raw, References, Shape, deserialize_valid_parts, has_reference,
};
use imprint_data::value::{Map, Value};
use imprint_data::yaml::{Kind, YamlNode};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{Deserialize, DeserializeOwned, Deserializer};
use std::borrow::Cow;
use std::sync::Arc;

/// Declarations without references are read once; the others once for each host.
pub struct Section<T> {
    declared: Vec<Declared<T>>,
    pub(super) problems: Diagnostics,
}

enum Declared<T> {
    Fixed(Named<T>),
    PerHost(RawDeclaration),
}

#[derive(Clone)]
enum RawDeclaration {
    /// `NAME: BODY` in a map.
    Keyed(Input, Input),
    /// `NAME` or `{name: NAME, ...}` in a list.
    Listed(Input),
}

/// One declaration, with its references evaluated.
#[derive(Clone)]
pub struct Named<T> {
    pub name: Arc<str>,
    pub body: Arc<T>,
    pub span: Span,
    /// Written as `~NAME`: what earlier layers said about the name is dropped.
    pub replaces: bool,
    /// The element of `each` that this one was made for.
    pub item: Option<Value>,
    /// Has a reference, so it may differ from host to host.
    pub per_host: bool,
}

impl<T> Default for Section<T> {
    fn default() -> Self {
        Self {
            declared: Vec::new(),
            problems: Diagnostics::new(),
        }
    }
}

impl<T> Section<T> {
    /// For layouts that have a syntax of their own.
    pub fn push(&mut self, name: impl Into<Arc<str>>, body: T, span: Span) {
        let named = Named {
            name: name.into(),
            body: Arc::new(body),
            span,
            replaces: false,
            item: None,
            per_host: false,
        };
        self.declared.push(Declared::Fixed(named));
    }
}

impl<T: DeserializeOwned + Clone> Section<T> {
    /// The declarations for one host. Those with errors are reported and left out.
    pub fn evaluate(&self, scope: &dyn Evaluate, problems: &mut Diagnostics) -> Vec<Named<T>> {
        let mut reader = SectionReader {
            found: Vec::with_capacity(self.declared.len()),
            problems,
        };
        for declared in &self.declared {
            match declared {
                Declared::Fixed(named) => reader.found.push(named.clone()),
                Declared::PerHost(written) => {
                    reader.read(written.clone(), References::Evaluate(scope))
                }
            }
        }
        reader.found
    }

    fn parse(node: &YamlNode) -> Self {
        let keyed = |key: &YamlNode, value: &YamlNode| {
            RawDeclaration::Keyed(Input::Yaml(key.clone()), Input::Yaml(value.clone()))
        };
        let all: Vec<(RawDeclaration, bool)> = match &node.kind {
            Kind::Map(entries) => {
                let varies = |key, body: &YamlNode| {
                    has_reference(key) || has_reference(body) || body.get("each").is_some()
                };
                entries
                    .iter()
                    .map(|it| (keyed(&it.key, &it.value), varies(&it.key, &it.value)))
                    .collect()
            }
            _ => node
                .items()
                .iter()
                .map(|it| {
                    (
                        RawDeclaration::Listed(Input::Yaml(it.clone())),
                        has_reference(it),
                    )
                })
                .collect(),
        };
        let mut section = Self::default();
        for (written, per_host) in all {
            let mut problems = Diagnostics::new();
            let mut reader = SectionReader {
                found: Vec::new(),
                problems: &mut problems,
            };
            reader.read(
                written.clone(),
                if per_host {
                    References::Skip
                } else {
                    References::Literal
                },
            );
            if !per_host {
                section
                    .declared
                    .extend(reader.found.into_iter().map(Declared::Fixed));
            } else if problems.is_empty() {
                section.declared.push(Declared::PerHost(written));
            }
            section.problems.append(problems);
        }
        section
    }
}

struct SectionReader<'a, T> {
    found: Vec<Named<T>>,
    problems: &'a mut Diagnostics,
}

impl<T: DeserializeOwned> SectionReader<'_, T> {
    fn read(&mut self, written: RawDeclaration, references: References<'_>) {
        if let Err(problem) = self.try_read(written, references) {
            self.problems.push(problem);
        }
    }

    fn try_read(
        &mut self,
        written: RawDeclaration,
        references: References<'_>,
    ) -> Result<(), Diagnostic> {
        match written {
            RawDeclaration::Keyed(name, body) => self.each(&name, &body, &["each"], references),
            // A reference may stand for one name, or for a whole section.
            RawDeclaration::Listed(item)
                if item.is_reference() && matches!(references, References::Evaluate(_)) =>
            {
                let given = item.evaluated(references)?;
                let parts: Vec<RawDeclaration> = match given.shape() {
                    Shape::Map(entries) => entries
                        .into_iter()
                        .map(|(name, body)| RawDeclaration::Keyed(name, body))
                        .collect(),
                    _ => given
                        .items(references)?
                        .into_iter()
                        .map(RawDeclaration::Listed)
                        .collect(),
                };
                parts
                    .into_iter()
                    .for_each(|part| self.read(part, references));
                Ok(())
            }
            RawDeclaration::Listed(item) => match (item.shape(), item.get("name")) {
                (_, Some(name)) => self.each(&name, &item, &["each", "name"], references),
                (Shape::Scalar(_), _) => self.one(
                    &item,
                    &Input::Value(Value::Null, item.span().clone()),
                    &[],
                    references,
                    None,
                ),
                _ => Err(item.expected("a name, or a map with a `name`")),
            },
        }
    }

    fn each(
        &mut self,
        name: &Input,
        body: &Input,
        own: &[&str],
        references: References<'_>,
    ) -> Result<(), Diagnostic> {
        let (Some(each), References::Evaluate(scope)) = (body.get("each"), references) else {
            return self.one(name, body, own, references, None);
        };
        let items: Vec<Value> = match each.to_value(references)? {
            Value::Null => Vec::new(),
            Value::List(items) => items.to_vec(),
            Value::Map(map) => map
                .iter()
                .map(|(key, value)| item_of_map(key, value))
                .collect(),
            other => {
                return Err(Input::Value(other, each.span().clone()).expected("a list or a map"));
            }
        };
        let first = self.found.len();
        for item in items {
            self.one(
                name,
                body,
                own,
                References::Evaluate(&*scope.with_item(item.clone())),
                Some(item),
            )?;
        }
        let mut names = std::collections::HashSet::new();
        match self.found[first..]
            .iter()
            .find(|named| !names.insert(&named.name))
        {
            Some(twice) => Err(
                Diagnostic::error(format!("`each` gives `{}` twice", twice.name))
                    .at(name.span())
                    .help("make the name differ for each item, as `${item:name}` does"),
            ),
            None => Ok(()),
        }
    }

    fn one(
        &mut self,
        name: &Input,
        body: &Input,
        own: &[&str],
        references: References<'_>,
        item: Option<Value>,
    ) -> Result<(), Diagnostic> {
        let text = name.clone().evaluated(references)?.text()?;
        if matches!(references, References::Skip) && body.is_reference() {
            return Ok(());
        }
        // A declaration with an error is dropped whole, since the rest of it would only cause more
        // errors.
        let mut problems = Diagnostics::new();
        let body = deserialize_valid_parts(body, references, own, &mut problems)
            .filter(|_| !problems.has_errors());
        self.problems.append(problems);
        if let Some(body) = body {
            let replaces = text.starts_with('~');
            self.found.push(Named {
                name: text
                    .strip_prefix('~')
                    .map_or_else(|| text.clone(), Arc::from),
                body: Arc::new(body),
                span: name.span().clone(),
                replaces,
                item,
                per_host: matches!(references, References::Evaluate(_)),
            });
        }
        Ok(())
    }
}

/// An entry of a map has `name` and `value`, besides its own keys if it is a map itself.
fn item_of_map(key: &Arc<str>, value: &Value) -> Value {
    let entry = Map::from_iter([("name", key.clone().into()), ("value", value.clone())]);
    value
        .as_map()
        .map_or_else(|| entry.clone(), |own| entry.overlaid(own))
        .into()
}

impl<'de, T: DeserializeOwned + Clone> Deserialize<'de> for Section<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Raw::deserialize(deserializer).map(|raw| Self::parse(&raw.0))
    }
}

impl<T: JsonSchema> JsonSchema for Section<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("{}Section", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut body = T::json_schema(generator);
        if let Some(properties) = body.get_mut("properties").and_then(|it| it.as_object_mut()) {
            for property in properties.values_mut() {
                let description = property
                    .get("description")
                    .cloned()
                    .unwrap_or_else(|| "".into());
                let reference = serde_json::json!({"type": "string", "pattern": r"\$\{"});
                *property = serde_json::json!({"description": description, "anyOf": [property.take(), reference]});
            }
            let each =
                "A list or map. The declaration is made once for each element, as `${item}`.";
            properties.insert("each".into(), serde_json::json!({"description": each}));
            properties.insert("name".into(), serde_json::json!({"type": "string"}));
        }
        let one = json_schema!({"anyOf": [body, {"type": ["string", "null"]}]});
        json_schema!({"type": ["object", "array", "string", "null"], "additionalProperties": one, "items": one})
    }
}
