//! `lookup_options`: how each key is merged and converted.

use std::sync::Arc;

use fancy_regex::Regex;
use foldhash::HashMap;

use super::data::DataEntry;
use super::deep::DeepMerge;
use super::merge::Strategy;
use crate::diagnostic::Diagnostic;
use crate::memo::Memo;
use crate::value::Value;

/// The regular expressions among the option keys, compiled once for all hosts.
#[derive(Default)]
pub struct Patterns(Memo<Arc<str>, Result<Arc<Regex>, String>>);

/// A key's options. Invalid ones are an error only for a key that they apply to.
type Checked = Result<KeyOptions, Diagnostic>;

#[derive(Default)]
pub(super) struct Options {
    by_key: HashMap<Arc<str>, Checked>,
    by_pattern: Vec<(Arc<Regex>, Checked)>,
}

pub(super) struct KeyOptions {
    pub strategy: Strategy,
    pub conversion: Conversion,
}

pub(super) enum Conversion {
    None,
    Sensitive,
    /// Another Puppet type, and whether `true` follows it, which lets `Array` wrap a single value.
    To(String, bool),
}

impl Options {
    /// `sources` are where `merged` came from, the most specific first.
    pub(crate) fn new(
        merged: &Value,
        sources: &[&DataEntry],
        patterns: &Patterns,
    ) -> Result<Self, Diagnostic> {
        let mut options = Self::default();
        let entries = match merged {
            Value::Map(entries) => entries,
            Value::Null => return Ok(options),
            _ => {
                return Err(Diagnostic::error("`lookup_options` must be a map")
                    .at(sources.first().map(|it| &it.span)));
            }
        };
        for (key, value) in entries.iter() {
            let place = |problem: Diagnostic| {
                let mut places = sources
                    .iter()
                    .map(|source| source.locate(&[key.to_string()]));
                problem.at(&places.find(|(_, depth)| *depth == 1).map(|(span, _)| span))
            };
            let checked = KeyOptions::parse(value).map_err(place);
            if key.starts_with('^') {
                let compile = || {
                    Regex::new(key)
                        .map(Arc::new)
                        .map_err(|error| error.to_string())
                };
                let pattern = patterns.0.get_or_make(key, compile);
                let invalid = |cause| {
                    place(Diagnostic::error(format!(
                        "invalid regular expression: {cause}"
                    )))
                };
                options
                    .by_pattern
                    .push((pattern.map_err(invalid)?, checked));
            } else if !value.is_null() {
                options.by_key.insert(key.clone(), checked);
            }
        }
        Ok(options)
    }

    pub(crate) fn of(&self, key: &str) -> Result<Option<&KeyOptions>, Diagnostic> {
        let mut found = self.by_key.get(key);
        for (pattern, options) in &self.by_pattern {
            let gave_up = |error| {
                Diagnostic::error(format!("cannot match `{pattern}` against `{key}`: {error}"))
            };
            if found.is_none() && pattern.is_match(key).map_err(gave_up)? {
                found = Some(options);
            }
        }
        found
            .map(|checked| checked.as_ref().map_err(Diagnostic::clone))
            .transpose()
    }
}

impl KeyOptions {
    pub(crate) const DEFAULT: Self = Self {
        strategy: Strategy::First,
        conversion: Conversion::None,
    };

    fn parse(options: &Value) -> Checked {
        if !matches!(options, Value::Map(_) | Value::Null) {
            return Err(Diagnostic::error(
                "a key's options must be a map, such as `{merge: deep}`",
            ));
        }
        let option = |name| options.get(name).filter(|value| !value.is_null());
        let conversion = option("convert_to").map_or(Conversion::None, |to| {
            match to.get("0").unwrap_or(to).to_string() {
                name if name.starts_with("Sensitive") => Conversion::Sensitive,
                name => Conversion::To(name, to.get("1") == Some(&Value::Bool(true))),
            }
        });
        Ok(Self {
            strategy: option("merge").map_or(Ok(Strategy::First), strategy)?,
            conversion,
        })
    }
}

fn strategy(merge: &Value) -> Result<Strategy, Diagnostic> {
    let name = match merge {
        Value::Map(map) => map
            .get("strategy")
            .ok_or_else(|| Diagnostic::error("`merge` needs a `strategy`"))?,
        name => name,
    };
    let mut strategy = match name.to_string().as_str() {
        "first" | "default" => Strategy::First,
        "unique" => Strategy::Unique,
        "hash" => Strategy::Hash,
        "deep" => Strategy::Deep(DeepMerge::default()),
        other => {
            let problem = Diagnostic::error(format!("unknown merge strategy `{other}`"));
            return Err(problem.help("use `first`, `unique`, `hash` or `deep`"));
        }
    };
    for (option, value) in merge.as_map().iter().flat_map(|map| map.iter()) {
        match (&**option, value, &mut strategy) {
            ("strategy", ..) | (_, Value::Null, Strategy::Deep(_)) => {}
            ("merge_debug", Value::Bool(_), Strategy::Deep(_)) => {}
            ("sort_merged_arrays", Value::Bool(on), Strategy::Deep(deep)) => {
                deep.sort_merged_arrays = *on
            }
            ("merge_hash_arrays", Value::Bool(on), Strategy::Deep(deep)) => {
                deep.merge_hash_arrays = *on
            }
            ("knockout_prefix", Value::String(prefix), Strategy::Deep(deep))
                if !prefix.is_empty() =>
            {
                deep.knockout_prefix = Some(prefix.to_string());
            }
            _ => {
                return Err(Diagnostic::error(format!(
                    "a {name} merge cannot take `{option}: {value}`"
                )));
            }
        }
    }
    Ok(strategy)
}

impl Conversion {
    pub(crate) fn is_sensitive(&self) -> bool {
        matches!(self, Self::Sensitive)
    }

    pub(crate) fn apply(&self, value: Value) -> Result<Value, Diagnostic> {
        let Self::To(name, wrap) = self else {
            return Ok(value);
        };
        let converted = match (name.as_str(), &value) {
            ("Array", Value::List(_))
            | ("Hash", Value::Map(_))
            | ("String", Value::String(_) | Value::Secret(_))
            | ("Integer", Value::Int(_))
            | ("Float", Value::Float(_))
            | ("Boolean", Value::Bool(_)) => Some(value.clone()),
            ("Array", _) if *wrap => Some(vec![value.clone()].into()),
            ("String", Value::Int(_) | Value::Bool(_)) => Some(value.to_string().into()),
            // Puppet reads a leading zero as octal.
            ("Integer", Value::String(text)) => text
                .parse()
                .ok()
                .filter(|n: &i64| n.to_string() == **text)
                .map(Value::Int),
            ("Float", Value::Int(number)) => Some(Value::Float(*number as f64)),
            ("Boolean", Value::String(text)) => text.parse().ok().map(Value::Bool),
            _ => None,
        };
        converted.ok_or_else(|| {
            Diagnostic::error(format!(
                "imprint cannot `convert_to` {name} from {}",
                value.kind()
            ))
        })
    }
}
