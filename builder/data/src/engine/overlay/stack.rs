//! Finishes the merges that had to wait for references, and applies the rules about types.

use super::merge;
use super::resolve::{Failure, Reported, Resolver, Shallow};
use super::term::{Form, Mode, Step, Term, Text};
use crate::diagnostic::{Diagnostic, Span};
use crate::value::Value;

/// The bytes that a merge counts against the size limit for each item or key that it copies.
const BYTES_PER_ENTRY: usize = 128;

/// What one layer, or all so far, gave for a key.
struct Layered<'a> {
    shallow: Shallow,
    by_reference: bool,
    span: Option<&'a Span>,
}

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Null,
    Scalar,
    List,
    Map,
}

impl Layered<'_> {
    fn shape(&self) -> Shape {
        match &self.shallow {
            shallow if shallow.is_map() => Shape::Map,
            Shallow::Container(_) | Shallow::Value(Value::List(_)) => Shape::List,
            Shallow::Value(Value::Null) => Shape::Null,
            Shallow::Value(_) => Shape::Scalar,
        }
    }

    fn is_container(&self) -> bool {
        matches!(self.shape(), Shape::List | Shape::Map)
    }

    fn len(&self) -> usize {
        match &self.shallow {
            Shallow::Value(Value::List(items)) => items.len(),
            Shallow::Value(Value::Map(map)) => map.len(),
            Shallow::Value(_) => 1,
            Shallow::Container(term) => match term.form() {
                Form::List(items) => items.len(),
                _ => term.as_map().map_or(1, |map| map.children.len()),
            },
        }
    }

    /// As a list or map, ready to merge with another. A scalar becomes a list of itself.
    fn into_term(self) -> Term {
        match self.shallow {
            Shallow::Value(Value::Map(map)) => Term::of_values(&map),
            Shallow::Value(list @ Value::List(_)) => Term::value(list, self.span),
            Shallow::Value(scalar) => Term::value(vec![scalar].into(), self.span),
            Shallow::Container(term) => match term.as_map() {
                Some(map) if map.has_prefixes || self.by_reference => {
                    merge::prepared(map, self.by_reference, self.span)
                }
                _ => term,
            },
        }
    }
}

impl Resolver<'_> {
    pub(super) fn fold(&mut self, steps: &[Step]) -> Result<Shallow, Reported> {
        let mut so_far = Layered {
            shallow: Shallow::Value(Value::Null),
            by_reference: false,
            span: None,
        };
        let mut constant: Option<&Step> = None;
        let mut overwritten = None;
        for (index, step) in steps.iter().enumerate() {
            let shallow = match step.term.form() {
                Form::Text(Text { pieces, .. }) => self.text(pieces),
                _ => Ok(self.shallow(&step.term)?),
            };
            let may_be_missing = self.rules.ignore_overwritten_missing_references
                && !so_far.is_container()
                && index + 1 < steps.len();
            let shallow = match shallow {
                Err(missing @ Failure::Missing(_)) if may_be_missing => {
                    overwritten = Some(missing);
                    Shallow::Value(Value::Null)
                }
                other => self.report_failure(other)?,
            };
            let by_reference = matches!(step.term.form(), Form::Text(_) | Form::Outcome(_));
            let given = Layered {
                shallow,
                by_reference,
                span: step.term.span(),
            };
            match constant {
                Some(constant) if self.rules.strict_constant_parameters => {
                    let problem = Diagnostic::error("a constant cannot be changed").at(given.span);
                    return Err(self.report(
                        problem.also(constant.term.span(), "the `=` here makes it constant"),
                    ));
                }
                Some(_) => continue,
                None if step.mode == Mode::Constant => constant = Some(step),
                None => {}
            }
            so_far = if step.mode == Mode::Replace {
                given
            } else {
                self.combine(so_far, given)?
            };
        }
        match overwritten {
            // A list or map would have been merged with whatever is missing.
            Some(missing) if so_far.is_container() => self.report_failure(Err(missing)),
            _ => Ok(so_far.shallow),
        }
    }

    fn combine<'s>(
        &mut self,
        earlier: Layered<'s>,
        later: Layered<'s>,
    ) -> Result<Layered<'s>, Reported> {
        let rules = self.rules;
        let replaces = match (earlier.shape(), later.shape()) {
            (Shape::List, Shape::List) | (Shape::Map, Shape::Map) => {
                return self.extend(earlier, later);
            }
            (Shape::Scalar, Shape::List) if rules.allow_list_over_scalar => {
                return self.extend(earlier, later);
            }
            (Shape::Null, _) | (Shape::Scalar, Shape::Scalar | Shape::Null) => true,
            (_, Shape::Null) if rules.allow_none_override => true,
            (Shape::Map, Shape::Scalar | Shape::Null) => rules.allow_scalar_over_dict,
            (Shape::List, Shape::Scalar | Shape::Null) => rules.allow_scalar_over_list,
            (Shape::Scalar, Shape::Map) => rules.allow_dict_over_scalar,
            (Shape::Scalar | Shape::Map, Shape::List) | (Shape::List, Shape::Map) => false,
        };
        if replaces {
            return Ok(later);
        }
        let old = earlier.shallow.kind();
        let new = later.shallow.kind();
        Err(self.report(
            Diagnostic::error(format!("{new} cannot be merged over {old}"))
                .at(later.span)
                .also(earlier.span, format!("this is {old}"))
                .help("put `~` before the key to replace the earlier value"),
        ))
    }

    fn extend<'s>(
        &mut self,
        earlier: Layered<'s>,
        later: Layered<'s>,
    ) -> Result<Layered<'s>, Reported> {
        let span = later.span;
        if earlier.by_reference || later.by_reference {
            self.allocate((earlier.len() + later.len()) * BYTES_PER_ENTRY, span)?;
        }
        let merged = merge::merge(&earlier.into_term(), &later.into_term());
        Ok(Layered {
            shallow: self.shallow(&merged)?,
            by_reference: false,
            span,
        })
    }
}
