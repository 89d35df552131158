//! Decrypting.

use super::Identity;
use age::DecryptError;
use age::armor::ArmoredReader;
use anyhow::{Context, Result, anyhow};
use imprint_format::Digest;
use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read};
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
        let mut plain = Vec::new();
        self.reader(ciphertext)?.read_to_end(&mut plain).context("the secret is damaged")?;
        let plain = Arc::<[u8]>::from(plain);
        self.opened.write().unwrap_or_else(PoisonError::into_inner).insert(digest, plain.clone());
        Ok(plain)
    }

    /// For a secret that is too big to hold. A read fails where it meets damage.
    pub fn reader<R: Read>(&self, ciphertext: R) -> Result<impl Read + use<R>> {
        let mut ciphertext = BufReader::new(ciphertext);
        // Editors add these to armor, and age takes neither.
        let start = ciphertext.fill_buf()?;
        let padding = start.len() - start.strip_prefix(BYTE_ORDER_MARK).unwrap_or(start).trim_ascii_start().len();
        ciphertext.consume(padding);
        let decryptor = age::Decryptor::new_buffered(ArmoredReader::new(ciphertext)).map_err(|_| {
            anyhow!("the secret is not age-encrypted, or is damaged; `imprint secret encrypt` makes one")
        })?;
        decryptor.decrypt(self.identities.iter().map(|identity| identity as _)).map_err(|why| match why {
            DecryptError::NoMatchingKeys if self.identities.is_empty() => {
                anyhow!("a secret is needed, but the key has no `secrets` part to decrypt it with")
            }
            DecryptError::NoMatchingKeys => {
                anyhow!(
                    "the secret is not encrypted to this key; someone who can read it must run `imprint secret rekey`"
                )
            }
            _ => anyhow!("the secret is damaged: {why}"),
        })
    }
}
