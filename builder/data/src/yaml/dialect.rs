//! What a scalar means depends on the tool that the file was written for.

use std::sync::Arc;

use base64::Engine;

use super::{Scalar, Tag, psych, pyyaml, terraform};
use crate::diagnostic::{Diagnostic, Span};
use crate::python;
use crate::value::{Secret, Value};

/// A tool's rules for the types of scalars.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// No scalar changes silently: what would not print back as typed stays text.
    Native,
    /// YAML 1.1 as reclass reads it.
    PyYaml,
    /// YAML 1.1 as Puppet reads it.
    Psych,
    /// As Terraform's `yamldecode` reads it.
    Terraform,
    /// JSON, which is parsed as YAML for the sake of positions.
    Json,
}

/// How every value from `imprint secret encrypt` starts.
const QUOTED_SECRET: &str = "!secret YWdlLWVuY3J5cHRpb24u";

impl Dialect {
    /// The value of a scalar in this dialect.
    pub fn scalar(self, scalar: &Scalar, span: &Span) -> Result<Value, Diagnostic> {
        let text = &scalar.text;
        let typed = match scalar.tag {
            Some(Tag::Secret) => Ok(Some(Secret::encrypted(text.clone(), span.clone()).into())),
            None if text.starts_with(QUOTED_SECRET) => Err(Diagnostic::error(
                "this secret is written as text, so hosts would get its ciphertext",
            )
            .help("remove the quotes around `!secret ...`")),
            Some(Tag::Str) => Ok(None),
            Some(Tag::Null) => Ok(Some(Value::Null)),
            Some(Tag::Binary) => self.binary(text),
            Some(tag) => self.tagged(tag, text),
            None if scalar.plain => self.plain(text),
            None => Ok(None),
        };
        match typed {
            Ok(value) => Ok(value.unwrap_or_else(|| Value::String(text.clone()))),
            Err(problem) => Err(problem.at(span)),
        }
    }

    /// Keys are always text here, spelled as the dialect's tool would print them.
    pub(super) fn key(self, scalar: &Scalar, span: &Span) -> Result<Arc<str>, Diagnostic> {
        if scalar.tag == Some(Tag::Secret) {
            return Err(Diagnostic::error("a key cannot be a secret").at(span));
        }
        if self == Self::Native {
            return Ok(scalar.text.clone());
        }
        Ok(match (self.scalar(scalar, span)?, self) {
            (Value::String(text), _) => text,
            (other, Self::PyYaml) => python::to_text(&other).into(),
            (Value::Null, Self::Psych) => Arc::default(),
            (other, _) => other.to_string().into(),
        })
    }

    /// Whether `<<` overrides the keys written above it, against the YAML specification.
    pub(super) fn merges_in_place(self) -> bool {
        matches!(self, Self::Psych | Self::Terraform)
    }

    /// `None` means that it is text.
    fn plain(self, text: &str) -> Result<Option<Value>, Diagnostic> {
        match self {
            _ if is_null(text) => Ok(Some(Value::Null)),
            Self::Native => native(text),
            Self::PyYaml => Ok(pyyaml::plain(text)),
            Self::Psych => psych::plain(text),
            Self::Terraform => Ok(terraform::plain(text)),
            Self::Json => json(text).map(Some),
        }
    }

    fn tagged(self, tag: Tag, text: &str) -> Result<Option<Value>, Diagnostic> {
        let dialect = if self == Self::Native {
            Self::PyYaml
        } else {
            self
        };
        match (tag, dialect.plain(text)?) {
            (Tag::Float, Some(Value::Int(number))) => Ok(Some(Value::Float(number as f64))),
            (Tag::Float, None) if text.parse::<f64>().is_ok() => {
                Ok(text.parse().ok().map(Value::Float))
            }
            (Tag::Int, value @ Some(Value::Int(_) | Value::BigInt(_)))
            | (Tag::Float, value @ Some(Value::Float(_)))
            | (Tag::Bool, value @ Some(Value::Bool(_)))
            | (Tag::Timestamp, value) => Ok(value),
            _ => Err(Diagnostic::error("the value does not fit its tag")),
        }
    }

