//! The lines of a `Roles.conf`, nested by their indentation.

use std::sync::Arc;

use imprint_data::diagnostic::{Diagnostic, SourceFile, Span};

pub(crate) const TOKEN_START: &str = "$tuttle:";
const TAB_WIDTH: usize = 8;
/// A `role` has a `dir`, which has a `file`.
const MAX_DEPTH: usize = 3;

pub(super) struct Line {
    pub(crate) directive: Word,
    pub arguments: Vec<Word>,
    pub span: Span,
    pub(crate) children: Vec<Line>,
}

/// As it was written, tokens and all.
#[derive(Clone)]
pub(super) struct Word {
    pub span: Span,
    /// How many names had been defined above it, counting through included files.
    pub(crate) defined_before: usize,
}

impl Word {
    pub(super) fn text(&self) -> &str {
        self.span.text()
    }
}

impl Line {
    /// The error for the wrong arguments.
    pub(crate) fn usage(&self, form: &str) -> Diagnostic {
        Diagnostic::error(format!("expected `{} {form}`", self.directive.text())).at(&self.span)
    }

    pub(crate) fn unknown(&self, place: &str, known: &[&str]) -> Diagnostic {
        let directive = self.directive.text();
        Diagnostic::error(format!("unknown directive `{directive}` {place}"))
            .at(&self.directive.span)
            .suggest(directive, known)
            .note(format!(
                "here a line starts with one of: {}",
                known.join(", ")
            ))
    }
}

/// The outermost lines. A line belongs to the nearest one above it that is indented less.
pub(crate) fn parse(source: &Arc<SourceFile>) -> Result<Vec<Line>, Diagnostic> {
    let mut outermost = Vec::new();
    let mut open: Vec<(usize, Line)> = Vec::new();
    let mut close_from = |indent: usize, open: &mut Vec<(usize, Line)>| {
        while let Some((_, done)) = open.pop_if(|(depth, _)| *depth >= indent) {
            open.last_mut()
                .map_or(&mut outermost, |(_, parent)| &mut parent.children)
                .push(done);
        }
    };
    let mut offset = 0;
    for text in source.text().split_inclusive(['\n', '\r']) {
        let content = text.split('#').next().unwrap_or_default();
        if let Some(line) = line(source, offset, content) {
            let indent = indentation(content);
            close_from(indent, &mut open);
            if open.len() >= MAX_DEPTH {
                return Err(Diagnostic::error("this line is indented too deeply").at(&line.span));
            }
            open.push((indent, line));
        }
        offset += text.len();
    }
    close_from(0, &mut open);
    Ok(outermost)
}

fn indentation(line: &str) -> usize {
    let blanks = line.chars().take_while(char::is_ascii_whitespace);
    blanks.fold(0, |column, blank| {
        if blank == '\t' {
            (column / TAB_WIDTH + 1) * TAB_WIDTH
        } else {
            column + 1
        }
    })
}

fn line(source: &Arc<SourceFile>, offset: usize, content: &str) -> Option<Line> {
    let mut words = Vec::new();
    let mut rest = content.trim_ascii_start();
    while !rest.is_empty() {
        let start = offset + content.len() - rest.len();
        let length = word_length(rest);
        words.push(Word {
            span: source.span(start..start + length),
            defined_before: 0,
        });
        rest = rest[length..].trim_ascii_start();
    }
    let span = words.first()?.span.extended_on_line(&words.last()?.span);
    Some(Line {
        directive: words.remove(0),
        arguments: words,
        span,
        children: Vec::new(),
    })
}

/// Spaces inside a token do not end a word.
fn word_length(text: &str) -> usize {
    let mut length = 0;
    loop {
        let rest = &text[length..];
        let token = rest
            .strip_prefix(TOKEN_START)
            .and_then(|inside| Some(TOKEN_START.len() + inside.find('$')? + 1));
        length += match rest.chars().next() {
            Some(character) if !character.is_ascii_whitespace() => {
                token.unwrap_or(character.len_utf8())
            }
            _ => return length,
        };
    }
}
