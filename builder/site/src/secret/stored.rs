//! Finds and rewrites the secrets in a site's files. Replacing one leaves every other byte of its
//! file alone.

use super::sources::age::{ARMOR_START, LINE_START};
use super::{Form, Recipient, Vault, encrypt};
use anyhow::{Context, Result};
use imprint_data::diagnostic::SourceFile;
use imprint_data::files::replace_durably;
use imprint_data::value::key_path;
use imprint_data::yaml::{self, Dialect, YamlNode};
use regex::bytes::Regex;
use std::fs;
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// Matches a `!secret` value. The second group is what separates the lines of armor: a line break
/// and indentation, or `\n` in quotes.
static VALUE: LazyLock<Regex> = LazyLock::new(|| {
    let armor = format!(r"{ARMOR_START}((?:\s|\\n)+)[^-]*-----END AGE ENCRYPTED FILE-----");
    Regex::new(&format!(
        r"!secret\b[^\n]*?\s*({armor}|{LINE_START}[A-Za-z0-9+/=]+)"
    ))
    .expect("the pattern is valid")
});

/// A `NAME.age` file, which is one secret, or a YAML file with any number of them.
pub struct SecretFile {
    pub path: PathBuf,
    bytes: Vec<u8>,
    secrets: Vec<LayerLocation>,
}

struct LayerLocation {
    range: Range<usize>,
    line_break: Option<String>,
}

/// Whether the name ends in `.age`.
pub fn is_age_file(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "age")
}

/// Every file of the site that has a secret.
pub fn find_all(site: &Path) -> Result<Vec<SecretFile>> {
    let mut found = Vec::new();
    for entry in walkdir::WalkDir::new(site)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|it| it.file_name() != ".git")
    {
        let entry = entry?;
        let is_yaml = entry
            .path()
            .extension()
            .is_some_and(|extension| extension == "yml" || extension == "yaml");
        if entry.file_type().is_file() && (is_yaml || is_age_file(entry.path())) {
            found.extend(Some(SecretFile::read(entry.path())?).filter(|file| file.count() > 0));
        }
    }
    Ok(found)
}

impl SecretFile {
    /// Reads a file, and finds the secrets in it.
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let place = |found: regex::bytes::Captures<'_>| {
            let line_break = found
                .get(2)
                .map(|text| String::from_utf8_lossy(text.as_bytes()).into_owned());
            Some(LayerLocation {
                range: found.get(1)?.range(),
                line_break,
            })
        };
        let secrets = match is_age_file(path) {
            true => vec![LayerLocation {
                range: 0..bytes.len(),
                line_break: None,
            }],
            false => VALUE.captures_iter(&bytes).filter_map(place).collect(),
        };
        Ok(Self {
            path: path.to_owned(),
            bytes,
            secrets,
        })
    }

    /// Narrows a YAML file to the secret at `key`, such as `db:password`, with or without
    /// `parameters:`.
    pub fn select(mut self, key: &str) -> Result<Self> {
        let text = str::from_utf8(&self.bytes)?;
        let source = SourceFile::new(self.path.display().to_string(), text);
        let root = yaml::parse(&source, Dialect::Native)?;
        let below = |node: &YamlNode| {
            key_path(key)
                .iter()
                .try_fold(node, |node, name| node.get(name))
                .map(|it| it.span.range())
        };
        let value = root
            .get("parameters")
            .and_then(below)
            .or_else(|| below(&root));
        let value = value.with_context(|| format!("{} has no `{key}`", self.path.display()))?;
        // The parser counts from after a byte order mark.
        let mark = text.len().saturating_sub(source.text().len());
        self.secrets.retain(|place| {
            place.range.start < value.end + mark && value.start + mark < place.range.end
        });
        anyhow::ensure!(
            self.count() == 1,
            "`{key}` in {} is not one `!secret` value",
            self.path.display()
        );
        Ok(self)
    }

    /// How many secrets it has.
    pub fn count(&self) -> usize {
        self.secrets.len()
    }

    /// The plain text of each secret, in the order of the file.
    pub fn decrypt(&self, vault: &Vault) -> Result<Vec<Vec<u8>>> {
        let open = |place: &LayerLocation| {
            let stored = &self.bytes[place.range.clone()];
            let plain = match &place.line_break {
                Some(line_break) => vault.open(
                    String::from_utf8_lossy(stored)
                        .replace(line_break, "\n")
                        .as_bytes(),
                ),
                None => vault.open(stored),
            };
            let line = || {
                1 + self.bytes[..place.range.start]
                    .iter()
                    .filter(|&&byte| byte == b'\n')
                    .count()
            };
            Ok(plain
                .with_context(|| format!("{}:{}", self.path.display(), line()))?
                .to_vec())
        };
        self.secrets.iter().map(open).collect()
    }

    /// Writes the file with one new plaintext for each of its secrets.
    pub fn write(&self, plaintexts: &[Vec<u8>], recipients: &[Recipient]) -> Result<()> {
        let mut bytes = self.bytes.clone();
        for (place, plain) in self.secrets.iter().zip(plaintexts).rev() {
            let mut ciphertext = encrypt(
                plain,
                recipients,
                Form::of(&self.bytes[place.range.clone()]).0,
            )?;
            if let Some(line_break) = &place.line_break {
                ciphertext = Vec::from_iter(str::from_utf8(&ciphertext)?.lines())
                    .join(line_break)
                    .into_bytes();
            }
            bytes.splice(place.range.clone(), ciphertext);
        }
        let write = || {
            replace_durably(
                &self.path,
                &bytes,
                self.path.metadata()?.permissions().mode() & 0o777,
            )
        };
        write().with_context(|| format!("cannot write {}", self.path.display()))
    }
}
