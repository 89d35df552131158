//! The kinds of ciphertext that a secret may be. Each is a module with a [`SecretSource`], and one
//! line in [`SOURCES`].

pub(super) mod age;

use anyhow::{Context, Result};
use imprint_data::diagnostic::Diagnostic;

const SOURCES: &[SecretSource] = &[age::SOURCE];

/// How to recognise and decrypt one kind of ciphertext.
struct SecretSource {
    /// Whether the bytes are of this kind. It needs no key, so `check` and `diff` can ask too.
    recognises: fn(&[u8]) -> bool,
    /// Finds whatever damage shows without a key.
    check_form: fn(&[u8]) -> Result<()>,
    /// Its errors are shown to the user, so they must hold no part of the secret or the key.
    decrypt: fn(&[u8], &Credentials) -> Result<Vec<u8>>,
}

/// What the caller has to decrypt with.
#[derive(Default)]
pub(super) struct Credentials {
    pub age_identities: Vec<age::Identity>,
}

/// The error for bytes that are no ciphertext that imprint can read.
const UNREADABLE: &str =
    "the secret is not age-encrypted, or is damaged; `imprint secret encrypt` makes one";

fn source_of(ciphertext: &[u8]) -> Option<&'static SecretSource> {
    SOURCES
        .iter()
        .find(|source| (source.recognises)(ciphertext))
}

/// Fails unless the bytes have the form of a whole secret. That is all that can be told without a key.
pub fn check_ciphertext(ciphertext: &[u8]) -> Result<(), Diagnostic> {
    match source_of(ciphertext) {
        Some(source) => {
            (source.check_form)(ciphertext).map_err(|why| Diagnostic::error(why.to_string()))
        }
        None => Err(Diagnostic::error(
            "the secret is not age-encrypted; `imprint secret encrypt` makes one",
        )),
    }
}

pub(super) fn decrypt(ciphertext: &[u8], credentials: &Credentials) -> Result<Vec<u8>> {
    let source = source_of(ciphertext).context(UNREADABLE)?;
    (source.decrypt)(ciphertext, credentials)
}
