//! Hiera 5's rules: each key is looked up in a hierarchy of files, merged as `lookup_options` says,
//! and `%{interpolated}`.

mod data;
mod deep;
mod interpolate;
mod key;
mod merge;
mod options;
mod ruby;

use std::sync::Arc;

use foldhash::HashMap;

use crate::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::engine::{Action, MAX_REFERENCE_DEPTH, Setting, Trace, too_deep, within_limits};
use crate::value::{Keys, Map, Secret, Value};
use merge::{Found, Strategy};
use options::{KeyOptions, Options};

pub(crate) use data::DataEntry;
pub use data::DataFile;
pub use options::Patterns;

const OPTIONS_KEY: &str = "lookup_options";

/// The files of one level of the hierarchy, in order. One that does not exist keeps its place,
/// since Puppet merges a level of one path differently from a level of several.
pub type Level = Vec<Option<Arc<DataFile>>>;

/// Looks up keys for one host.
pub struct Lookup<'a> {
    /// The most specific first.
    levels: &'a [Level],
    /// The top-scope variables.
    scope: &'a Map,
    options: Arc<Options>,
    known: HashMap<Arc<str>, Result<Option<Answer>, Diagnostic>>,
    /// The keys and variables being worked on, outermost first, with where each was asked for.
    pending: Vec<(Arc<str>, Option<Span>)>,
    depth: usize,
    allocated: usize,
}

#[derive(Clone)]
struct Answer {
    value: Value,
    /// Puppet's `Sensitive`, which does not interpolate.
    sensitive: bool,
}

impl<'a> Lookup<'a> {
    /// Starts a host's lookups by reading the `lookup_options` of its `levels`.
    pub fn new(
        levels: &'a [Level],
        scope: &'a Map,
        patterns: &Patterns,
    ) -> Result<Self, Diagnostic> {
        let mut lookup = Self {
            levels,
            ..Self::without_data(scope)
        };
        if let Some(found) = lookup.search(OPTIONS_KEY, &Strategy::Hash)? {
            let files = levels.iter().flatten().flatten();
            let sources = files
                .filter_map(|file| file.get(OPTIONS_KEY))
                .collect::<Vec<_>>();
            lookup.options = Arc::new(Options::new(&found.value, &sources, patterns)?);
            lookup.known.clear();
        }
        Ok(lookup)
    }

    /// For the paths of the hierarchy itself, which can read only variables.
    pub fn without_data(scope: &'a Map) -> Self {
        Self {
            levels: &[],
            scope,
            options: Arc::default(),
            known: HashMap::default(),
            pending: Vec::new(),
            depth: 0,
            allocated: 0,
        }
    }

    /// Every key that the host can look up, the most general file's first.
    pub fn all(&mut self) -> Result<Map, Diagnostics> {
        let mut keys = Keys::default();
        let mut values = Vec::new();
        let mut problems = Diagnostics::new();
        for key in self
            .levels
            .iter()
            .flatten()
            .flatten()
            .rev()
            .flat_map(|file| file.keys())
        {
            if &**key != OPTIONS_KEY && keys.insert(key.clone()).1 {
                values.push(
                    problems
                        .ok_or_report(self.get(key))
                        .flatten()
                        .unwrap_or_default(),
                );
            }
        }
        let all = Map::from_parts(Arc::new(keys), values);
        problems.ok_or_report(within_limits(all.clone().into()));
        problems.into_result(all)
    }

    /// The merged and interpolated value of `key`, if any file has it.
    pub fn get(&mut self, key: &Arc<str>) -> Result<Option<Value>, Diagnostic> {
        Ok(self.answer(key, None)?.map(|answer| answer.value))
    }

