//! Hashes, and the links that name objects by them.

use crate::FormatError;
use crate::encoding::{ParsedText, array_from_hex, serde_as_text};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

/// No link may promise more, so no download can be longer.
pub const MAX_OBJECT_BYTES: u64 = 64 << 20;

macro_rules! hex_id {
    ($(#[$doc:meta])* $name:ident, $bytes:literal, $what:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub [u8; $bytes]);

        impl $name {
            /// The first twelve digits, for people.
            pub fn short(&self) -> String {
                hex::encode(&self.0[..6])
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(hex::Buffer::<$bytes>::new().format(&self.0))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl FromStr for $name {
            type Err = FormatError;
            fn from_str(text: &str) -> Result<Self, FormatError> {
                array_from_hex($what, text).map(Self)
            }
        }

        /// As text in JSON, and as bytes in a binary encoding.
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                if serializer.is_human_readable() { serializer.collect_str(self) } else { serializer.serialize_bytes(&self.0) }
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                if deserializer.is_human_readable() {
                    return deserializer.deserialize_str(ParsedText(PhantomData));
                }
                <&[u8]>::deserialize(deserializer)?.try_into().map(Self).map_err(serde::de::Error::custom)
            }
        }
    };
}

hex_id!(
    /// A BLAKE3 hash, keyed or not.
    Digest, 32, "hash"
);
hex_id!(
    /// The hash of a pack's uncompressed tar. It only ever travels sealed.
    PackId, 32, "pack id"
);
hex_id!(
    /// A keyed hash of a bundle's content: equal ids mean that a host has nothing to do.
    BundleId, 32, "bundle id"
);
hex_id!(
    /// Stands for a host where its name must not be seen.
    Locator, 16, "locator"
);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes).into())
    }
}

impl PackId {
    pub fn of(tar: &[u8]) -> Self {
        Self(Digest::of(tar).0)
    }
}

/// Names one object of a mirror by hash and length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Link {
    pub hash: Digest,
    pub size: u64,
}

impl Link {
    pub(crate) fn new(hash: Digest, size: u64) -> Result<Self, FormatError> {
        if size > MAX_OBJECT_BYTES {
            return Err(FormatError::TooLarge {
                what: "object",
                limit: MAX_OBJECT_BYTES,
            });
        }
        Ok(Self { hash, size })
    }

    /// Where the object lives, relative to the mirror.
    pub fn path(&self) -> String {
        let (folder, name) = self.hash.0.split_at(1);
        format!("objects/{}/{}", hex::encode(folder), hex::encode(name))
    }

    pub fn verify(&self, bytes: Vec<u8>) -> Result<Object, FormatError> {
        if bytes.len() as u64 != self.size {
            return Err(FormatError::WrongLength {
                link: *self,
                found: bytes.len() as u64,
            });
        }
        let object = Object::new(bytes);
        if object.link != *self {
            return Err(FormatError::WrongHash { link: *self });
        }
        Ok(object)
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.hash, self.size)
    }
}

impl FromStr for Link {
    type Err = FormatError;
    fn from_str(text: &str) -> Result<Self, FormatError> {
        let (hash, size) = text
            .split_once(':')
            .ok_or_else(|| FormatError::malformed("link", "expected HASH:SIZE"))?;
        Self::new(
            hash.parse()?,
            size.parse()
                .map_err(|why| FormatError::malformed("link", why))?,
        )
    }
}

serde_as_text!(Link);

/// Bytes together with the link that they match.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    link: Link,
    bytes: Vec<u8>,
}

impl Object {
    /// For bytes that the caller made. Downloaded ones go through [`Link::verify`].
    pub fn new(bytes: Vec<u8>) -> Self {
        Self {
            link: Link {
                hash: Digest::of(&bytes),
                size: bytes.len() as u64,
            },
            bytes,
        }
    }

    pub fn link(&self) -> Link {
        self.link
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}