    fn binary(self, text: &str) -> Result<Option<Value>, Diagnostic> {
        let packed: String = text.split_whitespace().collect();
        if self == Self::Terraform {
            return Ok(Some(packed.into()));
        }
        let bytes = base64::engine::general_purpose::STANDARD
            .decode(packed)
            .ok();
        match bytes.and_then(|bytes| String::from_utf8(bytes).ok()) {
            Some(text) => Ok(Some(text.into())),
            None => Err(
                Diagnostic::error("`!!binary` must hold UTF-8 text in base64")
                    .help("put other bytes in a file under `root/`"),
            ),
        }
    }
}

pub(super) fn is_null(text: &str) -> bool {
    matches!(text, "" | "~" | "null" | "Null" | "NULL")
}

/// The booleans of YAML 1.1, without `y` and `n`.
pub(super) fn boolean(text: &str) -> Option<bool> {
    match text {
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Some(true),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => Some(false),
        _ => None,
    }
}

/// Whether `text` could be a number in any dialect. Most scalars need no closer look.
pub(super) fn starts_like_number(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit() || matches!(c, '-' | '+' | '.'))
}

/// An integer that prints back as it was typed, which every dialect reads alike.
pub(super) fn canonical_integer(text: &str) -> Option<Value> {
    let digits = text.strip_prefix('-').unwrap_or(text);
    let canonical = text == "0" || digits.starts_with(|c| matches!(c, '1'..='9'));
    text.parse().ok().filter(|_| canonical).map(Value::Int)
}

/// A YAML 1.1 integer without separators: `0b` is binary, `0x` hexadecimal and `0` octal.
pub(super) fn prefixed_integer(text: &str) -> Option<Value> {
    let unsigned = text.trim_start_matches(['-', '+']);
    let (digits, radix) = match unsigned.split_at_checked(2) {
        Some(("0b", digits)) => (digits, 2),
        Some(("0x", digits)) => (digits, 16),
        _ if unsigned.starts_with('0') => (unsigned, 8),
        _ => (unsigned, 10),
    };
    let magnitude = i128::from_str_radix(digits, radix).ok()?;
    Some(Value::from(if text.starts_with('-') {
        -magnitude
    } else {
        magnitude
    }))
}

/// `.inf`, `-.inf` and `.nan`.
pub(super) fn special_float(text: &str) -> Option<Value> {
    Some(Value::Float(match text {
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => f64::INFINITY,
        "-.inf" | "-.Inf" | "-.INF" => f64::NEG_INFINITY,
        ".nan" | ".NaN" | ".NAN" => f64::NAN,
        _ => return None,
    }))
}

fn native(text: &str) -> Result<Option<Value>, Diagnostic> {
    if starts_like_number(text) {
        let prints_back = |number: &f64| {
            text.contains('.') && !text.contains('e') && format!("{number:?}") == text
        };
        return Ok(canonical_integer(text)
            .or_else(|| text.parse().ok().filter(prints_back).map(Value::Float)));
    }
    match boolean(text) {
        Some(value) if text.len() < "true".len() => Err(Diagnostic::error(format!(
            "a bare `{text}` is ambiguous"
        ))
        .help(format!(
            "write `{value}` for a boolean, or quote it as \"{text}\" for text"
        ))),
        value => Ok(value.map(Value::Bool)),
    }
}

fn json(text: &str) -> Result<Value, Diagnostic> {
    let number = || {
        text.parse::<i128>()
            .map(Value::from)
            .or_else(|_| serde_json::from_str(text).map(Value::Float))
    };
    text.parse()
        .map(Value::Bool)
        .or_else(|_| number())
        .map_err(|_| Diagnostic::error("invalid JSON: text needs double quotes"))
}
