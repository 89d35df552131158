//! Where the caller's private keys are.

use super::PrivateKeys;
use anyhow::{Context, Result, bail};
use std::path::{Path, PathBuf};
use std::{env, fs};

/// A key file, or the environment variable with its text.
pub enum KeySource {
    File(PathBuf),
    Environment,
}

impl KeySource {
    /// Holds the text of a key file. No program that imprint starts is given it.
    pub const VARIABLE: &str = imprint_site::settings::KEY_VARIABLE;

    /// The `--key` option if given, else the environment, else the default file.
    pub fn choose(option: Option<&Path>, fleet: &str) -> Result<Self> {
        match option {
            Some(path) => Ok(Self::File(path.to_owned())),
            None if env::var_os(Self::VARIABLE).is_some() => Ok(Self::Environment),
            None => Self::default_file(fleet).map(Self::File),
        }
    }

    /// `FLEET.key` in the user's configuration folder.
    pub fn default_file(fleet: &str) -> Result<PathBuf> {
        let folder = imprint_data::files::user_folder("XDG_CONFIG_HOME", ".config")
            .context("name a key file with --key")?;
        Ok(folder.join(format!("{}.key", fleet.replace('/', "-"))))
    }

    /// False only for a file that is missing.
    pub fn exists(&self) -> bool {
        !matches!(self, Self::File(path) if !path.exists())
    }

    /// Reads and parses the keys.
    pub fn read(&self) -> Result<PrivateKeys> {
        match self {
            Self::Environment => PrivateKeys::parse(&env::var(Self::VARIABLE).unwrap_or_default())
                .with_context(|| format!("{} must hold the text of a key file", Self::VARIABLE)),
            Self::File(path) if !self.exists() => {
                bail!(
                    "there is no key file {}; name one with --key, or set {}",
                    path.display(),
                    Self::VARIABLE
                )
            }
            Self::File(path) => {
                let read = || PrivateKeys::parse(&fs::read_to_string(path)?);
                read().with_context(|| format!("cannot use the key file {}", path.display()))
            }
        }
    }
}
