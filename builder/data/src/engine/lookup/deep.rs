//! The deep merge, as Ruby's deep_merge library does it for Puppet.

use foldhash::HashSet;

use super::ruby;
use crate::diagnostic::Diagnostic;
use crate::value::{Map, Value};

#[derive(Default)]
pub(super) struct DeepMerge {
    pub knockout_prefix: Option<String>,
    pub sort_merged_arrays: bool,
    pub merge_hash_arrays: bool,
}

impl DeepMerge {
    pub(crate) fn merge(&self, higher: &Value, lower: &Value) -> Result<Value, Diagnostic> {
        Ok(match (higher, lower) {
            (Value::Null, _) => lower.clone(),
            _ if is_falsy(lower) => higher.clone(),
            (Value::Map(higher), Value::Map(lower)) => self.maps(higher, lower)?.into(),
            (Value::Map(higher), _) if higher.is_empty() => lower.clone(),
            // The library swaps in the map on meeting its first key, then merges the rest over
            // themselves.
            (Value::Map(higher), _) => {
                let rest = higher
                    .iter()
                    .skip(1)
                    .map(|(key, value)| (key.clone(), value.clone()))
                    .collect();
                self.maps(&rest, higher)?.into()
            }
            (Value::List(higher), Value::List(lower)) => self.lists(higher, lower)?.into(),
            (Value::List(higher), _) => higher
                .iter()
                .filter(|item| self.knocked_out(item).is_none())
                .cloned()
                .collect(),
            _ if self.knocked_out(higher).is_some() => "".into(),
            _ => higher.clone(),
        })
    }

    fn maps(&self, higher: &Map, lower: &Map) -> Result<Map, Diagnostic> {
        // A key with nothing beneath it is merged over itself, which sorts it and drops duplicates.
        let entries = higher.iter().map(|(key, value)| {
            let beneath = lower
                .get(key)
                .filter(|beneath| !is_falsy(beneath))
                .unwrap_or(value);
            Ok((key.clone(), self.merge(value, beneath)?))
        });
        Ok(lower.overlaid(&entries.collect::<Result<Map, Diagnostic>>()?))
    }

    fn lists(&self, higher: &[Value], lower: &[Value]) -> Result<Vec<Value>, Diagnostic> {
        let names: HashSet<&str> = higher
            .iter()
            .filter_map(|item| self.knocked_out(item))
            .collect();
        let survives = |item: &&Value| {
            let named = |name: Option<&str>| name.is_some_and(|name| names.contains(name));
            !names.contains("") && !named(item.as_str()) && !named(self.knocked_out(item))
        };
        let lower: Vec<&Value> = lower.iter().filter(survives).collect();
        let higher: Vec<&Value> = higher
            .iter()
            .filter(|item| self.knocked_out(item).is_none())
            .collect();
        let mut merged = if self.merge_hash_arrays
            && lower
                .iter()
                .chain(&higher)
                .all(|item| item.as_map().is_some())
        {
            let paired = higher
                .iter()
                .zip(&lower)
                .map(|(higher, lower)| self.merge(higher, lower));
            let unpaired = lower
                .iter()
                .skip(higher.len())
                .chain(higher.iter().skip(lower.len()));
            paired
                .chain(unpaired.map(|&item| Ok(item.clone())))
                .collect::<Result<_, _>>()?
        } else {
            ruby::unique(lower.into_iter().chain(higher))
        };
        if self.sort_merged_arrays {
            ruby::sort(&mut merged)?;
        }
        Ok(merged)
    }

    /// What this value knocks out: `--x` names `x`, and a bare `--` names everything as `""`.
    fn knocked_out<'a>(&self, value: &'a Value) -> Option<&'a str> {
        value
            .as_str()?
            .strip_prefix(self.knockout_prefix.as_deref()?)
    }
}

fn is_falsy(value: &Value) -> bool {
    matches!(value, Value::Null | Value::Bool(false))
}
