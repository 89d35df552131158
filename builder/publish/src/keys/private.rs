//! The private key file: one part a line, so that any choice of lines is a key file too.
//!
//! ```text
//! signer BASE64
//! sealing BASE64
//! AGE-SECRET-KEY-1...
//! ```

use super::public::fingerprint;
use age::secrecy::ExposeSecret;
use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::ValueEnum;
use imprint_format::keys::{PublicKey, SigningKey};
use imprint_format::seal::{Key, Sealer};
use imprint_site::secret::{Identity, new_identity, recipient_of};
use std::fmt;
use std::fs::{DirBuilder, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

const AGE_PREFIX: &str = "AGE-SECRET-KEY-";

/// A kind of private key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Part {
    /// Signs releases and changes of keys
    Signer,
    /// Extends the life of the current release, and nothing else
    Refresher,
    /// Approves new signers when the old ones are lost
    Recovery,
    /// Encrypts the mirror; every host's key comes from it
    Sealing,
    /// Reads check-ins, and nothing else
    Status,
    /// Decrypts the site's secrets
    Secrets,
}

impl Part {
    fn signs(self) -> bool {
        matches!(self, Self::Signer | Self::Refresher | Self::Recovery)
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value()
            .map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}

/// The content of a key file.
#[derive(Clone, Default)]
pub struct PrivateKeys {
    keys: Vec<(Part, Key)>,
    identities: Vec<Identity>,
}

impl PrivateKeys {
    /// One new key, and the text that stands for it in `keys.yml`.
    pub fn generate(part: Part, fleet: &str) -> Result<(Self, String)> {
        if part == Part::Secrets {
            let identity = new_identity();
            let public = recipient_of(&identity);
            return Ok((
                Self {
                    keys: Vec::new(),
                    identities: vec![identity],
                },
                public,
            ));
        }
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes)?;
        let key = Key::from_bytes(bytes);
        let public = public_text(part, &key, fleet);
        Ok((
            Self {
                keys: vec![(part, key)],
                identities: Vec::new(),
            },
            public,
        ))
    }

    /// The private key that belongs to `public`, an entry of `keys.yml`, if it is here.
    pub fn private_key_for(&self, part: Part, public: &str, fleet: &str) -> Option<Self> {
        if part == Part::Secrets {
            let identity = self
                .identities
                .iter()
                .find(|identity| recipient_of(identity) == public)?;
            return Some(Self {
                keys: Vec::new(),
                identities: vec![identity.clone()],
            });
        }
        let sealing = self.of(Part::Sealing).filter(|_| part == Part::Status);
        let derived = sealing.map(|secret| Sealer::new(fleet, secret.clone()).status_key());
        let key = self
            .of(part)
            .cloned()
            .chain(derived)
            .find(|key| public_text(part, key, fleet) == public)?;
        Some(Self {
            keys: vec![(part, key)],
            identities: Vec::new(),
        })
    }

    /// Reads a key file. Errors never quote its text.
    pub fn parse(text: &str) -> Result<Self> {
        let mut parsed = Self::default();
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            parsed
                .parse_line(line)
                .ok_or_else(|| anyhow!("line {number} is not a private key of imprint"))?;
        }
        ensure!(
            !parsed.keys.is_empty() || !parsed.identities.is_empty(),
            "it holds no key"
        );
        Ok(parsed)
    }

    fn parse_line(&mut self, line: &str) -> Option<()> {
        let mut words = line
            .split_whitespace()
            .take_while(|word| !word.starts_with('#'));
        while let Some(word) = words.next() {
            if word.starts_with(AGE_PREFIX) {
                self.identities.push(word.parse().ok()?);
            } else {
                let part = Part::from_str(word, false)
                    .ok()
                    .filter(|part| *part != Part::Secrets)?;
                self.keys.push((part, Key::parse(words.next()?).ok()?));
            }
        }
        Some(())
    }

    /// Adds the keys of `other`.
    pub fn merge(&mut self, other: Self) {
        self.keys.extend(other.keys);
        self.identities.extend(other.identities);
    }

    /// Whether there is a key of this kind.
    pub fn has(&self, part: Part) -> bool {
        self.of(part).next().is_some() || part == Part::Secrets && !self.identities.is_empty()
    }

    /// The keys of one kind.
    pub fn of(&self, part: Part) -> impl Iterator<Item = &Key> {
        self.keys
            .iter()
            .filter(move |(kind, _)| *kind == part)
            .map(|(_, key)| key)
    }

    pub(crate) fn identities(&self) -> &[Identity] {
        &self.identities
    }

    /// The signing keys whose public halves are listed.
    pub(crate) fn signing_keys_for(
        &self,
        wanted: &[PublicKey],
    ) -> impl Iterator<Item = SigningKey> {
        let seeds = self.keys.iter().filter(|(part, _)| part.signs());
        seeds
            .map(|(_, seed)| SigningKey::from_seed(seed))
            .filter(|key| wanted.contains(&key.public()))
    }

    /// The text of a key file with these keys.
    pub fn expose(&self) -> String {
        let keys = self
            .keys
            .iter()
            .map(|(part, key)| format!("{part} {}\n", key.expose()));
        keys.chain(
            self.identities
                .iter()
                .map(|identity| format!("{}\n", identity.to_string().expose_secret())),
        )
        .collect()
    }

    /// Writes a new key file. It refuses to replace a file, or to write inside the site.
    pub fn create(&self, path: &Path, site: &Path, fleet: &str) -> Result<()> {
        let path = std::path::absolute(path)?;
        check_outside(&path, site)?;
        let folder = path.with_file_name("");
        let create = || {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(&folder)?;
            let mut file = File::options()
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(&path)?;
            write!(
                file,
                "# Private keys of the imprint fleet {fleet:?}. Never commit them.\n{}",
                self.expose()
            )?;
            file.sync_all()?;
            File::open(&folder)?.sync_all()
        };
        create().map_err(|why| match why.kind() {
            ErrorKind::AlreadyExists => anyhow!(
                "{} exists, and a key file is never overwritten",
                path.display()
            ),
            _ => anyhow!("cannot write {}: {why}", path.display()),
        })
    }

    /// Adds these keys to a key file. The old ones stay, as they must sign the change.
    pub fn append(&self, path: &Path, site: &Path) -> Result<()> {
        check_outside(&std::path::absolute(path)?, site)?;
        let append = || {
            let mut file = File::options().append(true).open(path)?;
            file.write_all(format!("\n{}", self.expose()).as_bytes())?;
            file.sync_all()
        };
        append().with_context(|| format!("cannot add to {}", path.display()))
    }
}

fn public_text(part: Part, key: &Key, fleet: &str) -> String {
    match part {
        Part::Sealing => fingerprint(&Sealer::new(fleet, key.clone()).status_key()),
        Part::Status => fingerprint(key),
        _ => SigningKey::from_seed(key).public().to_string(),
    }
}

fn check_outside(path: &Path, site: &Path) -> Result<()> {
    let mut resolved = PathBuf::new();
    for component in path.components() {
        match component {
            std::path::Component::ParentDir => drop(resolved.pop()),
            _ => resolved.push(component),
        }
        resolved = resolved.canonicalize().unwrap_or(resolved);
    }
    if resolved.starts_with(site.canonicalize()?) {
        bail!(
            "{} is inside the site, where it could be committed; keep private keys elsewhere",
            path.display()
        );
    }
    Ok(())
}
