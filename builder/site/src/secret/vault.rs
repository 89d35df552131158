//! Decrypting.

use super::{Form, Identity};
use age::DecryptError;
use age::armor::ArmoredReader;
use anyhow::{Context, Result, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use imprint_data::memo::Memo;
use imprint_format::Digest;
use std::borrow::Cow;
use std::io::Read;
use std::sync::Arc;

/// Opens secrets in any [`Form`]. The default one has no identity, and opens none.
#[derive(Default)]
pub struct Vault {
    identities: Vec<Identity>,
    opened: Memo<Digest, Result<Arc<[u8]>, String>>,
}

impl Vault {
    pub fn new(identities: Vec<Identity>) -> Self {
        Self {
            identities,
            opened: Memo::default(),
        }
    }

    /// Remembers the result, since many hosts read one secret.
    pub fn open(&self, ciphertext: &[u8]) -> Result<Arc<[u8]>> {
        let decrypt = || {
            self.decrypt(ciphertext)
                .map(Arc::from)
                .map_err(|why| format!("{why:#}"))
        };
        self.opened
            .get_or_make(&Digest::of(ciphertext), decrypt)
            .map_err(anyhow::Error::msg)
    }

    fn decrypt(&self, ciphertext: &[u8]) -> Result<Vec<u8>> {
        let ciphertext = match Form::of(ciphertext) {
            (Form::Line, line) => Cow::Owned(
                BASE64_STANDARD
                    .decode(line)
                    .context("the secret is damaged")?,
            ),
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
        reader
            .read_to_end(&mut plain)
            .context("the secret is damaged")?;
        Ok(plain)
    }
}
