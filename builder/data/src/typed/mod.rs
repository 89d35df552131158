//! Reads YAML into serde types, with errors that point at the line.
//!
//! Shapes are lenient and names are strict: a single item counts as a list and null as an empty
//! map, but an unknown key is an error whatever the type's attributes say.

mod capture;
mod deserializer;
mod input;
mod scalars;

pub use capture::{Data, Raw, Shell, ShellPiece, Spanned};
pub use input::{Input, Shape};
pub use scalars::{Duration, Mode, boolean};

use crate::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::value::Value;
use crate::yaml::{self, Dialect, YamlNode};
use serde::de::DeserializeOwned;
use std::path::Path;

/// After so many errors in one value, the rest of it is not looked at.
const MAX_ERRORS: usize = 50;

/// Evaluates `${...}` references for one host.
pub trait Evaluate {
    fn value(&self, node: &YamlNode) -> Result<Value, Diagnostic>;

    /// The text of a scalar, cut at each reference.
    fn pieces(&self, node: &YamlNode) -> Result<Vec<ShellPiece>, Diagnostic>;

    /// An evaluator in which `${item}` is `item`.
    fn with_item(&self, item: Value) -> Box<dyn Evaluate + '_>;
}

/// What to do with a `${...}`.
#[derive(Clone, Copy)]
pub enum References<'a> {
    Evaluate(&'a dyn Evaluate),
    /// It is text like any other.
    Literal,
    /// Skip whatever has a reference, to check the rest before any host is known.
    Skip,
}

/// Whether there is a `${` anywhere in `node`.
pub fn has_reference(node: &YamlNode) -> bool {
    match &node.kind {
        yaml::Kind::Scalar(scalar) => scalar.text.contains("${"),
        yaml::Kind::List(items) => items.iter().any(has_reference),
        yaml::Kind::Map(entries) => entries
            .iter()
            .any(|it| has_reference(&it.key) || has_reference(&it.value)),
    }
}

/// Reads the file `root/path`, and reports all that is wrong with it.
pub fn read<T: DeserializeOwned>(root: &Path, path: impl AsRef<Path>) -> Result<T, Diagnostics> {
    from_node(&yaml::read(root, path, Dialect::Native)?)
}

/// Deserializes `node`, and reports all that is wrong with it. References stay text.
pub fn from_node<T: DeserializeOwned>(node: &YamlNode) -> Result<T, Diagnostics> {
    let mut problems = Diagnostics::new();
    match deserialize_valid_parts(
        &Input::Yaml(node.clone()),
        References::Literal,
        &[],
        &mut problems,
    ) {
        Some(value) => problems.into_result(value),
        None => Err(problems),
    }
}

/// Deserializes what is valid: a map entry with an error is reported and left out. The keys in
/// `ignored` are left out of the outermost map.
pub fn deserialize_valid_parts<T: DeserializeOwned>(
    input: &Input,
    references: References<'_>,
    ignored: &[&str],
    problems: &mut Diagnostics,
) -> Option<T> {
    let mut left_out: Vec<(Span, std::sync::Arc<str>)> = Vec::new();
    while left_out.len() < MAX_ERRORS {
        let rules = deserializer::Rules {
            references,
            left_out: &left_out,
        };
        let failure = match T::deserialize(deserializer::Deserializer {
            input: input.clone(),
            rules,
            ignored,
        }) {
            Ok(value) => return Some(value),
            Err(failure) => failure,
        };
        // A key may be missing only because it was just left out.
        if left_out.is_empty() || !failure.missing_key {
            problems.push(failure.diagnostic);
        }
        left_out.push(failure.entry?);
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnostic::SourceFile;

    #[derive(serde::Deserialize, Debug, Default, PartialEq)]
    #[serde(default)]
    struct Example {
        port: u16,
        names: Vec<String>,
        mode: Option<Mode>,
        every: Option<Duration>,
    }

    fn parse(text: &str) -> Result<Example, Diagnostics> {
        from_node(&yaml::parse(
            &SourceFile::new("a.yml", text),
            Dialect::Native,
        )?)
    }

    #[test]
    fn one_item_is_a_list_and_names_stay_as_typed() {
        assert_eq!(parse("names: 1.10").unwrap().names, ["1.10"]);
        assert_eq!(parse("names: [no, 007]").unwrap().names, ["no", "007"]);
        assert_eq!(parse("").unwrap(), Example::default());
    }

    #[test]
    fn a_mode_is_octal_however_it_is_typed() {
        for text in ["644", "0644", "'0644'", "0o644"] {
            assert_eq!(
                parse(&format!("mode: {text}")).unwrap().mode,
                Some(Mode(0o644))
            );
        }
        assert!(parse("mode: 0648").is_err());
    }

    #[test]
    fn durations_take_units_or_seconds() {
        for (text, seconds) in [
            ("90", 90),
            ("3s", 3),
            ("1h30m", 5400),
            ("30d", 2_592_000),
            ("200ms", 1),
        ] {
            assert_eq!(
                parse(&format!("every: {text}"))
                    .unwrap()
                    .every
                    .unwrap()
                    .seconds(),
                seconds
            );
        }
    }

    #[test]
    fn every_error_is_reported_with_its_line() {
        let report = parse("prot: 1\nport: 70000\nevery: soon\n")
            .unwrap_err()
            .to_string();
        for expected in [
            "a.yml:1:1",
            "did you mean `port`?",
            "a.yml:2:7",
            "a.yml:3:8",
        ] {
            assert!(report.contains(expected), "{report}");
        }
    }
}
