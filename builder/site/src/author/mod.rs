//! Commands that write to a site for its author.

pub mod adopt;
pub mod new_host;
pub mod scaffold;

use anyhow::{Context, Result};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// Creates a file and its folder. It never replaces one.
fn create(path: &Path, mode: u32) -> Result<std::fs::File> {
    let made = std::fs::create_dir_all(path.with_file_name(""));
    let file = made.and_then(|()| {
        std::fs::File::options()
            .write(true)
            .create_new(true)
            .mode(mode)
            .open(path)
    });
    file.with_context(|| format!("cannot create {}", path.display()))
}

fn write_new(path: &Path, bytes: &[u8]) -> Result<()> {
    create(path, 0o666)?
        .write_all(bytes)
        .with_context(|| format!("cannot write {}", path.display()))
}

/// As YAML that reads back as this very text, with no reference in it.
fn yaml_text(text: &str) -> String {
    let is_word = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-./".contains(c))
        && imprint_data::typed::boolean(text).is_none()
        && !text.eq_ignore_ascii_case("null");
    if is_word {
        text.to_owned()
    } else {
        serde_json::Value::from(text.replace("${", r"\${")).to_string()
    }
}
