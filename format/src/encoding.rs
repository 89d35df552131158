//! How fixed-size values and JSON documents are written.

use crate::FormatError;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use serde::{Deserialize, Serialize};

pub fn to_base64(bytes: impl AsRef<[u8]>) -> String {
    BASE64.encode(bytes)
}

pub fn from_base64(what: &'static str, text: &str) -> Result<Vec<u8>, FormatError> {
    BASE64
        .decode(text)
        .map_err(|why| FormatError::malformed(what, why))
}

pub fn array_from_base64<const N: usize>(
    what: &'static str,
    text: &str,
) -> Result<[u8; N], FormatError> {
    let bytes = from_base64(what, text)?;
    bytes
        .try_into()
        .map_err(|_| FormatError::malformed(what, format!("expected {N} bytes")))
}

pub fn array_from_hex<const N: usize>(
    what: &'static str,
    text: &str,
) -> Result<[u8; N], FormatError> {
    let mut bytes = [0; N];
    hex::decode_to_slice(text, &mut bytes).map_err(|why| FormatError::malformed(what, why))?;
    Ok(bytes)
}

pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("wire types have string keys and no fallible fields")
}

pub fn from_json<'a, T: Deserialize<'a>>(
    what: &'static str,
    bytes: &'a [u8],
) -> Result<T, FormatError> {
    serde_json::from_slice(bytes).map_err(|why| FormatError::malformed(what, why))
}

/// For `skip_serializing_if`.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// `#[serde(with)]` for bytes as base64.
pub mod base64_bytes {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&super::to_base64(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        super::from_base64("byte string", &String::deserialize(deserializer)?)
            .map_err(D::Error::custom)
    }
}

/// Parses a string where it lies. Hosts read thousands of hashes and paths in each run.
pub struct ParsedText<T>(pub std::marker::PhantomData<T>);

impl<T: std::str::FromStr<Err = FormatError>> serde::de::Visitor<'_> for ParsedText<T> {
    type Value = T;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }
}

/// Serialises a type as its `Display` text and reads it back with `FromStr`.
macro_rules! serde_as_text {
    ($name:ty) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_str($crate::encoding::ParsedText(std::marker::PhantomData))
            }
        }
    };
}
pub(crate) use serde_as_text;
