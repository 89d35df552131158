//! Signing keys, and the key sets that say which of them count.

use crate::encoding::{array_from_base64, serde_as_text, to_base64};
use crate::envelope::{Signed, Statement};
use crate::{FormatError, Link, Object, Refusal};
use ed25519_dalek::Signer;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

/// An Ed25519 private key, made with [`SigningKey::from_seed`].
#[derive(Clone)]
pub struct SigningKey(pub(crate) ed25519_dalek::SigningKey);

impl SigningKey {
    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key().to_bytes())
    }

    pub(crate) fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.0.sign(message).to_bytes()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PublicKey(pub [u8; 32]);

impl PublicKey {
    pub(crate) fn signed(&self, message: &[u8], signature: &[u8; 64]) -> bool {
        let signature = ed25519_dalek::Signature::from_bytes(signature);
        ed25519_dalek::VerifyingKey::from_bytes(&self.0)
            .is_ok_and(|key| key.verify_strict(message, &signature).is_ok())
    }
}

/// Whether each key signed its message. Unlike [`PublicKey::signed`] it may pass a malformed
/// signature, but only one that the key's own holder made.
#[cfg(feature = "batch")]
pub(crate) fn all_signed<'a>(
    claims: impl Iterator<Item = (&'a PublicKey, &'a [u8], &'a [u8; 64])>,
) -> bool {
    let parse = |(key, message, signature): (&PublicKey, &'a [u8], _)| {
        let key = ed25519_dalek::VerifyingKey::from_bytes(&key.0).ok()?;
        Some((
            message,
            ed25519_dalek::Signature::from_bytes(signature),
            key,
        ))
    };
    let parsed: Option<(Vec<_>, Vec<_>, Vec<_>)> = claims.map(parse).collect();
    parsed.is_some_and(|(messages, signatures, keys)| {
        ed25519_dalek::verify_batch(&messages, &signatures, &keys).is_ok()
    })
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&to_base64(self.0))
    }
}

impl FromStr for PublicKey {
    type Err = FormatError;
    fn from_str(text: &str) -> Result<Self, FormatError> {
        array_from_base64("public key", text).map(Self)
    }
}

serde_as_text!(PublicKey);

/// Who may sign for a fleet. Each set links to the one before it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeySet {
    pub fleet: String,
    /// Counts from 1.
    pub version: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous: Option<Link>,
    pub signers: Vec<PublicKey>,
    /// How many distinct signers a head or the next key set needs.
    pub threshold: std::num::NonZeroUsize,
    /// May extend the life of a head, and nothing else.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refreshers: Vec<PublicKey>,
    /// Any one of these may approve the next key set in place of the signers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub recovery: Vec<PublicKey>,
}

impl Statement for KeySet {
    const KIND: &'static str = "key set";
}

impl KeySet {
    /// Checks that enough of this set's signers signed `statement`.
    pub fn check_threshold<T: Statement>(&self, statement: &Signed<T>) -> Result<(), Refusal> {
        let valid = statement.count_signers(&self.signers);
        let needed = self.threshold.get();
        if valid < needed {
            return Err(Refusal::TooFewSigners {
                what: T::KIND,
                valid,
                needed,
            });
        }
        Ok(())
    }

    /// Checks that both this set and `next` itself approve of `next`.
    pub fn check_successor(&self, next: &Signed<KeySet>) -> Result<(), Refusal> {
        let claimed = next.unverified();
        if claimed.fleet != self.fleet || self.version.checked_add(1) != Some(claimed.version) {
            return Err(Refusal::ForeignKeys);
        }
        if next.count_signers(&self.recovery) == 0 {
            self.check_threshold(next)?;
        }
        claimed.check_threshold(next)
    }
}

impl Signed<KeySet> {
    pub fn to_object(&self) -> Object {
        Object::new(self.to_string().into_bytes())
    }
}
