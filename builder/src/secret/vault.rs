//! Decrypting.

use super::{Form, Identity};
use age::DecryptError;
use age::armor::ArmoredReader;
use anyhow::{Context, Result, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use imprint_format::Digest;
use std::borrow::Cow;
use std::collections::HashMap;
use std::io::Read;
use std::sync::{Arc, PoisonError, RwLock};

/// Opens secrets in any [`Form`]. The default one has no identity, and opens none.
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
        let ciphertext = match Form::of(ciphertext) {
            (Form::Line, line) => Cow::Owned(BASE64_STANDARD.decode(line).context("the secret is damaged")?),
            (_, bare) => Cow::Borrowed(bare),
        };
        let decryptor = age::Decryptor::new_buffered(ArmoredReader::new(&*ciphertext)).map_err(|_| {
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
