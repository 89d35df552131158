//! Line-by-line differences between two versions of a file.

use std::time::Duration;

/// Past this, the diff that is shown is right but may not be the shortest.
const TIME_LIMIT: Duration = Duration::from_secs(2);

/// `bytes` as text, unless they are binary.
pub fn as_text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes)
        .ok()
        .filter(|text| !text.contains('\0'))
}

/// The hunks of a unified diff, without the lines that name the files.
pub fn unified(old: &str, new: &str) -> String {
    let diff = similar::TextDiff::configure()
        .timeout(TIME_LIMIT)
        .diff_lines(old, new);
    diff.unified_diff().to_string()
}
