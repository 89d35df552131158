//! Finding a site's settings, keys and mirror.

use super::print::warn;
use crate::cli;
use crate::cli::error::{Error, Result, ensure};
use anyhow::Context;
use imprint_data::typed::{self, Duration};
use imprint_publish::keys::{KEYS_FILE, KeySource, Keyring, PrivateKeys, PublicKeys};
use imprint_publish::mirror::{Location, Mirror};
use imprint_site::settings::Settings;
use imprint_site::{Site, SiteOptions};
use std::path::PathBuf;
use std::sync::Arc;

const DEFAULT_LIFETIME: u64 = 30 * 86_400;

/// A site's settings and keys. Most of these commands need no more of it.
pub struct SiteConfig {
    pub root: PathBuf,
    pub settings: Settings,
    pub key_file: Option<PathBuf>,
    site_options: SiteOptions,
}

#[derive(clap::Args)]
pub struct MirrorOption {
    /// The mirror [default: `mirror` in imprint.yml]
    #[arg(long, value_name = "DIR-or-URL")]
    pub mirror: Option<String>,
}

impl SiteConfig {
    /// Finds the site and reads `imprint.yml`.
    pub fn new(context: &cli::Context) -> Result<Self> {
        let root = &context.site;
        let root = root
            .canonicalize()
            .with_context(|| format!("cannot find the site {}", root.display()))?;
        Ok(Self {
            settings: Settings::read(&root)?,
            root,
            key_file: context.key.clone(),
            site_options: context.options(),
        })
    }

    /// Opens the whole site.
    pub fn site(&self) -> Result<Arc<Site>> {
        Ok(Site::open(&self.root, &self.site_options)?)
    }

    /// Reads `keys.yml`.
    pub fn public_keys(&self) -> Result<PublicKeys> {
        let hint = "`imprint keys new` makes it, and -C names another site";
        ensure!(
            self.root.join(KEYS_FILE).exists(),
            "{} has no {KEYS_FILE}; {hint}",
            self.root.display()
        );
        imprint_site::layer::within_site(&self.root, KEYS_FILE)?;
        let public: PublicKeys = typed::read(&self.root, KEYS_FILE)?;
        if let Some(name) = &self.settings.name {
            let fleet = &public.fleet;
            ensure!(
                name == fleet,
                "the site is named `{name}`, but its keys and hosts are those of the fleet `{fleet}`"
            );
        }
        Ok(public)
    }

    /// Where the caller's private keys are.
    pub fn key_source(&self, public: &PublicKeys) -> Result<KeySource> {
        Ok(KeySource::choose(self.key_file.as_deref(), &public.fleet)?)
    }

    /// Empty for somebody who has named no key and has none in the usual place.
    pub fn private_keys_if_any(&self, public: &PublicKeys) -> Result<PrivateKeys> {
        let source = self.key_source(public)?;
        if self.key_file.is_some() || source.exists() {
            Ok(source.read()?)
        } else {
            Ok(PrivateKeys::default())
        }
    }

    /// Reads the public and private keys, and warns of a change that lacks signatures.
    pub fn keyring(&self) -> Result<Keyring> {
        let public = self.public_keys()?;
        let private = self.key_source(&public)?.read()?;
        let keys = Keyring::new(public, private)?;
        if let Some(pending) = keys.chain.pending() {
            warn(format_args!(
                "key set {} is not in force yet; it waits for `imprint keys sign`",
                pending.unverified().version
            ));
        }
        Ok(keys)
    }

    /// A folder on the command line is relative to the working folder, and one in `imprint.yml` to the site.
    pub fn location(&self, stated: Option<&str>) -> Result<Option<Location>> {
        let default = || {
            self.settings
                .mirror
                .as_deref()
                .map(|text| Location::parse(text, &self.root))
        };
        Ok(stated
            .map(Location::from_argument)
            .or_else(default)
            .transpose()?)
    }

    /// Opens the mirror that the option or `imprint.yml` names.
    pub fn mirror(&self, option: &MirrorOption) -> Result<Mirror> {
        let location = self
            .location(option.mirror.as_deref())?
            .ok_or_else(|| missing_option("--mirror", "mirror"))?;
        Ok(Mirror::open(location)?)
    }

    /// How long a head is good for, in seconds.
    pub fn lifetime(&self) -> u64 {
        self.settings
            .expires
            .map_or(DEFAULT_LIFETIME, Duration::seconds)
    }
}

/// The usage error for an option that is neither given nor set in `imprint.yml`.
pub fn missing_option(option: &str, setting: &str) -> Error {
    let text = format!("{option} is needed, since imprint.yml has no `{setting}`\n");
    Error::Usage(clap::Error::raw(
        clap::error::ErrorKind::MissingRequiredArgument,
        text,
    ))
}
