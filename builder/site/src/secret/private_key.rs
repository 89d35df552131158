//! Recognises the private keys that no host may be sent in plain text.

use imprint_data::diagnostic::Diagnostic;
use regex::bytes::Regex;
use std::sync::LazyLock;

/// An age identity, or any other line of imprint's key file.
static PRIVATE_KEY: LazyLock<Regex> = LazyLock::new(|| {
    let identity = "AGE-SECRET-KEY-(PQ-)?1[0-9A-Z]{58}";
    let part = r"\b(signer|refresher|recovery|sealing|status)[ \t]+[A-Za-z0-9+/_-]{43}=?(\s|$)";
    Regex::new(&format!("(?-u){identity}|{part}")).expect("the pattern is valid")
});

/// Fails if `bytes`, which come from `place`, have a private key in them. The error quotes nothing.
pub fn check_no_private_key(bytes: &[u8], place: &str) -> Result<(), Diagnostic> {
    if !PRIVATE_KEY.is_match(bytes) {
        return Ok(());
    }
    Err(Diagnostic::error("this would send hosts a private key of imprint or age")
        .in_file(place)
        .help("move it out of the site, and replace the key if it was committed; if a host needs it, use `imprint secret encrypt`"))
}
