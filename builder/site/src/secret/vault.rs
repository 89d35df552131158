//! Decrypts each secret once.

use super::Identity;
use super::sources::{Credentials, decrypt};
use anyhow::Result;
use imprint_data::memo::Memo;
use imprint_format::Digest;
use std::sync::Arc;

/// Decrypts secrets from any source. The default one has no key, and decrypts none.
#[derive(Default)]
pub struct Vault {
    credentials: Credentials,
    opened: Memo<Digest, Result<Arc<[u8]>, String>>,
}

impl Vault {
    /// A vault that opens what is encrypted to one of `age_identities`.
    pub fn new(age_identities: Vec<Identity>) -> Self {
        Self {
            credentials: Credentials { age_identities },
            opened: Memo::default(),
        }
    }

    /// The plain text. The result is cached, since many hosts read one secret.
    pub fn open(&self, ciphertext: &[u8]) -> Result<Arc<[u8]>> {
        let open = || {
            decrypt(ciphertext, &self.credentials)
                .map(Arc::from)
                .map_err(|why| format!("{why:#}"))
        };
        self.opened
            .get_or_make(&Digest::of(ciphertext), open)
            .map_err(anyhow::Error::msg)
    }
}
