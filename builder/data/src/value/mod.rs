//! Resolved data. Values are immutable and share their parts, so a clone copies nothing.

mod containers;
mod path;
mod secret;

use std::fmt;
use std::sync::Arc;

use serde::{Serialize, Serializer};

pub(crate) use containers::List;
pub use containers::{Keys, Map};
pub use path::key_path;
pub(crate) use secret::TextBuilder;
pub use secret::{Secret, SecretPart};

/// What is shown wherever a secret would be.
pub const REDACTED: &str = "<secret>";

/// A parameter or fact, or any part of one.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    /// An integer outside `i64`, which Python and Ruby allow.
    BigInt(Arc<i128>),
    Float(f64),
    String(Arc<str>),
    List(List),
    Map(Map),
    Secret(Secret),
}

impl Value {
    /// Whether it is null.
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// The text, if it is a string. A secret is not one.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::String(text) => Some(text),
            _ => None,
        }
    }

    /// The list, if it is one.
    pub fn as_list(&self) -> Option<&List> {
        match self {
            Self::List(list) => Some(list),
            _ => None,
        }
    }

    /// The map, if it is one.
    pub fn as_map(&self) -> Option<&Map> {
        match self {
            Self::Map(map) => Some(map),
            _ => None,
        }
    }

    /// A map's entry, or a list's item by its number.
    pub fn get(&self, key: &str) -> Option<&Value> {
        match self {
            Self::Map(map) => map.get(key),
            Self::List(list) => list.get(key.parse::<usize>().ok()?),
            _ => None,
        }
    }

    /// The value at `path`, through nested maps and lists.
    pub fn get_path(&self, path: &[impl AsRef<str>]) -> Option<&Value> {
        path.iter()
            .try_fold(self, |value, key| value.get(key.as_ref()))
    }

    /// For messages: "a list".
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "a boolean",
            Self::Int(_) | Self::BigInt(_) => "an integer",
            Self::Float(_) => "a decimal number",
            Self::String(_) => "text",
            Self::List(_) => "a list",
            Self::Map(_) => "a map",
            Self::Secret(_) => "a secret",
        }
    }

    /// Whether this is a secret or holds one at any depth. Takes constant time.
    pub fn contains_secret(&self) -> bool {
        self.summary().secret
    }

    /// Roughly the bytes it takes to write this out, shared parts counted each time. Takes constant
    /// time.
    pub(crate) fn expanded_size(&self) -> usize {
        self.summary().expanded_size
    }

    /// How many lists and maps nest here. Takes constant time.
    pub fn depth(&self) -> usize {
        self.summary().depth as usize
    }

    fn summary(&self) -> Summary {
        match self {
            Self::String(text) => Summary::leaf(text.len()),
            Self::Secret(secret) => Summary {
                secret: true,
                ..Summary::leaf(secret.stored_len())
            },
            Self::List(list) => list.summary(),
            Self::Map(map) => map.summary(),
            _ => Summary::leaf(0),
        }
    }
}

/// What a list or map knows of its contents without walking them.
#[derive(Clone, Copy)]
struct Summary {
    expanded_size: usize,
    depth: u32,
    secret: bool,
}

impl Summary {
    const NODE_BYTES: usize = 8;

    fn leaf(bytes: usize) -> Self {
        Self {
            expanded_size: Self::NODE_BYTES + bytes,
            depth: 0,
            secret: false,
        }
    }

    fn container(values: &[Value], key_bytes: usize) -> Self {
        let empty = Self {
            depth: 1,
            ..Self::leaf(key_bytes)
        };
        values
            .iter()
            .map(Value::summary)
            .fold(empty, |all, one| Self {
                expanded_size: all.expanded_size.saturating_add(one.expanded_size),
                depth: all.depth.max(one.depth + 1),
                secret: all.secret || one.secret,
            })
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(value) => serializer.serialize_bool(*value),
            Self::Int(value) => serializer.serialize_i64(*value),
            Self::BigInt(value) => serializer.serialize_i128(**value),
            Self::Float(value) => serializer.serialize_f64(*value),
            Self::String(text) => serializer.serialize_str(text),
            Self::List(list) => serializer.collect_seq(list.iter()),
            Self::Map(map) => map.serialize(serializer),
            Self::Secret(_) => serializer.serialize_str(REDACTED),
        }
    }
}

/// Text as it is, and everything else as JSON.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::String(text) => f.write_str(text),
            Self::Secret(_) => f.write_str(REDACTED),
            Self::Int(number) => number.fmt(f),
            other => f.write_str(&serde_json::to_string(other).map_err(|_| fmt::Error)?),
        }
    }
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

value_from!(bool => Bool, i64 => Int, f64 => Float, &str => String, String => String, Arc<str> => String);
value_from!(List => List, Vec<Value> => List, Map => Map, Secret => Secret);

impl From<i128> for Value {
    fn from(number: i128) -> Self {
        i64::try_from(number).map_or_else(|_| Self::BigInt(Arc::new(number)), Self::Int)
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// Collects into a list.
impl<T: Into<Value>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        items
            .into_iter()
            .map(Into::into)
            .collect::<Vec<Value>>()
            .into()
    }
}
