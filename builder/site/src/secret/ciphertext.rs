//! The three ways of writing an age file, and encrypting to each.

use super::Recipient;
use age::armor::{ArmoredWriter, Format};
use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use imprint_data::text::without_mark;
use std::io::Write;

pub(super) const ARMOR_START: &str = "-----BEGIN AGE ENCRYPTED FILE-----";
/// How the base64 of every age file starts.
pub(super) const LINE_START: &str = "YWdlLWVuY3J5cHRpb24u";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Binary,
    Armor,
    /// The binary form in base64, which fits into YAML at any indentation.
    Line,
}

impl Form {
    /// Also returns the ciphertext without what editors put before text.
    pub fn of(ciphertext: &[u8]) -> (Self, &[u8]) {
        let bare = without_mark(ciphertext).trim_ascii_start();
        if bare.starts_with(ARMOR_START.as_bytes()) {
            (Self::Armor, bare)
        } else if bare.starts_with(LINE_START.as_bytes()) {
            (Self::Line, bare.trim_ascii_end())
        } else {
            (Self::Binary, ciphertext)
        }
    }
}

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
