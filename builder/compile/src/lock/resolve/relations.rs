//! The names in a package's relations. Whether versions meet them is the package manager's to say.

use crate::lock::Locked;

/// The fields by which a package asks for others to be installed.
pub(super) const BRINGING: [&str; 4] = ["Pre-Depends", "Depends", "Requires", "Recommends"];

/// One alternative of a relation, such as `libc6 (>= 2.36)` or `glibc >= 2.34`.
#[derive(Debug, PartialEq)]
pub(super) struct Relation<'a> {
    pub name: &'a str,
    /// Empty if any version will do.
    pub operator: &'a str,
}

impl Relation<'_> {
    /// Whether a newer version can fail to meet it.
    pub(super) fn has_upper_bound(&self) -> bool {
        self.operator == "=" || self.operator.starts_with('<')
    }
}

/// Each relation in `fields`, as its alternatives.
pub(super) fn of<'a>(package: &'a Locked, fields: &[&str]) -> Vec<Vec<Relation<'a>>> {
    let all = fields.iter().flat_map(|it| package.field(it).split(", "));
    all.filter(|it| !it.is_empty()).map(parse).collect()
}

/// The names that a package answers to, with its own first.
pub(super) fn provided(package: &Locked) -> impl Iterator<Item = &str> {
    let others = of(package, &["Provides", "Files"]).into_iter().flatten();
    std::iter::once(&*package.name).chain(others.map(|it| it.name))
}

fn parse(text: &str) -> Vec<Relation<'_>> {
    // Any word of one of rpm's boolean relations may be a name that the solver had to install.
    if text.starts_with('(') {
        let words = text.split(' ').map(|word| Relation {
            name: without_grouping(word),
            operator: "?",
        });
        return words.collect();
    }
    text.split('|').map(alternative).collect()
}

fn alternative(text: &str) -> Relation<'_> {
    let (name, constraint) = text.trim().split_once(' ').unwrap_or((text.trim(), ""));
    let operator = constraint.trim_start_matches('(').split(' ').next();
    // Debian has `perl:any`, and rpm has `perl(File::Path)`.
    let is_qualified = |_: &(&str, &str)| !name.contains(['(', '/']);
    Relation {
        name: name
            .split_once(':')
            .filter(is_qualified)
            .map_or(name, |it| it.0),
        operator: operator.unwrap_or_default(),
    }
}

/// Takes off the brackets that group, and leaves those of a name such as `libc.so.6()(64bit)`.
fn without_grouping(word: &str) -> &str {
    let word = word.trim_start_matches('(');
    let surplus = word
        .matches(')')
        .count()
        .saturating_sub(word.matches('(').count());
    word.get(..word.len() - surplus).unwrap_or(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_found_in_both_syntaxes() {
        for (text, names) in [
            ("a (>= 1:2) | perl:any", &["a", "perl"][..]),
            ("perl(File::Path) >= 2", &["perl(File::Path)"]),
            ("(a if (b or c(x)))", &["a", "if", "b", "or", "c(x)"]),
        ] {
            assert_eq!(Vec::from_iter(parse(text).iter().map(|it| it.name)), names);
        }
        assert!(parse("a (<< 2)")[0].has_upper_bound());
        assert!(parse("a = 2")[0].has_upper_bound());
        assert!(!parse("a (>= 2)")[0].has_upper_bound());
    }
}
