//! YAML, parsed once into raw scalars with positions, which each [`Dialect`] then types.
//!
//! serde_yaml is not used: it is deprecated, gives no positions, cannot tell `"yes"` from `yes`,
//! and fails on a byte-order mark.

/// A regular expression that is compiled when first used.
macro_rules! pattern {
    ($name:ident, $pattern:literal) => {
        static $name: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($pattern).expect("the pattern is valid"));
    };
}

mod dialect;
mod parse;
mod psych;
mod pyyaml;
mod terraform;

use std::path::Path;
use std::sync::Arc;

use crate::diagnostic::{Diagnostic, SourceFile, Span};
use crate::value::{Map, Value};

pub use dialect::Dialect;
pub use parse::{parse, parse_with_warnings};

/// Reads and parses `root/path`.
pub fn read(root: &Path, path: impl AsRef<Path>, dialect: Dialect) -> Result<YamlNode, Diagnostic> {
    parse(&SourceFile::read(root, path)?, dialect)
}

/// Aliases are expanded, merge keys are applied and the keys of each map are distinct.
/// A clone shares its children.
#[derive(Clone, Debug)]
pub struct YamlNode {
    pub kind: Kind,
    pub span: Span,
}

/// What a node holds.
#[derive(Clone, Debug)]
pub enum Kind {
    Scalar(Scalar),
    List(Arc<[YamlNode]>),
    Map(Arc<[Entry]>),
}

/// A single value as it was written, before a dialect gives it a type.
#[derive(Clone, Debug)]
pub struct Scalar {
    pub text: Arc<str>,
    /// Neither quoted nor a block, so it may be something other than text.
    pub plain: bool,
    pub tag: Option<Tag>,
}

/// An explicit type, such as `!secret` or `!!str`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tag {
    Secret,
    Str,
    Int,
    Float,
    Bool,
    Null,
    Timestamp,
    Binary,
}

/// One `key: value` of a map.
#[derive(Clone, Debug)]
pub struct Entry {
    /// The key as the dialect spells it: as typed, in the native one.
    pub name: Arc<str>,
    /// Always a scalar.
    pub key: YamlNode,
    pub value: YamlNode,
}

impl Entry {
    /// `key: value` where that is one line, and otherwise the key.
    pub fn span(&self) -> Span {
        match self.value.kind {
            Kind::Map(_) => self.key.span.clone(),
            _ => self.key.span.extended_on_line(&self.value.span),
        }
    }
}

impl YamlNode {
    /// An empty file, an absent value, `~` or `null`.
    pub fn is_null(&self) -> bool {
        self.as_scalar().is_some_and(|scalar| match scalar.tag {
            None => scalar.plain && dialect::is_null(&scalar.text),
            Some(tag) => tag == Tag::Null,
        })
    }

    /// The scalar, if it is one.
    pub fn as_scalar(&self) -> Option<&Scalar> {
        match &self.kind {
            Kind::Scalar(scalar) => Some(scalar),
            _ => None,
        }
    }

    /// The value under `name`, if this is a map that has one.
    pub fn get(&self, name: &str) -> Option<&YamlNode> {
        let Kind::Map(entries) = &self.kind else {
            return None;
        };
        entries
            .iter()
            .find(|entry| &*entry.name == name)
            .map(|entry| &entry.value)
    }

    /// The deepest entry along `path`, and how many keys lead to it.
    pub fn locate(&self, path: &[String]) -> Option<(Span, usize)> {
        let (key, below) = path.split_first()?;
        let entry = self
            .entries()
            .ok()?
            .iter()
            .find(|entry| *entry.name == **key)?;
        Some(
            entry
                .value
                .locate(below)
                .map_or_else(|| (entry.span(), 1), |(span, depth)| (span, depth + 1)),
        )
    }

    /// The entries of a map. Null is an empty one.
    pub fn entries(&self) -> Result<&[Entry], Diagnostic> {
        match &self.kind {
            Kind::Map(entries) => Ok(entries),
            _ if self.is_null() => Ok(&[]),
            _ => Err(self.expected("a map of `key: value` lines")),
        }
    }

    /// The items of a list. Null is an empty one, and anything else is a list of itself.
    pub fn items(&self) -> &[YamlNode] {
        match &self.kind {
            Kind::List(items) => items,
            _ if self.is_null() => &[],
            _ => std::slice::from_ref(self),
        }
    }

    /// A scalar as it was typed, for names and paths.
    pub fn text(&self) -> Result<&Arc<str>, Diagnostic> {
        match self.as_scalar() {
            Some(scalar) if !self.is_null() && scalar.tag != Some(Tag::Secret) => Ok(&scalar.text),
            _ => Err(self.expected("text")),
        }
    }

    /// Types every scalar. References stay as they were written.
    pub fn to_value(&self, dialect: Dialect) -> Result<Value, Diagnostic> {
        match &self.kind {
            Kind::Scalar(scalar) => dialect.scalar(scalar, &self.span),
            Kind::List(items) => items.iter().map(|item| item.to_value(dialect)).collect(),
            Kind::Map(entries) => entries
                .iter()
                .map(|entry| Ok((entry.name.clone(), entry.value.to_value(dialect)?)))
                .collect::<Result<Map, _>>()
                .map(Value::Map),
        }
    }

    /// The error for a node of the wrong shape.
    pub fn expected(&self, what: &str) -> Diagnostic {
        let found = match &self.kind {
            Kind::List(_) => "a list",
            Kind::Map(_) => "a map",
            Kind::Scalar(_) if self.is_null() => "nothing",
            Kind::Scalar(Scalar {
                tag: Some(Tag::Secret),
                ..
            }) => "a secret",
            Kind::Scalar(_) => "a single value",
        };
        Diagnostic::error(format!("expected {what}, found {found}")).at(&self.span)
    }
}

#[cfg(test)]
mod tests;
