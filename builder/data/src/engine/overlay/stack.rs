//! Finishes the merges that had to wait for references, and applies the rules about types.

use super::merge;
use super::resolve::{Failure, Head, Reported, Resolver};
use super::term::{Form, Mode, Step, Term, Text};
use crate::diagnostic::{Diagnostic, Span};
use crate::value::Value;

/// What a merge is charged for each item or key that it copies.
const BYTES_PER_ENTRY: usize = 128;

/// What one layer, or all so far, gave for a key.
struct Given<'a> {
    head: Head,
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

impl Given<'_> {
    fn shape(&self) -> Shape {
        match &self.head {
            head if head.is_map() => Shape::Map,
            Head::Container(_) | Head::Value(Value::List(_)) => Shape::List,
            Head::Value(Value::Null) => Shape::Null,
            Head::Value(_) => Shape::Scalar,
        }
    }

    fn is_container(&self) -> bool {
        matches!(self.shape(), Shape::List | Shape::Map)
    }

    fn len(&self) -> usize {
        match &self.head {
            Head::Value(Value::List(items)) => items.len(),
            Head::Value(Value::Map(map)) => map.len(),
            Head::Value(_) => 1,
            Head::Container(term) => match term.form() {
                Form::List(items) => items.len(),
                _ => term.as_map().map_or(1, |map| map.children.len()),
            },
        }
    }

    /// As a list or map, ready to merge with another. A scalar becomes a list of itself.
    fn into_term(self) -> Term {
        match self.head {
            Head::Value(Value::Map(map)) => Term::of_values(&map),
            Head::Value(list @ Value::List(_)) => Term::value(list, self.span),
            Head::Value(scalar) => Term::value(vec![scalar].into(), self.span),
            Head::Container(term) => match term.as_map() {
                Some(map) if map.has_marks || self.by_reference => {
                    merge::prepared(map, self.by_reference, self.span)
                }
                _ => term,
            },
        }
    }
}

impl Resolver<'_> {
    pub(super) fn fold(&mut self, steps: &[Step]) -> Result<Head, Reported> {
        let mut so_far = Given {
            head: Head::Value(Value::Null),
            by_reference: false,
            span: None,
        };
        let mut constant: Option<&Step> = None;
        let mut overwritten = None;
        for (index, step) in steps.iter().enumerate() {
            let head = match step.term.form() {
                Form::Text(Text { pieces, .. }) => self.text(pieces),
                _ => Ok(self.head(&step.term)?),
            };
            let may_be_missing = self.rules.ignore_overwritten_missing_references
                && !so_far.is_container()
                && index + 1 < steps.len();
            let head = match head {
                Err(missing @ Failure::Missing(_)) if may_be_missing => {
                    overwritten = Some(missing);
                    Head::Value(Value::Null)
                }
                other => self.insist(other)?,
            };
            let by_reference = matches!(step.term.form(), Form::Text(_) | Form::Outcome(_));
            let given = Given {
                head,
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
            Some(missing) if so_far.is_container() => self.insist(Err(missing)),
            _ => Ok(so_far.head),
        }
    }

    fn combine<'s>(&mut self, earlier: Given<'s>, later: Given<'s>) -> Result<Given<'s>, Reported> {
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
        let old = earlier.head.kind();
        let new = later.head.kind();
        Err(self.report(
            Diagnostic::error(format!("{new} cannot be merged over {old}"))
                .at(later.span)
                .also(earlier.span, format!("this is {old}"))
                .help("put `~` before the key to replace the earlier value"),
        ))
    }

    fn extend<'s>(&mut self, earlier: Given<'s>, later: Given<'s>) -> Result<Given<'s>, Reported> {
        let span = later.span;
        if earlier.by_reference || later.by_reference {
            self.allocate((earlier.len() + later.len()) * BYTES_PER_ENTRY, span)?;
        }
        let merged = merge::merge(&earlier.into_term(), &later.into_term());
        Ok(Given {
            head: self.head(&merged)?,
            by_reference: false,
            span,
        })
    }
}
