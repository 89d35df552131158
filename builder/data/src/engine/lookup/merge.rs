//! Hiera's merge strategies.

use super::deep::DeepMerge;
use super::ruby;
use crate::diagnostic::{Diagnostic, Span};
use crate::value::Value;

pub(super) enum Strategy {
    First,
    Unique,
    Hash,
    Deep(DeepMerge),
}

/// A value, and the most specific place that it came from.
pub(super) struct Found<'a> {
    pub value: Value,
    pub span: &'a Span,
}

impl Strategy {
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::First => "first",
            Self::Unique => "unique",
            Self::Hash => "hash",
            Self::Deep(_) => "deep",
        }
    }

    /// Merges what `find` gives for each of `places`, the most specific first.
    pub(crate) fn reduce<'a, P>(
        &self,
        key: &str,
        places: &'a [P],
        mut find: impl FnMut(&'a P) -> Result<Option<Found<'a>>, Diagnostic>,
    ) -> Result<Option<Found<'a>>, Diagnostic> {
        let mut merged: Option<Found> = None;
        for place in places {
            let Some(found) = find(place)? else { continue };
            merged = Some(match merged {
                None if matches!(self, Self::First) => return Ok(Some(found)),
                None => Found {
                    value: self.start(found.value, places.len()),
                    ..found
                },
                Some(higher) => {
                    let value = self.merge(&higher.value, &found.value).map_err(|problem| {
                        let note = format!(
                            "`lookup_options` asks for a {} merge of `{key}`",
                            self.name()
                        );
                        problem
                            .at(higher.span)
                            .also(found.span, "merged with this")
                            .note(note)
                    })?;
                    Found { value, ..higher }
                }
            });
        }
        Ok(merged)
    }

    pub(crate) fn finish(&self, value: Value) -> Value {
        if matches!(self, Self::Unique) {
            flattened(&value).into()
        } else {
            value
        }
    }

    /// Puppet drops duplicates from a lone list only if it had just one place to look.
    fn start(&self, value: Value, places: usize) -> Value {
        match (&value, self, places) {
            (Value::List(items), Self::Unique, 1) => ruby::unique(items.iter()).into(),
            (_, _, 1) => value,
            _ => self.finish(value),
        }
    }

    fn merge(&self, higher: &Value, lower: &Value) -> Result<Value, Diagnostic> {
        match (self, higher, lower) {
            (Self::First, ..) => Ok(higher.clone()),
            (Self::Deep(deep), ..) => deep.merge(higher, lower),
            (Self::Hash, Value::Map(higher), Value::Map(lower)) => {
                Ok(lower.overlaid(higher).into())
            }
            (Self::Hash, Value::Map(_), other) | (Self::Hash, other, _) => Err(Diagnostic::error(
                format!("a hash merge takes maps, not {}", other.kind()),
            )),
            (Self::Unique, _, Value::Null | Value::Map(_)) => Err(Diagnostic::error(format!(
                "a unique merge takes lists and single values, not {}",
                lower.kind()
            ))),
            (Self::Unique, ..) => {
                Ok(ruby::unique(flattened(higher).iter().chain(&flattened(lower))).into())
            }
        }
    }
}

fn flattened(value: &Value) -> Vec<Value> {
    match value {
        Value::List(items) => items.iter().flat_map(flattened).collect(),
        other => vec![other.clone()],
    }
}
