//! The one place where a secret becomes plain text.

use crate::memory_limit::without_limit;
use imprint_data::diagnostic::{Diagnostic, Span};
use imprint_data::value::{Map, Secret, SecretPart, Value};
use imprint_format::Digest;
use imprint_site::layer::SiteFile;
use imprint_site::secret::{Vault, check_ciphertext};
use regex::Regex;
use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock};

/// How the placeholder for a secret begins.
pub(crate) const PLACEHOLDER: &str = "<secret ";

/// A placeholder, even one that a template has put in capitals or escaped for JSON or HTML.
pub(crate) static PLACEHOLDER_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?i-u)(<|\\u003c|&lt;)secret [0-9a-f]+(>|\\u003e|&gt;)";
    Regex::new(pattern).expect("the pattern is valid")
});

/// Whether `text` has a placeholder. The pattern has a lock, which the memory limit must not meet.
pub(crate) fn has_placeholder(text: &str) -> bool {
    without_limit(|| PLACEHOLDER_PATTERN.is_match(text))
}

/// A placeholder that changes when `bytes` do. They must be no secret themselves.
pub(crate) fn placeholder_for(bytes: &[u8]) -> String {
    format!("{PLACEHOLDER}{}>", Digest::of(bytes).short())
}

/// What a secret turns into when it is rendered.
#[derive(Clone)]
pub enum SecretMode {
    /// Its plain text.
    Decrypt(Arc<Vault>),
    /// A placeholder that changes when the ciphertext does. This needs no key.
    Placeholders,
}

/// The secrets that went into something.
#[derive(Clone, Debug, Default)]
pub struct UsedSecrets {
    /// Where they are in the site.
    pub places: BTreeSet<String>,
    /// The values, but not the contents of files, for a host to blank in its output.
    pub values: BTreeSet<String>,
}

impl UsedSecrets {
    /// Adds the secrets of `other`.
    pub fn add(&mut self, other: &UsedSecrets) {
        self.places.extend(other.places.iter().cloned());
        self.values.extend(other.values.iter().cloned());
    }
}

impl SecretMode {
    pub(crate) fn has_key(&self) -> bool {
        matches!(self, Self::Decrypt(_))
    }

    /// The text of a `!secret` value. Its use is noted in `used`.
    pub fn secret(&self, secret: &Secret, used: &mut UsedSecrets) -> Result<String, Diagnostic> {
        self.reveal(secret, |text, span| {
            used.places.insert(span.place());
            used.values.extend(self.has_key().then(|| text.clone()));
            text
        })
    }

    /// The text of a `!secret` value, with each secret part as `show` returns it.
    pub(crate) fn reveal(
        &self,
        secret: &Secret,
        mut show: impl FnMut(String, &Span) -> String,
    ) -> Result<String, Diagnostic> {
        let mut text = String::new();
        for part in secret.parts() {
            match part {
                SecretPart::Plain(plain) => text.push_str(plain),
                SecretPart::Encrypted { armor, span } => {
                    let bytes = self
                        .open(armor.as_bytes())
                        .map_err(|problem| problem.at(span))?;
                    let not_text = || {
                        Diagnostic::error("this secret is not text")
                            .at(span)
                            .help("put it in a `.age` file")
                    };
                    let plain = str::from_utf8(&bytes).map_err(|_| not_text())?;
                    text.push_str(&show(plain.to_owned(), span));
                }
                SecretPart::Sensitive { value, span } => {
                    let plain = match self.has_key() {
                        true => value.to_string(),
                        false => unguessable_placeholder(&value.to_string()),
                    };
                    text.push_str(&show(plain, span));
                }
            }
        }
        Ok(text)
    }

    /// Text as it is, and anything else as JSON.
    pub fn text(&self, value: &Value, used: &mut UsedSecrets) -> Result<String, Diagnostic> {
        Ok(self.value(value, used)?.to_string())
    }

    fn value(&self, value: &Value, used: &mut UsedSecrets) -> Result<Value, Diagnostic> {
        match value {
            Value::Secret(secret) => {
                let text = self.secret(secret, used)?;
                let number = secret.number().filter(|_| self.has_key());
                Ok(number.map_or_else(|| text.into(), Value::clone))
            }
            Value::List(items) if value.contains_secret() => {
                items.iter().map(|item| self.value(item, used)).collect()
            }
            Value::Map(map) if value.contains_secret() => {
                let entries = map
                    .iter()
                    .map(|(key, value)| Ok((key.clone(), self.value(value, used)?)));
                entries.collect::<Result<Map, _>>().map(Value::Map)
            }
            plain => Ok(plain.clone()),
        }
    }

    pub(crate) fn file(
        &self,
        file: &SiteFile,
        used: &mut UsedSecrets,
    ) -> Result<Arc<[u8]>, Diagnostic> {
        used.places.insert(file.name.to_string());
        self.open(&super::item::read_whole(file)?)
            .map_err(|problem| problem.in_file(&*file.name))
    }

    fn open(&self, ciphertext: &[u8]) -> Result<Arc<[u8]>, Diagnostic> {
        match self {
            Self::Decrypt(vault) => vault
                .open(ciphertext)
                .map_err(|why| Diagnostic::error(format!("{why:#}"))),
            Self::Placeholders => {
                check_ciphertext(ciphertext)?;
                Ok(placeholder_for(ciphertext).into_bytes().into())
            }
        }
    }
}

/// The placeholder for a secret that has no ciphertext. A plain hash would confirm a guess, so this
/// one is keyed, and holds for one run only.
fn unguessable_placeholder(plain: &str) -> String {
    static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    format!("{PLACEHOLDER}{:012x}>", KEY.hash_one(plain) >> 16)
}
