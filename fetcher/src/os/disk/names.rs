//! File names as text, whatever bytes they hold.
//!
//! Anyone who can write to a managed folder can make a name with a line break or bad UTF-8 in it.
//! Each such byte stands in a path for one of the last 256 private-use characters of Unicode, so
//! that the file can be listed, saved, removed and put back like any other.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;

const FIRST: u32 = 0x10_FF00;

pub fn to_text(name: &[u8]) -> String {
    let stand_in =
        |byte: u8| char::from_u32(FIRST + u32::from(byte)).unwrap_or(char::REPLACEMENT_CHARACTER);
    let mut text = String::with_capacity(name.len());
    for chunk in name.utf8_chunks() {
        for letter in chunk.valid().chars() {
            if letter.is_ascii_control() || byte_of(letter).is_some() {
                text.extend(letter.encode_utf8(&mut [0; 4]).bytes().map(stand_in));
            } else {
                text.push(letter);
            }
        }
        text.extend(chunk.invalid().iter().copied().map(stand_in));
    }
    text
}

pub fn from_text(text: &str) -> Cow<'_, OsStr> {
    if text.is_ascii() {
        return OsStr::new(text).into();
    }
    let mut name = Vec::with_capacity(text.len());
    for letter in text.chars() {
        match byte_of(letter) {
            Some(byte) => name.push(byte),
            None => name.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    OsString::from_vec(name).into()
}

/// The byte that `letter` stands for, if it stands for one.
pub fn byte_of(letter: char) -> Option<u8> {
    u8::try_from(u32::from(letter).checked_sub(FIRST)?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::ffi::OsStrExt;

    #[test]
    fn every_name_comes_back_and_is_a_valid_path() {
        let pairs = (1..=255).flat_map(|one| (1..=255).map(move |other| vec![b'x', one, other]));
        for name in pairs
            .chain(["grüße\u{10FF41}".into()])
            .filter(|name| !name.contains(&b'/'))
        {
            let text = to_text(&name);
            assert_eq!(from_text(&text).as_bytes(), name);
            assert!(
                format!("/{text}")
                    .parse::<imprint_format::HostPath>()
                    .is_ok(),
                "{name:?}"
            );
        }
    }
}
