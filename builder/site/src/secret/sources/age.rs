//! Secrets encrypted with age, which is what `imprint secret` writes.

// The age crate would have new keys be post-quantum ones, which the `age` of most distributions
// cannot use.
#![allow(deprecated)]

use super::{Credentials, SecretSource, UNREADABLE};
use age::DecryptError;
use age::armor::ArmoredReader;
use age::armor::{ArmoredWriter, Format};
use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use imprint_data::text::strip_bom;
use std::borrow::Cow;
use std::io::{Read, Write};

pub(super) const SOURCE: SecretSource = SecretSource {
    recognises: |ciphertext| {
        Form::of(ciphertext).0 != Form::Binary || ciphertext.starts_with(b"age-encryption.org/")
    },
    check_form,
    decrypt,
};

/// A private key that decrypts secrets.
pub type Identity = age::x25519::Identity;

/// A public key that secrets are encrypted to.
pub type Recipient = age::x25519::Recipient;

pub(crate) const ARMOR_START: &str = "-----BEGIN AGE ENCRYPTED FILE-----";
/// How the base64 of every age file starts.
pub(crate) const LINE_START: &str = "YWdlLWVuY3J5cHRpb24u";

/// age encrypts in chunks, each of which ends in a tag.
const TAG_BYTES: usize = 16;
const CHUNK_BYTES: usize = (64 << 10) + TAG_BYTES;
const DAMAGED: &str = "the secret is damaged or cut off";

/// The three ways of writing an age file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Binary,
    Armor,
    /// The binary form in base64, which fits into YAML at any indentation.
    Line,
}

impl Form {
    /// The form of `ciphertext`, and its bytes without any byte-order mark or space in front.
    pub fn of(ciphertext: &[u8]) -> (Self, &[u8]) {
        let bare = strip_bom(ciphertext).trim_ascii_start();
        if bare.starts_with(ARMOR_START.as_bytes()) {
            (Self::Armor, bare)
        } else if bare.starts_with(LINE_START.as_bytes()) {
            (Self::Line, bare.trim_ascii_end())
        } else {
            (Self::Binary, ciphertext)
        }
    }
}

/// Makes a new private key.
pub fn new_identity() -> Identity {
    Identity::generate()
}

/// The `age1...` text that `keys.yml` has for an identity.
pub fn recipient_of(identity: &Identity) -> String {
    identity.to_public().to_string()
}

/// Encrypts `plain` so that each of `recipients` can read it.
pub fn encrypt(plain: &[u8], recipients: &[Recipient], form: Form) -> Result<Vec<u8>> {
    let format = if form == Form::Armor {
        Format::AsciiArmor
    } else {
        Format::Binary
    };
    let encryptor =
        age::Encryptor::with_recipients(recipients.iter().map(|recipient| recipient as _))?;
    let mut writer = encryptor.wrap_output(ArmoredWriter::wrap_output(Vec::new(), format)?)?;
    writer.write_all(plain)?;
    let ciphertext = writer.finish()?.finish()?;
    Ok(if form == Form::Line {
        BASE64_STANDARD.encode(ciphertext).into_bytes()
    } else {
        ciphertext
    })
}

/// `ciphertext` in a form that the age crate reads.
fn binary_or_armor(ciphertext: &[u8]) -> Result<Cow<'_, [u8]>> {
    Ok(match Form::of(ciphertext) {
        (Form::Line, line) => Cow::Owned(BASE64_STANDARD.decode(line).context(DAMAGED)?),
        (_, bare) => Cow::Borrowed(bare),
    })
}

fn check_form(ciphertext: &[u8]) -> Result<()> {
    let mut binary = Vec::new();
    ArmoredReader::new(&*binary_or_armor(ciphertext)?)
        .read_to_end(&mut binary)
        .context(DAMAGED)?;
    let mut payload = &binary[..];
    age::Decryptor::new_buffered(&mut payload).map_err(|_| anyhow!(DAMAGED))?;
    let last_chunk = payload.chunks(CHUNK_BYTES).next_back().unwrap_or_default();
    ensure!(last_chunk.len() >= TAG_BYTES, DAMAGED);
    Ok(())
}

fn decrypt(ciphertext: &[u8], credentials: &Credentials) -> Result<Vec<u8>> {
    let identities = &credentials.age_identities;
    let ciphertext = binary_or_armor(ciphertext)?;
    let decryptor = age::Decryptor::new_buffered(ArmoredReader::new(&*ciphertext))
        .map_err(|_| anyhow!(UNREADABLE))?;
    let mut reader = decryptor.decrypt(identities.iter().map(|identity| identity as _)).map_err(|why| match why {
            DecryptError::NoMatchingKeys if identities.is_empty() => {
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
