//! Finds `${references}` and `$[queries]` in a string.

use std::sync::Arc;

use super::Rules;
use super::query::Query;
use crate::diagnostic::{Diagnostic, Span};
use crate::value::key_path;

const MAX_NESTING: usize = 16;
/// A reference in a longer scalar is reported at the scalar's start, which keeps parsing linear.
const MAX_SEARCHED_BYTES: usize = 16 << 10;

pub(super) enum Piece {
    Literal(String),
    Reference(Reference),
    Query(Arc<Query>),
}

pub(super) struct Reference {
    pub name: Name,
    /// What follows `::`, in reclass inventories.
    pub default: Option<Vec<Piece>>,
    pub span: Span,
}

pub(super) enum Name {
    Fixed(Vec<String>),
    /// The name holds references itself.
    Computed(Vec<Piece>),
}

pub(super) fn has_references(text: &str, rules: &Rules) -> bool {
    text.contains("${") || (rules.reclass && text.contains("$["))
}

pub(super) fn parse(text: &str, span: &Span, rules: &Rules) -> Result<Vec<Piece>, Diagnostic> {
    Parser {
        rest: text,
        span,
        rules,
    }
    .pieces(0)
}

/// reclass splits at every colon but `\:`, and keeps that backslash.
pub(super) fn split_name(name: &str, rules: &Rules) -> Vec<String> {
    if !rules.reclass {
        return key_path(name);
    }
    let mut keys: Vec<String> = Vec::new();
    for part in name.split(':') {
        match keys.last_mut() {
            Some(key) if key.ends_with('\\') => key.extend([":", part]),
            _ => keys.push(part.to_owned()),
        }
    }
    keys
}

struct Parser<'a> {
    rest: &'a str,
    span: &'a Span,
    rules: &'a Rules,
}

impl<'a> Parser<'a> {
    /// Reads to the end of the text or, inside a reference, up to its `}`.
    fn pieces(&mut self, depth: usize) -> Result<Vec<Piece>, Diagnostic> {
        let marks: &[&str] = match (depth, self.rules.reclass) {
            (0, true) => &["${", "$["],
            (0, false) => &["${"],
            _ => &["${", "}"],
        };
        let mark_at = |text: &str| marks.iter().copied().find(|mark| text.starts_with(mark));
        let mut pieces = Vec::new();
        let mut after_mark = true;
        while let Some(character) = self.rest.chars().next() {
            // Right after a mark, reclass also halves the backslashes before any closing bracket.
            let closes =
                |text: &str| self.rules.reclass && after_mark && text.starts_with(['}', ']']);
            let doubled = self
                .rest
                .strip_prefix(r"\\")
                .filter(|rest| mark_at(rest).is_some() || closes(rest));
            let escaped = self.rest.strip_prefix('\\').and_then(mark_at);
            after_mark = true;
            match (doubled, escaped, mark_at(self.rest)) {
                (Some(_), ..) => self.literal(&mut pieces, "\\", 2),
                (_, Some(mark), _) => self.literal(&mut pieces, mark, 1 + mark.len()),
                (.., Some("${")) => pieces.push(Piece::Reference(self.reference(depth + 1)?)),
                (.., Some("$[")) => pieces.push(Piece::Query(Arc::new(self.query()?))),
                (.., Some(_)) => break,
                _ => {
                    self.literal(
                        &mut pieces,
                        character.encode_utf8(&mut [0; 4]),
                        character.len_utf8(),
                    );
                    after_mark = false;
                }
            }
        }
        Ok(pieces)
    }

    fn literal(&mut self, pieces: &mut Vec<Piece>, text: &str, consumed: usize) {
        self.rest = &self.rest[consumed..];
        match pieces.last_mut() {
            Some(Piece::Literal(last)) => last.push_str(text),
            _ => pieces.push(Piece::Literal(text.to_owned())),
        }
    }

    fn reference(&mut self, depth: usize) -> Result<Reference, Diagnostic> {
        let start = self.rest;
        if depth > MAX_NESTING {
            let message = format!(
                "references nest inside one another deeper than the limit of {MAX_NESTING}"
            );
            return Err(Diagnostic::error(message).at(self.span));
        }
        self.rest = &self.rest["${".len()..];
        let mut pieces = self.pieces(depth)?;
        let closed = self.rest.strip_prefix('}');
        self.rest = closed.unwrap_or(self.rest);
        let span = self.span_since(start);
        if closed.is_none() || pieces.is_empty() {
            let message = if closed.is_none() {
                "this `${` has no closing `}`"
            } else {
                "this reference is empty"
            };
            return Err(Diagnostic::error(message)
                .at(&span)
                .help(r"write `\${` for a literal `${`"));
        }
        let default = if self.rules.reclass {
            split_off_default(&mut pieces)
        } else {
            None
        };
        let name = match &pieces[..] {
            [Piece::Literal(name)] => Name::Fixed(split_name(name, self.rules)),
            _ => Name::Computed(pieces),
        };
        Ok(Reference {
            name,
            default,
            span,
        })
    }

    fn query(&mut self) -> Result<Query, Diagnostic> {
        let start = self.rest;
        let Some((text, rest)) = start["$[".len()..].split_once(']') else {
            let error =
                Diagnostic::error("this `$[` has no closing `]`").at(&self.span.narrowed_to(start));
            return Err(error.help(r"write `\$[` for a literal `$[`"));
        };
        self.rest = rest;
        Query::parse(text, self.span_since(start))
    }

    fn span_since(&self, start: &'a str) -> Span {
        if self.span.range().len() > MAX_SEARCHED_BYTES {
            return self.span.clone();
        }
        self.span
            .narrowed_to(&start[..start.len() - self.rest.len()])
    }
}

fn split_off_default(pieces: &mut Vec<Piece>) -> Option<Vec<Piece>> {
    let (index, name, start) =
        pieces
            .iter()
            .enumerate()
            .find_map(|(index, piece)| match piece {
                Piece::Literal(text) => text
                    .split_once("::")
                    .map(|(name, start)| (index, name.to_owned(), start.to_owned())),
                _ => None,
            })?;
    let mut default = pieces.split_off(index + 1);
    pieces[index] = Piece::Literal(name);
    if !start.is_empty() {
        default.insert(0, Piece::Literal(start));
    }
    Some(default)
}
