//! The frozen text form of a signed statement.
//!
//! ```text
//! imprint KIND
//! {"one line":"of JSON"}
//! signed PUBLIC-KEY SIGNATURE
//! ```
//!
//! Signatures cover the first two lines exactly as they were sent, so nothing is ever
//! re-serialised in order to be verified.

use crate::encoding::{array_from_base64, from_json, to_base64, to_json};
use crate::keys::{PublicKey, SigningKey};
use crate::{Digest, FormatError};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use std::fmt;

pub trait Statement: Serialize + DeserializeOwned {
    const KIND: &'static str;
}

/// A statement and the signatures that came with it, none of them checked yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signed<T> {
    statement: T,
    message: String,
    /// By key, so that no signer can count twice.
    signatures: BTreeMap<PublicKey, [u8; 64]>,
}

impl<T: Statement> Signed<T> {
    pub fn new(statement: T) -> Self {
        let message = format!("imprint {}\n{}\n", T::KIND, to_json(&statement));
        Self {
            statement,
            message,
            signatures: BTreeMap::new(),
        }
    }

    pub fn sign(&mut self, key: &SigningKey) {
        self.signatures
            .insert(key.public(), key.sign(self.message.as_bytes()));
    }

    pub fn unverified(&self) -> &T {
        &self.statement
    }

    /// Identifies the statement, whoever has signed it.
    pub fn digest(&self) -> Digest {
        Digest::of(self.message.as_bytes())
    }

    /// How many of `trusted` made a valid signature.
    pub fn count_signers(&self, trusted: &[PublicKey]) -> usize {
        let valid = |(key, signature): &(&PublicKey, &[u8; 64])| {
            trusted.contains(key) && key.signed(self.message.as_bytes(), signature)
        };
        self.signatures.iter().filter(valid).count()
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, FormatError> {
        match Self::parse_front(bytes)? {
            (signed, []) => Ok(signed),
            _ => Err(FormatError::malformed(
                T::KIND,
                "text follows the signatures",
            )),
        }
    }

    /// Reads one statement, and returns what follows it.
    pub(crate) fn parse_front(bytes: &[u8]) -> Result<(Self, &[u8]), FormatError> {
        let malformed = |why: &str| FormatError::malformed(T::KIND, why);
        let title = format!("imprint {}\n", T::KIND);
        let body = bytes.strip_prefix(title.as_bytes());
        let body = body
            .ok_or_else(|| malformed(&format!("it does not start with `{}`", title.trim_end())))?;
        let body = str::from_utf8(body).map_err(|_| malformed("it is not text"))?;
        let (json, mut rest) = body
            .split_once('\n')
            .ok_or_else(|| malformed("it is cut short"))?;
        let mut signatures = BTreeMap::new();
        while let Some(lines) = rest.strip_prefix("signed ") {
            let (line, after) = lines
                .split_once('\n')
                .ok_or_else(|| malformed("it is cut short"))?;
            let (key, signature) = line
                .split_once(' ')
                .ok_or_else(|| malformed("a signature is missing"))?;
            signatures.insert(key.parse()?, array_from_base64("signature", signature)?);
            rest = after;
        }
        let statement = from_json(T::KIND, json.as_bytes())?;
        Ok((
            Self {
                statement,
                message: format!("{title}{json}\n"),
                signatures,
            },
            rest.as_bytes(),
        ))
    }
}

impl<T> fmt::Display for Signed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.signatures
            .iter()
            .try_for_each(|(key, signature)| writeln!(f, "signed {key} {}", to_base64(signature)))
    }
}