    /// Which files set the value at `path`, and which of them count.
    pub fn trace(&mut self, path: &[String]) -> Result<Trace, Diagnostic> {
        let mut trace = Trace {
            settings: Vec::new(),
            references: Vec::new(),
        };
        let Some((key, below)) = path.split_first() else {
            return Ok(trace);
        };
        let value = self.get(&key.as_str().into())?.unwrap_or_default();
        let is_container = value.get_path(below).is_some_and(|value| value.depth() > 0);
        let strategy = &self
            .options
            .of(key)?
            .unwrap_or(&KeyOptions::DEFAULT)
            .strategy;
        // `hides_from` is how many keys of the path a file must have to hide the more general
        // files.
        let (merges, hides_from) = match strategy {
            Strategy::First => (false, 0),
            Strategy::Hash => (below.is_empty(), 1),
            Strategy::Unique | Strategy::Deep(_) => (is_container, below.len()),
        };
        let mut hidden = false;
        for entry in self
            .levels
            .iter()
            .flatten()
            .flatten()
            .filter_map(|file| file.get(key))
        {
            let (span, depth) = entry.locate(below);
            let given = entry.value.get_path(&below[..depth]);
            let ignored = matches!(strategy, Strategy::Deep(_))
                && given.is_some_and(Value::is_null)
                && !value.is_null();
            let reaches =
                depth == below.len() || given.is_some_and(|given| given.as_map().is_none());
            if reaches {
                let used = !hidden && !ignored;
                let action = if merges { Action::Merge } else { Action::Set };
                trace.references.extend(
                    entry
                        .references(&below[..depth])
                        .into_iter()
                        .filter(|_| used),
                );
                trace.settings.push(Setting {
                    layer: span.path().into(),
                    span,
                    action,
                    used,
                });
            }
            hidden |= !merges && !ignored && (reaches || depth >= hides_from);
        }
        trace.settings.reverse();
        Ok(trace)
    }

    fn answer(
        &mut self,
        key: &Arc<str>,
        asked_at: Option<&Span>,
    ) -> Result<Option<Answer>, Diagnostic> {
        if let Some(known) = self.known.get(key) {
            return known.clone();
        }
        if &**key == OPTIONS_KEY {
            return Ok(None);
        }
        let options = self.options.clone();
        let answer = self.without_cycle(key, asked_at, |this| {
            let KeyOptions {
                strategy,
                conversion,
            } = options.of(key)?.unwrap_or(&KeyOptions::DEFAULT);
            if conversion.is_sensitive() {
                let files = this.levels.iter().flatten().flatten();
                files
                    .filter_map(|file| file.get(key))
                    .for_each(DataEntry::conceal);
            }
            let Some(Found { value, span }) = this.search(key, strategy)? else {
                return Ok(None);
            };
            let value =
                within_limits(strategy.finish(value)).and_then(|value| conversion.apply(value));
            let mut value = value.map_err(|problem| problem.at(span))?;
            if conversion.is_sensitive() {
                value = Secret::make_sensitive(&value, span);
            }
            Ok(Some(Answer {
                value,
                sensitive: conversion.is_sensitive(),
            }))
        });
        self.known.insert(key.clone(), answer.clone());
        answer
    }

    /// Runs `work` to resolve `name`, and fails if `name` is already being resolved, which is a
    /// cycle.
    fn without_cycle<T>(
        &mut self,
        name: &Arc<str>,
        asked_at: Option<&Span>,
        work: impl FnOnce(&mut Self) -> Result<T, Diagnostic>,
    ) -> Result<T, Diagnostic> {
        if let Some(start) = self.pending.iter().position(|(pending, _)| pending == name) {
            let cycle = &self.pending[start..];
            let names: Vec<&str> = cycle
                .iter()
                .map(|(name, _)| &**name)
                .chain([&**name])
                .collect();
            let problem =
                Diagnostic::error(format!("a value refers to itself: {}", names.join(" -> ")))
                    .at(asked_at);
            let links = cycle.iter().skip(1);
            return Err(links.fold(problem, |problem, (_, span)| {
                problem.also(span, "the cycle goes through this")
            }));
        }
        self.pending.push((name.clone(), asked_at.cloned()));
        let result = self.deeper(asked_at, work);
        self.pending.pop();
        result
    }

    fn deeper<T>(
        &mut self,
        span: Option<&Span>,
        work: impl FnOnce(&mut Self) -> Result<T, Diagnostic>,
    ) -> Result<T, Diagnostic> {
        if self.depth >= MAX_REFERENCE_DEPTH {
            return Err(too_deep().at(span));
        }
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }

    /// Each level is merged by itself, and then with the others.
    fn search(&mut self, key: &str, strategy: &Strategy) -> Result<Option<Found<'a>>, Diagnostic> {
        let levels = self.levels;
        strategy.reduce(key, levels, |level| {
            strategy.reduce(key, level, |file| {
                let Some(entry) = file.as_ref().and_then(|file| file.get(key)) else {
                    return Ok(None);
                };
                Ok(Some(Found {
                    value: self.value_of(entry)?,
                    span: &entry.span,
                }))
            })
        })
    }

    fn value_of(&mut self, entry: &DataEntry) -> Result<Value, Diagnostic> {
        if let Some(problem) = &entry.ciphertext {
            return Err(problem.clone());
        }
        if entry.interpolates {
            self.interpolate(&entry.value, &entry.node.span)
        } else {
            Ok(entry.value.clone())
        }
    }
}
