//! `imprint keys`.

use super::config::SiteConfig;
use super::print::{AWAITS_SIGNATURES, Format, warn};
use crate::cli::error::{Result, bail, ensure};
use anstream::{print, println};
use anyhow::Context;
use clap::ValueEnum;
use imprint_data::text::table;
use imprint_publish::keys::{Chain, KEYS_FILE, KeySource, Keyring, Part, PrivateKeys, PublicKeys};
use serde_json::json;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Keys {
    /// Make a fleet's keys: the private ones in a key file, the public ones in keys.yml
    #[command(after_help = "Example:\n  imprint --key ~/fleet.key keys new")]
    New,
    /// Show the keys of keys.yml, and which of them the key file has
    #[command(after_help = "Example:\n  imprint keys list --json")]
    List(Format),
    /// Give out some parts of the key file
    #[command(
        after_help = "Example:\n  imprint keys export signer sealing secrets | gh secret set IMPRINT_KEY"
    )]
    Export {
        /// Those to give out
        #[arg(required = true)]
        parts: Vec<Part>,
        /// Write a new key file, and print nothing
        #[arg(long, value_name = "FILE")]
        to: Option<PathBuf>,
    },
    /// Add a signer, a refresher, a recovery key or a reader of secrets
    #[command(
        after_help = "Example:\n  imprint keys add recovery safe --to /media/usb/recovery.key"
    )]
    Add {
        /// What the key is for
        kind: Part,
        /// What keys.yml is to call it
        name: String,
        /// Make the key, and write its private half to this new file
        #[arg(long, value_name = "FILE", required_unless_present = "public")]
        to: Option<PathBuf>,
        /// The public half of a key that exists
        #[arg(
            long,
            value_name = "KEY",
            conflicts_with = "to",
            allow_hyphen_values = true
        )]
        public: Option<String>,
    },
    /// Remove a key
    #[command(after_help = "Example:\n  imprint keys remove signer laptop")]
    Remove {
        /// What the key is for
        kind: Part,
        /// Its name in keys.yml
        name: String,
    },
    /// Replace a key with a new one, which is added to the key file
    #[command(after_help = "Example:\n  imprint keys rotate signer")]
    Rotate {
        /// What the key is for
        #[arg(default_value = "signer")]
        kind: Part,
        /// Which one [default: the one that the key file has]
        name: Option<String>,
    },
    /// Set how many signers each release needs
    #[command(after_help = "Example:\n  imprint keys threshold 2")]
    Threshold {
        /// How many must sign
        signers: NonZeroUsize,
    },
    /// Add your signature to a change of keys.yml
    #[command(after_help = "Example:\n  imprint --key ~/second.key keys sign")]
    Sign,
}

impl Keys {
    pub fn run(self, config: &SiteConfig) -> Result<ExitCode> {
        match self {
            Self::New => new(config),
            Self::List(format) => list(config, &format),
            Self::Export { parts, to } => export(config, &parts, to),
            Self::Add {
                kind,
                name,
                to,
                public,
            } => add(config, kind, &name, to, public),
            Self::Remove { kind, name } => {
                change(config, kind, |public| Ok(public.remove(kind, &name)?))
            }
            Self::Rotate { kind, name } => rotate(config, kind, name),
            Self::Threshold { signers } => change(config, Part::Signer, |public| {
                public.threshold = signers;
                Ok(())
            }),
            Self::Sign => sign(config),
        }
    }
}

fn new(config: &SiteConfig) -> Result<ExitCode> {
    let root = &config.root;
    ensure!(
        root.join(KEYS_FILE).symlink_metadata().is_err(),
        "{KEYS_FILE} exists, and new keys would lock out every host; `imprint keys rotate` replaces one safely"
    );
    let folder_name = || {
        root.file_name()
            .and_then(|name| name.to_str())
            .map(str::to_owned)
    };
    let fleet = config
        .settings
        .name
        .clone()
        .or_else(folder_name)
        .context("give the site a `name` in imprint.yml")?;
    let path = config
        .key_file
        .clone()
        .map_or_else(|| KeySource::default_file(&fleet), Ok)?;
    let (public, private) = PublicKeys::generate(&fleet)?;
    private.create(&path, root, &fleet)?;
    public.save(root)?;
    println!("wrote the private keys to {}; back them up", path.display());
    println!("wrote the public keys to {KEYS_FILE}; commit it");
    Ok(ExitCode::SUCCESS)
}

fn list(config: &SiteConfig, format: &Format) -> Result<ExitCode> {
    let public = config.public_keys()?;
    let chain = public.chain()?;
    let private = config.private_keys_if_any(&public)?;
    let keys = Part::value_variants()
        .iter()
        .flat_map(|&kind| public.named(kind).into_iter().map(move |key| (kind, key)));
    let keys: Vec<_> = keys
        .map(|(kind, (name, key))| {
            (
                kind,
                name,
                private.private_key_for(kind, &key, &public.fleet).is_some(),
                key,
            )
        })
        .collect();
    let rows = keys
        .iter()
        .map(|(kind, name, held, key)| json!({"kind": kind.to_string(), "name": name, "public": key, "held": held}));
    let version = chain.keys().version;
    let pending = chain.pending().is_some();
    let value = json!({
        "fleet": public.fleet, "key_set": version, "pending": pending, "threshold": public.threshold,
        "keys": Vec::from_iter(rows), "revoked": public.revoked,
    });
    format.print(&value, || {
        let row = |(kind, name, held, key): &(Part, String, bool, String)| {
            [
                kind.to_string(),
                name.clone(),
                key.clone(),
                if *held { "held" } else { "" }.to_owned(),
            ]
        };
        let pending = if pending {
            ", with a change that waits for signatures"
        } else {
            ""
        };
        let rows = table(&Vec::from_iter(keys.iter().map(row)));
        format!(
            "fleet {}, threshold {}, key set {version}{pending}\n{rows}",
            public.fleet, public.threshold
        )
    })?;
    Ok(ExitCode::SUCCESS)
}

