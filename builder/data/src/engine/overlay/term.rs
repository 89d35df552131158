//! Data that is merged but not yet resolved.

use std::sync::{Arc, OnceLock};

use super::syntax::Piece;
use crate::diagnostic::Span;
use crate::value::{Keys, Map, Value};

/// References are absolute, so a term means the same wherever it stands, and can be shared freely.
#[derive(Clone)]
pub(super) struct Term(Arc<(Form, Option<Span>)>);

pub(super) enum Form {
    Value(Value),
    /// A string with references.
    Text(Text),
    /// A list with references somewhere in it.
    List(Vec<Term>),
    Map(MapTerm),
    /// What several layers gave for one key, where merging has to wait for references.
    Stack(Vec<Step>),
    /// The outcome of a term, without the `~`, `=` and defaults that led to it.
    Outcome(Term),
}

pub(super) struct Text {
    /// The same few strings recur all over a site, and each is resolved once for a host.
    pub written: Arc<str>,
    pub pieces: Vec<Piece>,
}

pub(super) struct MapTerm {
    pub keys: Arc<Keys>,
    pub children: Vec<Term>,
    /// Whether `~` or `=` is still part of a key, here or below. reclass leaves them so inside
    /// lists and under a marked key, until the map is merged with another.
    pub has_prefixes: bool,
    /// Present when nothing below needs resolving.
    fixed: Option<OnceLock<Value>>,
}

/// Whether `~` and `=` have taken effect in a map, or are still part of some key.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Prefixes {
    Applied,
    InKeys,
}

#[derive(Clone)]
pub(super) struct Step {
    pub mode: Mode,
    pub term: Term,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    Merge,
    /// `~key`
    Replace,
    /// `=key`
    Constant,
    Default,
}

impl Mode {
    /// The `~` or `=` at the start of a key, and the key without it.
    pub(crate) fn of_key(key: &str) -> Option<(Self, &str)> {
        match key
            .split_at_checked(1)
            .filter(|(_, name)| !name.is_empty())?
        {
            ("~", name) => Some((Self::Replace, name)),
            ("=", name) => Some((Self::Constant, name)),
            _ => None,
        }
    }
}

impl Term {
    pub(crate) fn new(form: Form, span: Option<Span>) -> Self {
        Self(Arc::new((form, span)))
    }

    pub(crate) fn value(value: Value, span: Option<&Span>) -> Self {
        Self::new(Form::Value(value), span.cloned())
    }

    pub(crate) fn step(mode: Mode, term: Term) -> Self {
        let span = term.span().cloned();
        Self::new(Form::Stack(vec![Step { mode, term }]), span)
    }

    pub(crate) fn list(items: Vec<Term>, span: Option<&Span>) -> Self {
        match items
            .iter()
            .map(Term::fixed_value)
            .collect::<Option<Value>>()
        {
            Some(list) => Self::value(list, span),
            None => Self::new(Form::List(items), span.cloned()),
        }
    }

    pub(super) fn map(
        keys: Arc<Keys>,
        children: Vec<Term>,
        prefixes: Prefixes,
        span: Option<&Span>,
    ) -> Self {
        let has_prefixes = prefixes == Prefixes::InKeys;
        let fixed = children.iter().all(Term::is_fixed).then(OnceLock::new);
        Self::new(
            Form::Map(MapTerm {
                keys,
                children,
                has_prefixes,
                fixed,
            }),
            span.cloned(),
        )
    }

    /// A map that can be merged with others, key by key.
    pub(crate) fn of_values(values: &Map) -> Self {
        let children = values
            .values()
            .iter()
            .map(|value| Self::value(value.clone(), None))
            .collect();
        Self::map(
            values.shared_keys().clone(),
            children,
            Prefixes::Applied,
            None,
        )
    }

    pub(crate) fn form(&self) -> &Form {
        &self.0.0
    }

    pub(crate) fn span(&self) -> Option<&Span> {
        self.0.1.as_ref()
    }

    pub(crate) fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub(crate) fn as_map(&self) -> Option<&MapTerm> {
        match self.form() {
            Form::Map(map) => Some(map),
            _ => None,
        }
    }

    pub(crate) fn is_fixed(&self) -> bool {
        matches!(
            self.form(),
            Form::Value(_) | Form::Map(MapTerm { fixed: Some(_), .. })
        )
    }

    /// Tests each piece of each string with references, at any depth, until one passes.
    pub(crate) fn any_piece(&self, test: &mut impl FnMut(&Piece) -> bool) -> bool {
        match self.form() {
            Form::Value(_) => false,
            Form::Text(Text { pieces, .. }) => pieces.iter().any(test),
            Form::List(children) | Form::Map(MapTerm { children, .. }) => {
                children.iter().any(|child| child.any_piece(test))
            }
            Form::Stack(steps) => steps.iter().any(|step| step.term.any_piece(test)),
            Form::Outcome(inner) => inner.any_piece(test),
        }
    }

    /// The value, if it is the same for every host.
    pub(crate) fn fixed_value(&self) -> Option<Value> {
        match self.form() {
            Form::Value(value) => Some(value.clone()),
            Form::Map(MapTerm {
                keys,
                children,
                fixed: Some(cached),
                ..
            }) => {
                let values = || {
                    children
                        .iter()
                        .map(|child| child.fixed_value().unwrap_or_default())
                        .collect()
                };
                Some(
                    cached
                        .get_or_init(|| Map::from_parts(keys.clone(), values()).into())
                        .clone(),
                )
            }
            _ => None,
        }
    }
}

impl MapTerm {
    pub(crate) fn get(&self, key: &str) -> Option<&Term> {
        self.children.get(self.keys.position(key)?)
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (&Arc<str>, &Term)> {
        self.keys.iter().zip(&self.children)
    }
}
