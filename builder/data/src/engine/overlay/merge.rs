//! Merges what can be merged before references are resolved. The rest waits in a [`Form::Stack`].

use std::sync::Arc;

use super::term::{Form, MapTerm, Mode, Prefixes, Step, Term};
use crate::diagnostic::Span;
use crate::value::{Keys, Value};

pub(super) fn merge(earlier: &Term, later: &Term) -> Term {
    match (earlier.form(), later.form()) {
        (Form::Map(earlier), Form::Map(more)) => {
            let mut map = MapBuilder {
                keys: earlier.keys.clone(),
                children: earlier.children.clone(),
            };
            more.entries().for_each(|(key, term)| map.merge(key, term));
            map.finish(later.span())
        }
        _ if is_scalar(earlier) && is_scalar(later) => later.clone(),
        (Form::Value(Value::List(old)), Form::Value(Value::List(new))) => {
            Term::value([&**old, &**new].concat().into(), later.span())
        }
        (Form::Stack(steps), _)
            if matches!(
                steps[..],
                [Step {
                    mode: Mode::Default,
                    ..
                }]
            ) =>
        {
            later.clone()
        }
        _ if is_list(earlier) && is_list(later) => Term::new(
            Form::List([items(earlier), items(later)].concat()),
            later.span().cloned(),
        ),
        _ => Term::new(
            Form::Stack([steps(earlier), steps(later)].concat()),
            later.span().cloned(),
        ),
    }
}

/// Merges in halves, so that many small terms do not each copy the whole.
pub(super) fn merge_all(terms: &[Term]) -> Option<Term> {
    match terms {
        [] => None,
        [only] => Some(only.clone()),
        _ => {
            let (earlier, later) = terms.split_at(terms.len() / 2);
            Some(merge(&merge_all(earlier)?, &merge_all(later)?))
        }
    }
}

/// Entries with equal keys are merged.
pub(super) fn map_of(
    entries: impl IntoIterator<Item = (Arc<str>, Term)>,
    span: Option<&Span>,
) -> Term {
    let mut map = MapBuilder {
        keys: Arc::default(),
        children: Vec::new(),
    };
    entries
        .into_iter()
        .for_each(|(key, term)| map.merge(&key, &term));
    map.finish(span)
}

/// Prepares a map from a stack for merging. A `~` or `=` left in its keys takes effect now. A map
/// that came by reference brings only the result of its own merges, and its lists and maps wait in
/// a stack, where the size of each merge is counted.
pub(super) fn prepared(map: &MapTerm, by_reference: bool, span: Option<&Span>) -> Term {
    let entries = map
        .entries()
        .map(|(key, child)| match (Mode::of_key(key), child.as_map()) {
            (Some((mode, name)), _) => (name.into(), Term::step(mode, child.clone())),
            (None, Some(inner)) if inner.has_prefixes => {
                (key.clone(), prepared(inner, by_reference, child.span()))
            }
            _ if by_reference && !is_scalar(child) => (
                key.clone(),
                Term::new(Form::Outcome(child.clone()), child.span().cloned()),
            ),
            _ => (key.clone(), child.clone()),
        });
    map_of(entries, span)
}

fn is_scalar(term: &Term) -> bool {
    matches!(term.form(), Form::Value(value) if value.depth() == 0)
}

pub(super) fn is_list(term: &Term) -> bool {
    matches!(term.form(), Form::List(_) | Form::Value(Value::List(_)))
}

fn items(list: &Term) -> Vec<Term> {
    match list.form() {
        Form::List(items) => items.clone(),
        Form::Value(Value::List(items)) => items
            .iter()
            .map(|item| Term::value(item.clone(), None))
            .collect(),
        _ => Vec::new(),
    }
}

fn steps(term: &Term) -> Vec<Step> {
    match term.form() {
        Form::Stack(steps) => steps.clone(),
        _ => vec![Step {
            mode: Mode::Merge,
            term: term.clone(),
        }],
    }
}

struct MapBuilder {
    keys: Arc<Keys>,
    children: Vec<Term>,
}

impl MapBuilder {
    fn merge(&mut self, key: &Arc<str>, term: &Term) {
        match self
            .keys
            .position(key)
            .and_then(|position| self.children.get_mut(position))
        {
            Some(child) => *child = merge(child, term),
            None => {
                Arc::make_mut(&mut self.keys).insert(key.clone());
                self.children.push(term.clone());
            }
        }
    }

    fn finish(self, span: Option<&Span>) -> Term {
        Term::map(self.keys, self.children, Prefixes::Applied, span)
    }
}
