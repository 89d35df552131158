//! Symmetric keys: what derives from what, and sealing with them.

use crate::encoding::{array_from_base64, to_base64};
use crate::keys::SigningKey;
use crate::{BundleId, Digest, FORMAT, FormatError, Locator, Object};
use aes_gcm_siv::aead::{AeadInOut, KeyInit};
use aes_gcm_siv::{Aes256GcmSiv, Nonce};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::fmt;

/// What a sealed object is. It is authenticated, so one kind cannot pass for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Bundle,
    Pack,
    Patch,
    Ledger,
    Roster,
    Checkin,
    /// Script output within a check-in.
    Output,
}

impl Kind {
    pub fn label(self) -> &'static str {
        match self {
            Self::Bundle => "bundle",
            Self::Pack => "pack",
            Self::Patch => "patch",
            Self::Ledger => "ledger",
            Self::Roster => "roster",
            Self::Checkin => "check-in",
            Self::Output => "output",
        }
    }

    fn associated_data(self, fleet: &str) -> Vec<u8> {
        format!("imprint {FORMAT} {} {fleet}", self.label()).into_bytes()
    }
}

/// 32 secret bytes. It has no `Display`, and its `Debug` shows nothing.
#[derive(Clone, PartialEq, Eq)]
pub struct Key([u8; 32]);

impl Key {
    pub fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    pub fn parse(text: &str) -> Result<Self, FormatError> {
        array_from_base64("key", text).map(Self)
    }

    pub fn expose(&self) -> String {
        to_base64(self.0)
    }

    /// The PRF: keyed BLAKE3 over a label and inputs, each behind its length.
    pub fn mac(&self, label: &str, inputs: &[&[u8]]) -> Digest {
        let mut hasher = blake3::Hasher::new_keyed(&self.0);
        for input in std::iter::once(&label.as_bytes()).chain(inputs) {
            hasher
                .update(&(input.len() as u64).to_le_bytes())
                .update(input);
        }
        Digest(hasher.finalize().into())
    }

    pub fn derive(&self, label: &str, inputs: &[&[u8]]) -> Key {
        Key(self.mac(label, inputs).0)
    }

    /// Deterministic, so equal objects dedupe. AES-GCM-SIV is made to be safe with a fixed nonce.
    pub fn seal(&self, kind: Kind, fleet: &str, mut plain: Vec<u8>) -> Object {
        self.cipher()
            .encrypt_in_place(&Nonce::default(), &kind.associated_data(fleet), &mut plain)
            .expect("AES-GCM-SIV fails only past 64 GiB");
        Object::new(plain)
    }

    pub fn open(&self, kind: Kind, fleet: &str, object: Object) -> Result<Vec<u8>, FormatError> {
        let mut bytes = object.into_bytes();
        self.cipher()
            .decrypt_in_place(&Nonce::default(), &kind.associated_data(fleet), &mut bytes)
            .map_err(|_| FormatError::WrongKey { what: kind.label() })?;
        Ok(bytes)
    }

    fn cipher(&self) -> Aes256GcmSiv {
        Aes256GcmSiv::new(&self.0.into())
    }

    fn locator(&self, label: &str) -> Locator {
        let digest = self.mac(label, &[]);
        Locator(std::array::from_fn(|at| digest.0[at]))
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key(..)")
    }
}

impl Serialize for Key {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.expose())
    }
}

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

/// An object that any host may be handed the key to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sealed {
    pub link: crate::Link,
    pub key: Key,
}

/// A fleet's sealing secret, from which all its other symmetric keys derive.
#[derive(Clone, Debug)]
pub struct Sealer {
    fleet: String,
    secret: Key,
}

impl Sealer {
    pub fn new(fleet: impl Into<String>, secret: Key) -> Self {
        Self {
            fleet: fleet.into(),
            secret,
        }
    }

    pub fn fleet(&self) -> &str {
        &self.fleet
    }

    pub fn host_key(&self, host: &str, epoch: u32) -> HostKey {
        HostKey(self.secret.derive(
            "host",
            &[self.fleet.as_bytes(), host.as_bytes(), &epoch.to_le_bytes()],
        ))
    }

    /// Seals a compressed pack or a patch under a key made from its own bytes.
    pub fn seal_shared(&self, kind: Kind, bytes: Vec<u8>) -> (Sealed, Object) {
        let key = self
            .secret
            .derive(kind.label(), &[self.fleet.as_bytes(), &bytes]);
        let object = key.seal(kind, &self.fleet, bytes);
        (
            Sealed {
                link: object.link(),
                key,
            },
            object,
        )
    }

    /// Opens what only builders may read.
    pub fn ledger_key(&self) -> Key {
        self.secret.derive("ledger", &[self.fleet.as_bytes()])
    }

    /// Opens the roster, and through it the check-ins, and nothing else.
    pub fn status_key(&self) -> Key {
        self.secret.derive("status", &[self.fleet.as_bytes()])
    }
}

/// The one secret that a host holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct HostKey(Key);

impl HostKey {
    /// The host's place in a release's index.
    pub fn locator(&self) -> Locator {
        self.0.locator("locator")
    }

    /// The name of the host's check-in file.
    pub fn checkin_name(&self) -> Locator {
        self.0.locator("check-in name")
    }

    /// Names content for other hosts without letting them test a guess at it.
    pub fn content_digest(&self, content: &[u8]) -> Digest {
        self.0.mac("content", &[content])
    }

    pub(crate) fn bundle_id(&self, content: &[u8]) -> BundleId {
        BundleId(self.0.mac("bundle id", &[content]).0)
    }

    pub(crate) fn bundle_key(&self) -> Key {
        self.0.derive("bundle", &[])
    }

    pub(crate) fn checkin_key(&self) -> Key {
        self.0.derive("check-in", &[])
    }

    /// Seals the script output in the host's reports.
    pub fn output_key(&self) -> Key {
        self.0.derive("check-in output", &[])
    }

    pub(crate) fn checkin_signer(&self) -> SigningKey {
        SigningKey::from_seed(&self.0.derive("check-in signer", &[]))
    }
}

impl SigningKey {
    pub fn from_seed(seed: &Key) -> Self {
        Self(ed25519_dalek::SigningKey::from_bytes(&seed.0))
    }
}