fn export(config: &SiteConfig, parts: &[Part], to: Option<PathBuf>) -> Result<ExitCode> {
    let keys = config.keyring()?;
    let mut chosen = PrivateKeys::default();
    for &part in parts {
        let held = keys.held(part);
        if held.is_empty() {
            return Err(keys.missing_part_error(part).into());
        }
        held.into_iter()
            .for_each(|(_, private_key)| chosen.merge(private_key));
    }
    match to {
        Some(path) => chosen.create(&path, &config.root, keys.fleet())?,
        None => print!("{}", chosen.expose()),
    }
    Ok(ExitCode::SUCCESS)
}

fn add(
    config: &SiteConfig,
    kind: Part,
    name: &str,
    to: Option<PathBuf>,
    given: Option<String>,
) -> Result<ExitCode> {
    let mut public = config.public_keys()?;
    let mut private = config.private_keys_if_any(&public)?;
    ensure!(
        !public.named(kind).contains_key(name),
        "{KEYS_FILE} has a `{kind}` key named `{name}` already"
    );
    let (made, key) = given.map_or_else(
        || PrivateKeys::generate(kind, &public.fleet),
        |key| Ok((PrivateKeys::default(), key)),
    )?;
    public.insert(kind, name, &key)?;
    private.merge(made.clone());
    let chain = public.sign(&private)?;
    to.map(|path| made.create(&path, &config.root, &public.fleet))
        .transpose()?;
    save(config, &public, &chain, kind)
}

fn rotate(config: &SiteConfig, kind: Part, name: Option<String>) -> Result<ExitCode> {
    ensure!(
        kind != Part::Status,
        "the status key comes from the sealing secret, and changes only with it"
    );
    let public = config.public_keys()?;
    let source = config.key_source(&public)?;
    let KeySource::File(path) = &source else {
        bail!("the new key is added to the key file, so name that with --key")
    };
    let keys = Keyring::new(public, source.read()?)?;
    let held = keys.held(kind);
    let Keyring {
        mut public,
        mut private,
        chain,
    } = keys;
    let (made, key) = PrivateKeys::generate(kind, &public.fleet)?;
    if kind == Part::Sealing {
        public.sealing.fingerprint = key;
        public.sealing.since = chain.keys().version + 1;
    } else {
        let name = match (name, &held[..]) {
            (Some(name), _) => name,
            (None, [(name, _)]) => name.clone(),
            (None, _) => {
                bail!("say which `{kind}` key to replace; `imprint keys list` has their names")
            }
        };
        public.remove(kind, &name)?;
        public.insert(kind, &name, &key)?;
    }
    private.merge(made.clone());
    let chain = public.sign(&private)?;
    made.append(path, &config.root)?;
    println!(
        "added the new key to {}; export it to wherever the old one was used",
        path.display()
    );
    save(config, &public, &chain, kind)
}

fn sign(config: &SiteConfig) -> Result<ExitCode> {
    let mut public = config.public_keys()?;
    let private = config.key_source(&public)?.read()?;
    let before = public.chain()?.to_texts();
    let chain = public.sign(&private)?;
    if chain.to_texts() == before && chain.pending().is_none() {
        println!("nothing waits for a signature");
        return Ok(ExitCode::SUCCESS);
    }
    ensure!(
        chain.to_texts() != before,
        "this key has no signature to add; the change waits for other signers"
    );
    save(config, &public, &chain, Part::Signer)
}

fn change(
    config: &SiteConfig,
    kind: Part,
    edit: impl FnOnce(&mut PublicKeys) -> Result<()>,
) -> Result<ExitCode> {
    let mut public = config.public_keys()?;
    edit(&mut public)?;
    let chain = public.sign(&config.private_keys_if_any(&public)?)?;
    save(config, &public, &chain, kind)
}

fn save(config: &SiteConfig, public: &PublicKeys, chain: &Chain, kind: Part) -> Result<ExitCode> {
    public.save(&config.root)?;
    if kind == Part::Secrets {
        println!("wrote {KEYS_FILE}; run `imprint secret rekey`, then commit");
        return Ok(ExitCode::SUCCESS);
    }
    if kind == Part::Sealing {
        warn("every host needs a new token before it can read the next release");
    }
    match chain.pending() {
        Some(pending) => {
            println!(
                "wrote {KEYS_FILE}; key set {} waits for others to run `imprint keys sign`",
                pending.unverified().version
            );
            Ok(AWAITS_SIGNATURES.into())
        }
        None => {
            println!(
                "wrote {KEYS_FILE}; commit it, and hosts follow key set {} from the next build",
                chain.keys().version
            );
            Ok(ExitCode::SUCCESS)
        }
    }
}
