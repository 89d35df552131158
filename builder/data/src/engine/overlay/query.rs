//! reclass's inventory queries: `$[ +Options exports:PATH if exports:PATH == VALUE and ... ]`.

use super::Rules;
use super::syntax::split_name;
use crate::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::value::Value;

/// Knows what every node exports.
pub trait Inventory {
    /// `operands` holds the right-hand side of each of the query's comparisons.
    fn answer(&self, query: &Query, operands: &[Value]) -> Result<Value, Diagnostics>;
}

/// One parsed `$[...]`.
pub struct Query {
    pub text: String,
    pub(crate) all_environments: bool,
    pub ignore_errors: bool,
    /// The export to give for each node. Without one, the answer is a list of names.
    pub select: Option<Vec<String>>,
    /// Applied from left to right, starting from true.
    pub comparisons: Vec<Comparison>,
    pub span: Span,
}

/// One test of an export, such as `exports:role == db`.
pub struct Comparison {
    pub connective: Connective,
    pub export: Vec<String>,
    pub equal: bool,
    pub operand: Operand,
}

/// How a comparison joins the result of those before it.
#[derive(Clone, Copy)]
pub enum Connective {
    And,
    Or,
}

/// What an export is compared with.
pub enum Operand {
    Literal(Value),
    /// `self:PATH`, a parameter of the node that asks.
    Parameter(Vec<String>),
}

impl Query {
    /// Whether the answer depends on the node that asks.
    pub fn reads_parameters(&self) -> bool {
        self.comparisons
            .iter()
            .any(|comparison| matches!(comparison.operand, Operand::Parameter(_)))
    }

    /// A shell's `$[1+2]` parses as a query, and is refused only if it is asked.
    pub(super) fn check(&self) -> Result<(), Diagnostic> {
        if self.select.as_ref().is_some_and(Vec::is_empty) {
            Err(unreadable(&self.span))
        } else {
            Ok(())
        }
    }

    pub(super) fn parse(text: &str, span: Span) -> Result<Self, Diagnostic> {
        let words: Vec<&str> = text.split_whitespace().collect();
        let is_option = |word: &&&str| {
            ["+AllEnvs", "+IgnoreErrors"]
                .iter()
                .any(|name| word.eq_ignore_ascii_case(name))
        };
        let (options, words) = words.split_at(words.iter().take_while(is_option).count());
        let has = |name: &str| {
            options
                .iter()
                .any(|option| option.eq_ignore_ascii_case(name))
        };
        let (select, condition) = match words.split_first() {
            Some((first, rest)) if !first.eq_ignore_ascii_case("if") => {
                (Some(rooted(first).1), rest)
            }
            _ => (None, words),
        };
        let comparisons = condition
            .chunks(4)
            .enumerate()
            .map(|(n, words)| comparison(n == 0, words));
        let comparisons = comparisons
            .collect::<Option<Vec<_>>>()
            .filter(|_| !words.is_empty());
        let comparisons = comparisons.ok_or_else(|| unreadable(&span))?;
        let all_environments = has("+AllEnvs");
        let ignore_errors = has("+IgnoreErrors");
        Ok(Self {
            text: text.to_owned(),
            all_environments,
            ignore_errors,
            select,
            comparisons,
            span,
        })
    }
}

fn unreadable(span: &Span) -> Diagnostic {
    Diagnostic::error("this query cannot be read")
        .at(span)
        .note(
            "a query is like `$[ exports:ip if exports:role == db and exports:zone != self:zone ]`",
        )
        .help(r"write `\$[` for a literal `$[`")
}

/// The first key in lower case, and the path below it.
fn rooted(word: &str) -> (String, Vec<String>) {
    let mut keys = split_name(word, &Rules::RECLASS).into_iter();
    (
        keys.next().unwrap_or_default().to_lowercase(),
        keys.collect(),
    )
}

fn comparison(first: bool, words: &[&str]) -> Option<Comparison> {
    let [keyword, left, operator, right] = words else {
        return None;
    };
    let connective = match (keyword.to_lowercase().as_str(), first) {
        ("if", true) | ("and", false) => Connective::And,
        ("or", false) => Connective::Or,
        _ => return None,
    };
    let equal = match *operator {
        "==" => true,
        "!=" => false,
        _ => return None,
    };
    let (export, other) = match (rooted(left), rooted(right)) {
        ((left, export), (other, _)) if left == "exports" && other != "exports" => (export, right),
        ((other, _), (right, export)) if right == "exports" && other != "exports" => (export, left),
        _ => return None,
    };
    Some(Comparison {
        connective,
        export,
        equal,
        operand: operand(other),
    })
}

fn operand(word: &str) -> Operand {
    let (root, path) = rooted(word);
    let numeric = word
        .strip_prefix('-')
        .unwrap_or(word)
        .chars()
        .all(|c| c.is_ascii_digit() || c == '.');
    let number = || {
        word.parse::<i128>()
            .map(Value::from)
            .or_else(|_| word.parse().map(Value::Float))
            .ok()
    };
    Operand::Literal(match root.as_str() {
        "self" => return Operand::Parameter(path),
        "true" => true.into(),
        "false" => false.into(),
        _ => numeric
            .then(number)
            .flatten()
            .unwrap_or_else(|| word.into()),
    })
}
