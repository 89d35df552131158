//! Finding the paths in Rust source that pass through the root of their crate.
//!
//! It reads tokens and not a syntax tree, so it also sees into the arguments of macros.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use std::collections::BTreeSet;

/// What `source` names in its crate's root, given how many modules below the root it is.
/// A glob of the root is `*`, and the root itself is `self`.
pub fn names_in_root(source: &str, depth: usize) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    scan(source.parse().expect("Rust tokens"), depth, &mut names);
    names
}

fn scan(stream: TokenStream, depth: usize, names: &mut BTreeSet<String>) {
    let tokens: Vec<TokenTree> = stream.into_iter().collect();
    for (index, token) in tokens.iter().enumerate() {
        let follows = |distance: usize, word: &str| {
            let earlier = index.checked_sub(distance).map(|index| &tokens[index]);
            matches!(earlier, Some(TokenTree::Ident(ident)) if ident == word)
        };
        match token {
            TokenTree::Ident(word) if word == "crate" || word == "super" => {
                follow(&tokens[index..], depth, names);
            }
            TokenTree::Group(group) => {
                let is_visibility = matches!(&*group.to_string(), "(crate)" | "(super)");
                let is_module = group.delimiter() == Delimiter::Brace && follows(2, "mod");
                if !(is_visibility && follows(1, "pub")) {
                    scan(group.stream(), depth + usize::from(is_module), names);
                }
            }
            // Attributes such as serde's name paths in strings.
            TokenTree::Literal(literal) => {
                let text = literal.to_string();
                let text = text.trim_matches('"');
                if text.starts_with("crate::") || text.starts_with("super::") {
                    scan(text.parse().unwrap_or_default(), depth, names);
                }
            }
            _ => {}
        }
    }
}

/// Follows the path at the start of `tokens` until it names something, from `depth` below the root.
fn follow(tokens: &[TokenTree], depth: usize, names: &mut BTreeSet<String>) {
    let Some((first, rest)) = tokens.split_first() else {
        return;
    };
    if let TokenTree::Group(list) = first {
        let list: Vec<TokenTree> = list.stream().into_iter().collect();
        for path in list.split(|token| is_punctuation(token, ',')) {
            follow(path, depth, names);
        }
        return;
    }
    let depth = match first.to_string().as_str() {
        "crate" => 0,
        "super" => depth.saturating_sub(1),
        "self" => depth,
        name => return names.extend((depth == 0).then(|| name.to_owned())),
    };
    match rest {
        [colon, _, rest @ ..] if is_punctuation(colon, ':') => follow(rest, depth, names),
        _ => names.extend((depth == 0).then(|| "self".to_owned())),
    }
}

fn is_punctuation(token: &TokenTree, character: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == character)
}
