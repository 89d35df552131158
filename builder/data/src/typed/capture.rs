//! Field types that keep more than serde's data model can carry: places, secrets, and the border
//! between a command and its values.
//!
//! serde has no channel for that, so each type asks for a newtype by a reserved name, and the
//! deserializer leaves the answer in a thread-local just before it calls back.

use super::{Input, References};
use crate::diagnostic::{Diagnostic, Span};
use crate::value::Value;
use crate::yaml::YamlNode;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::{Deserialize, Deserializer, Error, Visitor};
use std::borrow::Cow;
use std::cell::Cell;
use std::marker::PhantomData;

/// A value and where it was written.
#[derive(Clone, Debug)]
pub struct Spanned<T> {
    pub value: T,
    pub span: Span,
}

/// YAML that is read later.
#[derive(Clone, Debug)]
pub struct Raw(pub YamlNode);

/// Any value, with its references followed. It may hold secrets.
#[derive(Clone, Debug)]
pub struct Data {
    pub value: Value,
    /// The same with its text and its values apart, if it is text with references in it.
    pub pieces: Vec<ShellPiece>,
    pub span: Span,
}

/// A shell command, with its text and its values apart.
#[derive(Clone, Debug)]
pub struct Shell {
    pub pieces: Vec<ShellPiece>,
    pub span: Span,
}

/// A part of a command: shell text, or a value that must never be parsed as shell.
#[derive(Clone, Debug)]
pub enum ShellPiece {
    Text(String),
    Value(Value),
}

const SPANNED: &str = "$Spanned";
const RAW: &str = "$Raw";
const DATA: &str = "$Data";
const SHELL: &str = "$Shell";

enum Captured {
    Span(Span),
    Raw(Raw),
    Data(Data),
    Shell(Shell),
}

thread_local! {
    static CAPTURED: Cell<Option<Captured>> = const { Cell::new(None) };
}

pub(super) fn capture(
    name: &str,
    input: &Input,
    references: References<'_>,
) -> Result<(), Diagnostic> {
    let span = input.span().clone();
    CAPTURED.set(match (name, input) {
        (SPANNED, _) => Some(Captured::Span(span)),
        (RAW, Input::Yaml(node)) => Some(Captured::Raw(Raw(node.clone()))),
        (DATA, _) => {
            let value = input.to_value(references)?;
            let is_text = matches!(value, Value::String(_) | Value::Secret(_));
            let pieces = match is_text && input.is_reference() {
                true => shell_pieces(input, references)?,
                false => Vec::new(),
            };
            Some(Captured::Data(Data {
                value,
                pieces,
                span,
            }))
        }
        (SHELL, _) => Some(Captured::Shell(Shell {
            pieces: shell_pieces(input, references)?,
            span,
        })),
        _ => None,
    });
    Ok(())
}

fn shell_pieces(input: &Input, references: References<'_>) -> Result<Vec<ShellPiece>, Diagnostic> {
    match (input, references) {
        (Input::Yaml(node), References::Evaluate(scope)) if input.is_reference() => {
            scope.pieces(node)
        }
        (Input::Yaml(_), _) => Ok(vec![ShellPiece::Text(input.text()?.to_string())]),
        (Input::Value(value, _), _) => Ok(vec![ShellPiece::Value(value.clone())]),
    }
}

/// Takes what the deserializer left in the thread-local, and then reads a `T`.
struct CaptureVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for CaptureVisitor<T> {
    type Value = (Option<Captured>, T);

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("YAML from a site")
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(
        self,
        deserializer: D,
    ) -> Result<Self::Value, D::Error> {
        Ok((CAPTURED.take(), T::deserialize(deserializer)?))
    }
}

const NOT_CAPTURED: &str = "this must be written out here, not taken from a reference";

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Spanned<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match deserializer.deserialize_newtype_struct(SPANNED, CaptureVisitor(PhantomData))? {
            (Some(Captured::Span(span)), value) => Ok(Self { value, span }),
            _ => Err(D::Error::custom(NOT_CAPTURED)),
        }
    }
}

impl<T> std::ops::Deref for Spanned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: JsonSchema> JsonSchema for Spanned<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

macro_rules! captured {
    ($type:ident, $name:ident, $like:ty) => {
        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                match deserializer.deserialize_newtype_struct(
                    $name,
                    CaptureVisitor::<serde::de::IgnoredAny>(PhantomData),
                )? {
                    (Some(Captured::$type(captured)), _) => Ok(captured),
                    _ => Err(D::Error::custom(NOT_CAPTURED)),
                }
            }
        }

        impl JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                generator.subschema_for::<$like>()
            }
        }
    };
}

captured!(Raw, RAW, serde_json::Value);
captured!(Data, DATA, serde_json::Value);
captured!(Shell, SHELL, String);
