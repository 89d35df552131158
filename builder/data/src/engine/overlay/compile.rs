//! From YAML to terms.

use std::sync::Arc;

use super::syntax::{self, Piece};
use super::term::{Form, Mode, Prefixes, Term, Text};
use super::{Rules, merge};
use crate::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::value::{Keys, Value};
use crate::yaml::{Entry, Kind, YamlNode};

pub(super) struct Compiler<'a> {
    rules: &'a Rules,
    problems: Diagnostics,
    in_list: bool,
}

impl<'a> Compiler<'a> {
    pub(crate) fn run<T>(
        rules: &'a Rules,
        work: impl FnOnce(&mut Self) -> T,
    ) -> Result<T, Diagnostics> {
        let mut compiler = Self {
            rules,
            problems: Diagnostics::new(),
            in_list: false,
        };
        let result = work(&mut compiler);
        compiler.problems.into_result(result)
    }

    /// A node in whose keys `~` and `=` take effect.
    pub(crate) fn merged(&mut self, node: &YamlNode, span: Span) -> Term {
        let Kind::Map(entries) = &node.kind else {
            return self.literal(node, span);
        };
        let entries = entries.iter().map(|entry| match Mode::of_key(&entry.name) {
            Some((mode, name)) => (
                name.into(),
                Term::step(mode, self.literal(&entry.value, entry.span())),
            ),
            None => (entry.name.clone(), self.merged(&entry.value, entry.span())),
        });
        merge::map_of(entries, Some(&span))
    }

    /// A node whose keys stay as they are written.
    pub(crate) fn literal(&mut self, node: &YamlNode, span: Span) -> Term {
        match &node.kind {
            Kind::Scalar(scalar) => {
                let value = self.rules.dialect().scalar(scalar, &node.span);
                let form = value.and_then(|value| scalar_form(value, &node.span, self.rules));
                Term::new(
                    self.problems
                        .ok_or_report(form)
                        .unwrap_or(Form::Value(Value::Null)),
                    Some(span),
                )
            }
            Kind::List(items) => {
                let outer = std::mem::replace(&mut self.in_list, true);
                let items = items
                    .iter()
                    .map(|item| self.literal(item, item.span.clone()))
                    .collect();
                self.in_list = outer;
                Term::list(items, Some(&span))
            }
            Kind::Map(entries) => {
                let mut keys = Keys::default();
                let mut children = Vec::new();
                let mut has_prefixes = false;
                for entry in entries.iter() {
                    let child = self.literal(&entry.value, entry.span());
                    has_prefixes |= Mode::of_key(&entry.name).is_some()
                        || child.as_map().is_some_and(|map| map.has_prefixes);
                    match keys.insert(self.key(entry)) {
                        (_, true) => children.push(child),
                        (position, false) => children[position] = child,
                    }
                }
                let prefixes = if has_prefixes {
                    Prefixes::InKeys
                } else {
                    Prefixes::Applied
                };
                Term::map(Arc::new(keys), children, prefixes, Some(&span))
            }
        }
    }

    /// reclass turns keys into text, except inside lists, where its JSON output does it
    /// differently.
    fn key(&self, entry: &Entry) -> Arc<str> {
        if self.in_list
            && self.rules.reclass
            && let Ok(key @ (Value::Bool(_) | Value::Null)) =
                entry.key.to_value(self.rules.dialect())
        {
            return key.to_string().into();
        }
        entry.name.clone()
    }
}

pub(super) fn scalar_form(value: Value, span: &Span, rules: &Rules) -> Result<Form, Diagnostic> {
    let text = match &value {
        Value::String(text) if syntax::has_references(text, rules) => text,
        _ => return Ok(Form::Value(value)),
    };
    let pieces = syntax::parse(text, span, rules)?;
    Ok(match &pieces[..] {
        [Piece::Literal(text)] => Form::Value(text.as_str().into()),
        _ => Form::Text(Text {
            written: text.clone(),
            pieces,
        }),
    })
}
