//! Globs in the order in which Ruby expands them.

use std::path::Path;

use globset::GlobBuilder;

use crate::layout::listing;
use imprint_data::diagnostic::Diagnostic;

const MAX_ALTERNATIVES: usize = 1024;
const SPECIAL: [char; 4] = ['*', '?', '[', '\\'];

/// The files that `pattern` matches: each of its `{alternatives}` in turn, and sorted within one.
pub(crate) fn expand(root: &Path, pattern: &str) -> Result<Vec<String>, Diagnostic> {
    let mut found = Vec::new();
    let mut unexpanded = vec![pattern.to_owned()];
    for _ in 0..MAX_ALTERNATIVES {
        let Some(pattern) = unexpanded.pop() else {
            return Ok(found);
        };
        match alternatives(&pattern) {
            Some(each) => unexpanded.extend(each.into_iter().rev()),
            None => found.extend(matching(root, &pattern)?),
        }
    }
    Err(Diagnostic::error(format!(
        "the glob passes the limit of {MAX_ALTERNATIVES} alternatives"
    )))
}

/// `pattern` with its first pair of braces replaced by each thing in it.
fn alternatives(pattern: &str) -> Option<Vec<String>> {
    let (before, rest) = pattern.split_once('{')?;
    let mut depth = 0;
    let mut start = 0;
    let mut choices = Vec::new();
    for (at, character) in rest.char_indices() {
        match (character, depth) {
            ('{', _) => depth += 1,
            (',' | '}', 0) => {
                choices.push(&rest[start..at]);
                start = at + 1;
                if character == '}' {
                    return Some(
                        choices
                            .iter()
                            .map(|choice| [before, choice, &rest[start..]].concat())
                            .collect(),
                    );
                }
            }
            ('}', _) => depth -= 1,
            _ => {}
        }
    }
    None
}

fn matching(root: &Path, pattern: &str) -> Result<Vec<String>, Diagnostic> {
    let Some(first_special) = pattern.find(SPECIAL) else {
        return Ok(Vec::from_iter(
            listing::is_file(root, pattern)?.then(|| pattern.to_owned()),
        ));
    };
    let (folder, rest) = pattern.split_at(
        pattern[..first_special]
            .rfind('/')
            .map_or(0, |slash| slash + 1),
    );
    let depth = if rest.contains("**/") {
        listing::MAX_DEPTH
    } else {
        rest.split('/').count()
    };
    let files = listing::files(root, folder, depth)?;
    if files.is_empty() {
        return Ok(files);
    }
    let glob = GlobBuilder::new(rest).literal_separator(true).build();
    let glob = glob
        .map_err(|why| Diagnostic::error(format!("invalid glob: {why}")))?
        .compile_matcher();
    Ok(files
        .iter()
        .filter(|file| glob.is_match(file))
        .map(|file| listing::join(folder, file))
        .collect())
}
