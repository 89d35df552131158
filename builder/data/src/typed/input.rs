//! The input of the deserializer: YAML as written, or the value of a reference.

use super::{References, has_reference};
use crate::diagnostic::{Diagnostic, Span};
use crate::value::Value;
use crate::yaml::{Dialect, Kind, Tag, YamlNode};
use std::sync::Arc;

/// Something to deserialize, with its place.
#[derive(Clone)]
pub enum Input {
    Yaml(YamlNode),
    /// With the place of the reference that gave it.
    Value(Value, Span),
}

/// The outermost level of an [`Input`].
pub enum Shape {
    Nothing,
    Scalar(Arc<str>),
    Secret,
    List(Vec<Input>),
    Map(Vec<(Input, Input)>),
}

impl Input {
    /// Where it, or the reference that gave it, was written.
    pub fn span(&self) -> &Span {
        match self {
            Self::Yaml(node) => &node.span,
            Self::Value(_, span) => span,
        }
    }

    /// Its outermost level.
    pub fn shape(&self) -> Shape {
        match self {
            Self::Yaml(node) if node.is_null() => Shape::Nothing,
            Self::Yaml(node) => match &node.kind {
                Kind::Scalar(scalar) if scalar.tag == Some(Tag::Secret) => Shape::Secret,
                Kind::Scalar(scalar) => Shape::Scalar(scalar.text.clone()),
                Kind::List(items) => Shape::List(items.iter().cloned().map(Self::Yaml).collect()),
                Kind::Map(entries) => Shape::Map(
                    entries
                        .iter()
                        .map(|it| (Self::Yaml(it.key.clone()), Self::Yaml(it.value.clone())))
                        .collect(),
                ),
            },
            Self::Value(value, span) => {
                let input = |value: Value| Self::Value(value, span.clone());
                match value {
                    Value::Null => Shape::Nothing,
                    Value::Secret(_) => Shape::Secret,
                    Value::String(text) => Shape::Scalar(text.clone()),
                    Value::List(items) => Shape::List(items.iter().cloned().map(input).collect()),
                    Value::Map(map) => Shape::Map(
                        map.iter()
                            .map(|(key, value)| (input(key.clone().into()), input(value.clone())))
                            .collect(),
                    ),
                    other => Shape::Scalar(other.to_string().into()),
                }
            }
        }
    }

    /// Whether this is a scalar with a `${...}` in it.
    pub fn is_reference(&self) -> bool {
        matches!(self, Self::Yaml(node) if node.as_scalar().is_some() && has_reference(node))
    }

    /// What a scalar's references stand for. Those inside a list or map stay as they are.
    pub fn evaluated(self, references: References<'_>) -> Result<Self, Diagnostic> {
        match (&self, references) {
            (Self::Yaml(node), References::Evaluate(scope)) if self.is_reference() => {
                Ok(Self::Value(scope.value(node)?, node.span.clone()))
            }
            _ => Ok(self),
        }
    }

    /// All of it as a value.
    pub fn to_value(&self, references: References<'_>) -> Result<Value, Diagnostic> {
        match (self, references) {
            (Self::Value(value, _), _) => Ok(value.clone()),
            (Self::Yaml(node), References::Evaluate(scope)) => scope.value(node),
            (Self::Yaml(node), _) => node.to_value(Dialect::Native),
        }
    }

    /// Its text, if it is a scalar and no secret.
    pub fn text(&self) -> Result<Arc<str>, Diagnostic> {
        match self.shape() {
            Shape::Scalar(text) => Ok(text),
            _ => Err(self.expected("text")),
        }
    }

    /// The items of a list, where a reference to a list stands for its items.
    pub fn items(self, references: References<'_>) -> Result<Vec<Input>, Diagnostic> {
        let whole = self.evaluated(references)?;
        let Shape::List(items) = whole.shape() else {
            return Ok(if matches!(whole.shape(), Shape::Nothing) {
                Vec::new()
            } else {
                vec![whole]
            });
        };
        let mut all = Vec::with_capacity(items.len());
        for item in items {
            match references {
                References::Skip if item.is_reference() => {}
                References::Evaluate(_) if item.is_reference() => {
                    all.extend(item.items(references)?)
                }
                _ => all.push(item),
            }
        }
        Ok(all)
    }

    /// The value under `key`, if this is a map that has one.
    pub fn get(&self, key: &str) -> Option<Input> {
        match self {
            Self::Yaml(node) => node.get(key).cloned().map(Self::Yaml),
            Self::Value(value, span) => {
                Some(Self::Value(value.as_map()?.get(key)?.clone(), span.clone()))
            }
        }
    }

    /// The error for input that is not `what`.
    pub fn expected(&self, what: &str) -> Diagnostic {
        let found = match self.shape() {
            Shape::Nothing => "nothing".to_owned(),
            Shape::Scalar(text) => format!(
                "`{}`",
                text.chars().take(60).collect::<String>().escape_debug()
            ),
            Shape::Secret => "a secret, which cannot be used here".to_owned(),
            Shape::List(_) => "a list".to_owned(),
            Shape::Map(_) => "a map".to_owned(),
        };
        Diagnostic::error(format!("expected {what}, found {found}")).at(self.span())
    }
}
