//! `variables:`: what a parameter must look like.

use imprint_data::diagnostic::Diagnostics;
use imprint_data::typed::{Input, Raw, References, Spanned, deserialize_valid_parts};
use imprint_data::value::Value;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

/// The variables of a layer, by key.
#[derive(Default, JsonSchema)]
#[schemars(with = "std::collections::BTreeMap<String, Variable>", inline)]
pub struct Variables {
    pub by_key: IndexMap<String, Spanned<Variable>>,
    pub(super) problems: Diagnostics,
}

/// What one parameter must look like.
#[derive(Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Variable {
    pub r#type: Option<Type>,
    /// The only values allowed, for it or for each item of it.
    #[serde(alias = "choices")]
    pub one_of: Vec<String>,
    /// Used when no layer sets the parameter.
    #[serde(skip_serializing)]
    pub default: Option<Raw>,
    /// Every host must end up with a value.
    pub required: bool,
    /// The least value of a number, or the fewest characters of a string. It holds for each item of a list.
    pub min: Option<i64>,
    pub max: Option<i64>,
    pub description: Option<String>,
    /// `imprint host add` asks for it.
    pub ask: bool,
}

/// The type of a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Type {
    Int,
    String,
    Bool,
    List,
    #[serde(rename = "list of int")]
    ListOfInt,
    #[serde(rename = "list of string")]
    ListOfString,
}

impl Variable {
    pub(crate) fn is_list(&self) -> bool {
        matches!(
            self.r#type,
            Some(Type::List | Type::ListOfInt | Type::ListOfString)
        )
    }

    pub(crate) fn is_bool(&self) -> bool {
        self.r#type == Some(Type::Bool)
    }

    pub(crate) fn is_text(&self) -> bool {
        matches!(self.r#type, Some(Type::String | Type::ListOfString))
    }

    /// The requirement that `value` breaks, such as "at least 1", if it breaks one.
    pub fn violation(&self, value: &Value) -> Option<String> {
        match value {
            Value::List(items) if self.is_list() || self.r#type.is_none() => items
                .iter()
                .find_map(|item| self.item_violation(item))
                .map(|must| format!("a list whose items are each {must}")),
            _ if self.is_list() => Some("a list".into()),
            _ => self.item_violation(value),
        }
    }

    fn item_violation(&self, value: &Value) -> Option<String> {
        match (self.r#type, value) {
            (Some(Type::Int | Type::ListOfInt), Value::Int(_))
            | (Some(Type::Bool), Value::Bool(_)) => {}
            (Some(Type::String | Type::ListOfString), Value::String(_) | Value::Secret(_)) => {}
            (Some(Type::Int | Type::ListOfInt), _) => return Some("an integer".into()),
            (Some(Type::String | Type::ListOfString), _) => return Some("a string".into()),
            (Some(Type::Bool), _) => return Some("true or false".into()),
            (Some(Type::List) | None, _) => {}
        }
        let (size, unit) = match value {
            // A secret cannot be checked, since the builder may have no key.
            Value::Secret(_) => return None,
            Value::Int(number) => (Some(*number), ""),
            Value::String(text) => (i64::try_from(text.chars().count()).ok(), " characters long"),
            _ => (None, ""),
        };
        match (size, self.min, self.max) {
            _ if !self.one_of.is_empty() && !self.one_of.contains(&value.to_string()) => {
                Some(format!("one of {}", self.one_of.join(", ")))
            }
            (Some(size), Some(min), _) if size < min => Some(format!("at least {min}{unit}")),
            (Some(size), _, Some(max)) if size > max => Some(format!("at most {max}{unit}")),
            _ => None,
        }
    }
}

impl<'de> Deserialize<'de> for Variables {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Raw(node) = Raw::deserialize(deserializer)?;
        let mut problems = Diagnostics::new();
        let entries = problems.ok_or_report(node.entries()).unwrap_or_default();
        let by_key = entries.iter().filter_map(|entry| {
            let value = deserialize_valid_parts(
                &Input::Yaml(entry.value.clone()),
                References::Literal,
                &[],
                &mut problems,
            )?;
            Some((
                entry.name.to_string(),
                Spanned {
                    value,
                    span: entry.key.span.clone(),
                },
            ))
        });
        Ok(Self {
            by_key: by_key.collect(),
            problems,
        })
    }
}
