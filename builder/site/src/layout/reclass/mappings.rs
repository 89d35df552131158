//! `class_mappings`: classes for the nodes whose names match a glob or a `/regular expression/`.

use fancy_regex::{Expander, Regex};
use globset::{GlobBuilder, GlobMatcher};

use super::config::regex;
use imprint_data::diagnostic::{Diagnostic, Span};
use imprint_data::yaml::YamlNode;

pub(crate) struct Mapping {
    pattern: Pattern,
    classes: Vec<String>,
    pub span: Span,
}

enum Pattern {
    Glob(GlobMatcher),
    Regex(Regex),
}

impl Mapping {
    pub(crate) fn parse(node: &YamlNode) -> Result<Self, Diagnostic> {
        let line = node.text()?;
        let is_regex = line.starts_with('/');
        let refuse = |cause: String| {
            Diagnostic::error(format!("invalid class mapping: {cause}")).at(&node.span)
        };
        let mut words = words(line)
            .ok_or_else(|| refuse("a quote or slash is not closed".into()))?
            .into_iter();
        let pattern = words.next().unwrap_or_default();
        let pattern = if is_regex {
            Pattern::Regex(regex(&pattern, node)?)
        } else {
            // Python's globs have no `{a,b}`.
            let pattern = pattern.replace('{', "[{]").replace('}', "[}]");
            let glob = GlobBuilder::new(&pattern).backslash_escape(false).build();
            Pattern::Glob(
                glob.map_err(|why| refuse(why.to_string()))?
                    .compile_matcher(),
            )
        };
        Ok(Self {
            pattern,
            classes: words.collect(),
            span: node.span.clone(),
        })
    }

    /// The classes that it gives to the node `name`, with `\1` and the like filled in.
    pub(crate) fn classes_for(&self, name: &str) -> Result<Vec<String>, Diagnostic> {
        Ok(match &self.pattern {
            Pattern::Glob(glob) if glob.is_match(name) => self.classes.clone(),
            Pattern::Glob(_) => Vec::new(),
            Pattern::Regex(regex) => {
                let gave_up = |why| {
                    Diagnostic::error(format!("cannot match this mapping: {why}")).at(&self.span)
                };
                let Some(groups) = regex.captures(name).map_err(gave_up)? else {
                    return Ok(Vec::new());
                };
                self.classes
                    .iter()
                    .map(|class| Expander::python().expansion(class, &groups))
                    .collect()
            }
        })
    }
}

/// Splits as a POSIX shell does. In a mapping that starts with a slash, slashes quote too.
fn words(line: &str) -> Option<Vec<String>> {
    let slashes_quote = line.starts_with('/');
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut quote = None;
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match (quote, character) {
            (None, _) if character.is_ascii_whitespace() => words.extend(word.take()),
            (None, '\\') => word.get_or_insert_default().push(characters.next()?),
            (None, '\'' | '"') => quote = Some(character),
            (None, '/') if slashes_quote => quote = Some(character),
            (Some(open), _) if character == open => {
                word.get_or_insert_default();
                quote = None;
            }
            (Some(open @ ('"' | '/')), '\\') => {
                let escaped = characters.next()?;
                let kept = (escaped != open && escaped != '\\').then_some('\\');
                word.get_or_insert_default()
                    .extend(kept.into_iter().chain([escaped]));
            }
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
}

#[cfg(test)]
mod tests {
    #[test]
    fn slashes_quote_a_regular_expression() {
        let words = super::words(r"/^(a b)\/\d/  x.\\1 'y'").unwrap();
        assert_eq!(words, [r"^(a b)/\d", r"x.\1", "y"]);
        assert_eq!(super::words("/open"), None);
    }
}
