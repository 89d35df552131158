//! Hashes a sequence of values so that no two different sequences look alike.

use crate::value::{SecretPart, Value};
use imprint_format::Digest;

/// Gathers bytes and hashes them at the end, which is much faster than hashing each small piece.
#[derive(Default)]
pub struct Fingerprint(Vec<u8>);

impl Fingerprint {
    /// An empty fingerprint, with room for a typical one.
    pub fn new() -> Self {
        Self(Vec::with_capacity(512))
    }

    /// Adds a number.
    pub fn number(&mut self, number: u64) -> &mut Self {
        self.0.extend(number.to_le_bytes());
        self
    }

    /// Adds a boolean.
    pub fn flag(&mut self, flag: bool) -> &mut Self {
        self.tag(flag.into())
    }

    /// Adds one byte, to tell kinds of value apart.
    pub fn tag(&mut self, tag: u8) -> &mut Self {
        self.0.push(tag);
        self
    }

    /// Adds bytes, with their length.
    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.number(bytes.len() as u64).0.extend_from_slice(bytes);
        self
    }

    /// Adds text, with its length.
    pub fn text(&mut self, text: &str) -> &mut Self {
        self.bytes(text.as_bytes())
    }

    /// Adds optional text. `None` differs from empty text.
    pub fn maybe_text(&mut self, text: Option<&str>) -> &mut Self {
        self.flag(text.is_some()).text(text.unwrap_or_default())
    }

    /// Adds another hash.
    pub fn digest(&mut self, digest: Digest) -> &mut Self {
        self.0.extend(digest.0);
        self
    }

    /// A secret counts by its ciphertext.
    pub fn value(&mut self, value: &Value) -> &mut Self {
        match value {
            Value::Null => self.tag(0),
            Value::Bool(flag) => self.tag(1).flag(*flag),
            Value::Int(number) => self.tag(2).number(number.cast_unsigned()),
            Value::BigInt(number) => self.tag(3).bytes(&number.to_le_bytes()),
            Value::Float(number) => self.tag(4).number(number.to_bits()),
            Value::String(text) => self.tag(5).text(text),
            Value::List(items) => items
                .iter()
                .fold(self.tag(6).number(items.len() as u64), Self::value),
            Value::Map(map) => map.iter().fold(
                self.tag(7).number(map.len() as u64),
                |print, (key, value)| print.text(key).value(value),
            ),
            Value::Secret(secret) => secret.parts().iter().fold(
                self.tag(8).number(secret.parts().len() as u64),
                |print, part| match part {
                    SecretPart::Plain(text) => print.tag(0).text(text),
                    SecretPart::Encrypted { armor, .. } => print.tag(1).text(armor),
                    SecretPart::Sensitive { value, .. } => print.tag(2).value(value),
                },
            ),
        }
    }

    /// The bytes before hashing, as the key of an in-memory table, where hashing would only cost
    /// time.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The hash of all that was added.
    pub fn finish(&self) -> Digest {
        Digest::of(&self.0)
    }
}

/// Lets a type that derives `Hash` go in. Only for use within one run: `Hash` is not stable across
/// builds.
impl std::hash::Hasher for Fingerprint {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        Digest::of(&self.0)
            .0
            .first_chunk()
            .copied()
            .map_or(0, u64::from_le_bytes)
    }
}
