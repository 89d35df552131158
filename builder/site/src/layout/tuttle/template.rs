//! Fills in the tokens of a template, whatever its encoding.

use imprint_data::text::strip_bom;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use regex::bytes::Regex;

use super::tokens::{self, Expander, MAX_EXPANDED_BYTES};
use crate::layer::SiteFile;
use imprint_data::diagnostic::{Diagnostic, MAX_SOURCE_BYTES, SourceFile, Span};

/// The second group is missing if the token is not closed on its line.
static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\$tuttle:([^$\n]*)(\$)?").expect("the pattern is valid"));

/// A file without tokens is left on disk. One too large to be a template is not searched for them.
pub(crate) fn fill(file: &Arc<SiteFile>, expander: &Expander) -> Result<Arc<SiteFile>, Diagnostic> {
    if file.size() > MAX_SOURCE_BYTES {
        return Ok(file.clone());
    }
    let text = file.read(0, MAX_SOURCE_BYTES)?;
    if !TOKEN.is_match(&text) {
        return Ok(file.clone());
    }
    let filled = fill_text(&file.name, &text, expander)?;
    Ok(file.with_content(&filled))
}

pub(crate) fn fill_text(
    name: &str,
    text: &[u8],
    expander: &Expander,
) -> Result<Vec<u8>, Diagnostic> {
    let mut filler = Filler {
        name,
        text,
        expander,
        filled: Vec::with_capacity(text.len()),
        conditions: Vec::new(),
    };
    let mut offset = 0;
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        filler.line(line, offset)?;
        offset += line.len();
    }
    match filler.conditions.pop() {
        Some((_, place)) => {
            Err(Diagnostic::error("this has no `$tuttle:endif$`").at(&filler.span(place)))
        }
        None => Ok(filler.filled),
    }
}

struct Filler<'a> {
    name: &'a str,
    text: &'a [u8],
    expander: &'a Expander<'a>,
    filled: Vec<u8>,
    /// For each open `if_hosts_for`, whether it and all around it hold, and where it is.
    conditions: Vec<(bool, Range<usize>)>,
}

impl Filler<'_> {
    fn line(&mut self, line: &[u8], offset: usize) -> Result<(), Diagnostic> {
        let is_kept = self.conditions.last().is_none_or(|(holds, _)| *holds);
        let mut copied = 0;
        for found in TOKEN.captures_iter(line) {
            let token = found.get_match();
            let inside = String::from_utf8_lossy(&found[1]);
            let place = offset + token.start()..offset + token.end();
            let name = tokens::without_spaces(&inside);
            let outcome = if found.get(2).is_none() {
                Err(tokens::unclosed())
            } else if name == "endif" || name.starts_with("if_hosts_for:") {
                let content = strip_bom(line).trim_ascii();
                let outcome =
                    self.condition(&name, content == token.as_bytes(), is_kept, place.clone());
                return outcome.map_err(|problem| problem.at(&self.span(place)));
            } else if is_kept {
                self.filled.extend(&line[copied..token.start()]);
                copied = token.end();
                self.insert(&name, line)
            } else {
                Ok(())
            };
            outcome.map_err(|problem| tokens::placed(problem, &self.span(place)))?;
        }
        self.filled
            .extend(if is_kept { &line[copied..] } else { &[] });
        Ok(())
    }

    /// The further lines of a value are indented and ended as `line` is.
    fn insert(&mut self, name: &str, line: &[u8]) -> Result<(), Diagnostic> {
        for (number, part) in self.expander.token(name, None)?.split('\n').enumerate() {
            if number > 0 {
                self.filled.extend(if line.ends_with(b"\r\n") {
                    &b"\r\n"[..]
                } else {
                    b"\n"
                });
                self.filled
                    .extend(line.iter().take_while(|byte| matches!(byte, b' ' | b'\t')));
            }
            self.filled.extend(part.as_bytes());
            if self.filled.len() > MAX_EXPANDED_BYTES {
                return Err(tokens::too_large());
            }
        }
        Ok(())
    }

    fn condition(
        &mut self,
        name: &str,
        is_alone: bool,
        is_kept: bool,
        place: Range<usize>,
    ) -> Result<(), Diagnostic> {
        match name.strip_prefix("if_hosts_for:") {
            _ if !is_alone => {
                return Err(Diagnostic::error("this token must stand alone on its line"));
            }
            Some(role) => self
                .conditions
                .push((!self.expander.hosts(role)?.is_empty() && is_kept, place)),
            None if self.conditions.pop().is_none() => {
                return Err(Diagnostic::error("this has no `if_hosts_for`"));
            }
            None => {}
        }
        Ok(())
    }

    fn span(&self, place: Range<usize>) -> Span {
        let start = String::from_utf8_lossy(&self.text[..place.start]).len();
        SourceFile::new(self.name, String::from_utf8_lossy(self.text))
            .span(start..start + place.len())
    }
}
