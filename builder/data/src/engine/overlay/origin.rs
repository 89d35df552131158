//! Finds the layers that set a key.

use std::sync::Arc;

use super::resolve::{Resolver, Shallow};
use super::syntax::{Name, Piece, split_name};
use super::term::{Form, Mode, Term, Text};
use super::{Operand, Rules, Tree, merge};
use crate::diagnostic::Span;
use crate::engine::{Action, Setting, Trace};
use crate::value::{Map, Value};

/// One place that sets a key, or sets something above it.
#[derive(Clone)]
pub struct Origin {
    /// An index into the layers that were given.
    pub layer: usize,
    pub span: Span,
    pub action: Action,
    /// How many keys of the path this place spells out. Fewer than all means that it replaces a map
    /// above the key, or gives that map by a reference.
    pub depth: usize,
    term: Term,
}

/// From the most general layer to the most specific, so an error points at the last.
pub fn origins<'a>(layers: impl IntoIterator<Item = &'a Tree>, path: &[String]) -> Vec<Origin> {
    let mut search = Search {
        path,
        layer: 0,
        found: Vec::new(),
    };
    for (layer, tree) in layers.into_iter().enumerate() {
        search.layer = layer;
        search.visit(&tree.0, 0, Mode::Merge);
    }
    search.found
}

/// How the named `layers` led to the value at `path` in `parameters`, which they resolved to.
pub fn trace(
    layers: &[(Arc<str>, Tree)],
    path: &[String],
    rules: &Rules,
    parameters: &Map,
    built_in: &Map,
) -> Trace {
    let mut resolver =
        Resolver::over(Shallow::Value(parameters.clone().into()), rules).with_built_in(built_in);
    let adds_up = matches!(
        parameters.get_path(path),
        Some(Value::List(_) | Value::Map(_))
    );
    let mut found: Vec<(Setting, Vec<Vec<String>>)> = Vec::new();
    let mut constant = false;
    for origin in origins(layers.iter().map(|(_, tree)| tree), path) {
        let below = &path[origin.depth..];
        let mut references = Vec::new();
        let mut merges = adds_up && origin.action == Action::Merge;
        match origin.term.form() {
            Form::Text(Text { pieces, .. }) => {
                resolver.list_references(pieces, below, &mut references);
                let given = resolver
                    .text(pieces)
                    .ok()
                    .and_then(|shallow| resolver.complete(shallow).ok());
                let at_path = given.as_ref().and_then(|value| value.get_path(below));
                if !below.is_empty() && at_path.is_none() && origin.action != Action::Replace {
                    continue;
                }
                merges = adds_up && !matches!(at_path, Some(Value::Null));
            }
            _ if below.is_empty() => resolver.list_references_below(&origin.term, &mut references),
            _ => {}
        }
        let adds = origin.action != Action::Replace
            && (merges || origin.action == Action::Constant && adds_up);
        for (earlier, _) in found.iter_mut().filter(|_| !constant) {
            earlier.used &= adds && earlier.action != Action::Default;
        }
        let action = if merges && origin.action == Action::Set {
            Action::Merge
        } else {
            origin.action
        };
        let used = !constant && (!adds_up || action != Action::Set);
        let Some((layer, _)) = layers.get(origin.layer) else {
            continue;
        };
        found.push((
            Setting {
                layer: layer.clone(),
                span: origin.span,
                action,
                used,
            },
            references,
        ));
        constant |= action == Action::Constant;
    }
    let in_use = found.iter().filter(|(setting, _)| setting.used);
    let references = in_use
        .flat_map(|(_, references)| references.clone())
        .collect();
    Trace {
        settings: found.into_iter().map(|(setting, _)| setting).collect(),
        references,
    }
}

struct Search<'a> {
    path: &'a [String],
    layer: usize,
    found: Vec<Origin>,
}

impl Search<'_> {
    fn visit(&mut self, term: &Term, depth: usize, mode: Mode) {
        match (term.form(), self.path.get(depth)) {
            (Form::Stack(steps), _) => steps
                .iter()
                .for_each(|step| self.visit(&step.term, depth, step.mode)),
            (Form::Map(map), Some(key)) => match map.get(key) {
                Some(child) => self.visit(child, depth + 1, mode),
                None if mode == Mode::Replace => self.record(term, depth, mode),
                None => {}
            },
            _ => self.record(term, depth, mode),
        }
    }

    fn record(&mut self, term: &Term, depth: usize, mode: Mode) {
        let Some(span) = term.span().cloned() else {
            return;
        };
        let action = match mode {
            Mode::Merge if term.as_map().is_some() || merge::is_list(term) => Action::Merge,
            Mode::Merge => Action::Set,
            Mode::Replace => Action::Replace,
            Mode::Constant => Action::Constant,
            Mode::Default => Action::Default,
        };
        self.found.push(Origin {
            layer: self.layer,
            span,
            action,
            depth,
            term: term.clone(),
        });
    }
}

impl Resolver<'_> {
    fn list_references_below(&mut self, term: &Term, found: &mut Vec<Vec<String>>) {
        term.any_piece(&mut |piece| {
            self.list_references(std::slice::from_ref(piece), &[], found);
            false
        });
    }

    /// `below` is the part of the referenced value that matters.
    fn list_references(
        &mut self,
        pieces: &[Piece],
        below: &[String],
        found: &mut Vec<Vec<String>>,
    ) {
        for piece in pieces {
            match piece {
                Piece::Literal(_) => {}
                Piece::Reference(reference) => {
                    let path = match &reference.name {
                        Name::Fixed(path) => Some(path.clone()),
                        Name::Computed(inner) => {
                            self.list_references(inner, &[], found);
                            self.join(inner)
                                .ok()
                                .map(|name| split_name(&name.to_string(), self.rules))
                        }
                    };
                    found.extend(path.map(|path| [&path, below].concat()));
                }
                Piece::Query(query) => {
                    found.extend(
                        query
                            .comparisons
                            .iter()
                            .filter_map(|test| match &test.operand {
                                Operand::Parameter(path) => Some(path.clone()),
                                Operand::Literal(_) => None,
                            }),
                    )
                }
            }
        }
    }
}
