//! Decrypting.

use super::Identity;
use age::DecryptError;
use age::armor::ArmoredReader;
use anyhow::{Context, Result, anyhow};
use imprint_format::Digest;
use std::collections::HashMap;
use std::io::Read;
use std::sync::{Arc, PoisonError, RwLock};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Opens secrets, armored or binary. The default one has no identity, and opens none.
#[derive(Default)]
pub struct Vault {
    identities: Vec<Identity>,
    opened: RwLock<HashMap<Digest, Arc<[u8]>>>,
}

impl Vault {
    pub fn new(identities: Vec<Identity>) -> Self {
        Self { identities, opened: RwLock::default() }
    }

    /// Remembers the result, since many hosts read one secret.
    pub fn open(&self, ciphertext: &[u8]) -> Result<Arc<[u8]>> {
        let digest = Digest::of(ciphertext);
        if let Some(plain) = self.opened.read().unwrap_or_else(PoisonError::into_inner).get(&digest) {
            return Ok(plain.clone());
        }
        let plain = Arc::<[u8]>::from(self.decrypt(ciphertext)?);
        self.opened.write().unwrap_or_else(PoisonError::into_inner).insert(digest, plain.clone());
        Ok(plain)
    }

    fn decrypt(&self, ciphertext: &[u8]) -> Result<Vec<u8>> {
        // Editors add these to armor, and age takes neither.
        let ciphertext = ciphertext.strip_prefix(BYTE_ORDER_MARK).unwrap_or(ciphertext).trim_ascii_start();
        let decryptor = age::Decryptor::new_buffered(ArmoredReader::new(ciphertext)).map_err(|_| {
            anyhow!("the secret is not age-encrypted, or is damaged; `imprint secret encrypt` makes one")
        })?;
        let mut reader = decryptor.decrypt(self.identities.iter().map(|identity| identity as _)).map_err(|why| match why {
            DecryptError::NoMatchingKeys if self.identities.is_empty() => {
                anyhow!("a secret is needed, but the key has no `secrets` part to decrypt it with")
            }
            DecryptError::NoMatchingKeys => {
                anyhow!(
                    "the secret is not encrypted to this key; someone who can read it must run `imprint secret rekey`"
                )
            }
            _ => anyhow!("the secret is damaged: {why}"),
        })?;
        let mut plain = Vec::new();
        reader.read_to_end(&mut plain).context("the secret is damaged")?;
        Ok(plain)
    }
}
