//! Small pieces of wording and quoting that messages, tables and scripts share.

use std::borrow::Cow;
use std::fmt::Debug;

/// What some editors put at the start of a UTF-8 file.
pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// How many names [`name_some`] gives.
pub const MAX_NAMES: usize = 5;
/// One long cell must not push a table's other rows off the screen.
const MAX_COLUMN_WIDTH: usize = 80;

/// "1 host", "2 hosts".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Names the first few of `total` things.
pub fn name_some(names: &[impl AsRef<str>], total: usize) -> String {
    let shown: Vec<&str> = names.iter().take(MAX_NAMES).map(AsRef::as_ref).collect();
    match total.saturating_sub(shown.len()) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// The name of an enum's variant, as a message writes it.
pub fn word(variant: impl Debug) -> String {
    format!("{variant:?}").to_lowercase()
}

/// Columns as wide as their widest cell.
pub fn table<const COLUMNS: usize>(rows: &[[String; COLUMNS]]) -> String {
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or_default()
    };
    let widths: [usize; COLUMNS] =
        std::array::from_fn(|column| width(column).min(MAX_COLUMN_WIDTH));
    let line = |row: &[String; COLUMNS]| {
        let cells = row
            .iter()
            .zip(widths)
            .take(COLUMNS - 1)
            .map(|(cell, width)| format!("{cell:width$}  "));
        cells
            .chain(row.last().cloned())
            .collect::<String>()
            .trim_end()
            .to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// Text from elsewhere, with nothing left in it that a terminal or a mail header would act on.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Whether a terminal or a browser would act on `character`, and not show it. The marks that
/// reverse the direction of text count, since they can make a line read as another.
pub fn is_hidden(character: char) -> bool {
    (character.is_control() && character != '\t')
        || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line with its control characters spelled out, such as `\u{1b}`.
pub fn escaped(text: &str) -> String {
    escaped_except(text, &[])
}

/// Like [`escaped`], for text that may have several lines.
pub fn escaped_lines(text: &str) -> String {
    escaped_except(text, &['\n'])
}

fn escaped_except(text: &str, kept: &[char]) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match is_hidden(character) && !kept.contains(&character) {
            true => shown.extend(character.escape_default()),
            false => shown.push(character),
        }
    }
    shown
}

/// Quotes `text` as one word for `sh`, whatever is in it.
pub fn single_quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// `bytes` without a byte-order mark in front.
pub fn strip_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes)
}

/// Removes a byte-order mark, and turns CRLF into LF.
pub fn normalize_newlines(bytes: &[u8]) -> Vec<u8> {
    let lines = strip_bom(bytes).split_inclusive(|&byte| byte == b'\n');
    let parts = lines.flat_map(|line| {
        line.strip_suffix(b"\r\n")
            .map_or([line, b""], |text| [text, b"\n"])
    });
    parts.flatten().copied().collect()
}

/// Adds a final newline to text that lacks one. Empty text stays empty.
pub fn ensure_final_newline(bytes: &mut Cow<'_, [u8]>) {
    if bytes.last().is_some_and(|last| *last != b'\n') {
        bytes.to_mut().push(b'\n');
    }
}
