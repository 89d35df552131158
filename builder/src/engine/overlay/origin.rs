//! Which layers had a say in a key.

use serde::Serialize;

use super::syntax::{Name, Piece, Reference};
use super::term::{Form, Mode, Term};
use super::{Tree, merge};
use crate::diagnostic::Span;
use crate::value::Value;

/// One place that sets a key, or sets something above it.
#[derive(Clone, Debug)]
pub struct Origin {
    /// An index into the layers that were given.
    pub layer: usize,
    pub span: Span,
    pub action: Action,
    /// How many keys of the path this place spells out. Fewer than all means that it replaces a map
    /// above the key, or gives that map by a reference.
    pub depth: usize,
    /// The key paths that the value refers to. A computed name is given as its inner references.
    pub references: Vec<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// A variable's default, which yields to anything.
    Default,
    /// A scalar or a reference.
    Set,
    /// A list or map, which adds to an earlier one.
    Merge,
    /// `~key`
    Replace,
    /// `=key`
    Constant,
}

/// From the most general layer to the most specific, so the last is the one to blame.
pub fn origins<'a>(layers: impl IntoIterator<Item = &'a Tree>, path: &[String]) -> Vec<Origin> {
    let mut search = Search { path, layer: 0, found: Vec::new() };
    for (layer, tree) in layers.into_iter().enumerate() {
        search.layer = layer;
        search.visit(&tree.0, 0, Mode::Merge);
    }
    search.found
}

struct Search<'a> {
    path: &'a [String],
    layer: usize,
    found: Vec<Origin>,
}

impl Search<'_> {
    fn visit(&mut self, term: &Term, depth: usize, mode: Mode) {
        match (term.form(), self.path.get(depth)) {
            (Form::Stack(steps), _) => steps.iter().for_each(|step| self.visit(&step.term, depth, step.mode)),
            (Form::Map(map), Some(key)) => match map.get(key) {
                Some(child) => self.visit(child, depth + 1, mode),
                None if mode == Mode::Replace => self.record(term, depth, mode),
                None => {}
            },
            _ => self.record(term, depth, mode),
        }
    }

    fn record(&mut self, term: &Term, depth: usize, mode: Mode) {
        let Some(span) = term.span().cloned() else { return };
        let is_map = matches!(term.form(), Form::Map(_) | Form::Value(Value::Map(_)));
        let action = match mode {
            Mode::Merge if is_map || merge::is_list(term) => Action::Merge,
            Mode::Merge => Action::Set,
            Mode::Replace => Action::Replace,
            Mode::Constant => Action::Constant,
            Mode::Default => Action::Default,
        };
        let mut references = Vec::new();
        match term.form() {
            Form::Map(_) if depth < self.path.len() => {}
            _ => collect_references(term, &mut references),
        }
        self.found.push(Origin { layer: self.layer, span, action, depth, references });
    }
}

fn collect_references(term: &Term, found: &mut Vec<Vec<String>>) {
    match term.form() {
        Form::Value(_) => {}
        Form::Text(pieces) => collect_from_text(pieces, found),
        Form::List(items) => items.iter().for_each(|item| collect_references(item, found)),
        Form::Map(map) => map.children.iter().for_each(|child| collect_references(child, found)),
        Form::Stack(steps) => steps.iter().for_each(|step| collect_references(&step.term, found)),
        Form::Outcome(inner) => collect_references(inner, found),
    }
}

fn collect_from_text(pieces: &[Piece], found: &mut Vec<Vec<String>>) {
    for piece in pieces {
        match piece {
            Piece::Reference(Reference { name: Name::Fixed(path), .. }) => found.push(path.clone()),
            Piece::Reference(Reference { name: Name::Computed(inner), .. }) => collect_from_text(inner, found),
            Piece::Literal(_) | Piece::Query(_) => {}
        }
    }
}
