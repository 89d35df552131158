//! `imprint revoke`.

use super::config::{MirrorOption, SiteConfig};
use super::print::{Format, describe, exit_code};
use crate::cli::error::Result;
use anyhow::Context;
use imprint_publish::keys::{KEYS_FILE, Keyring};
use imprint_publish::mirror::Mirror;
use imprint_publish::release::{Published, Publisher, Records, build, revoke};
use serde::Serialize;
use std::collections::BTreeSet;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// The host's name, in full or up to its first dot
    host: String,
    #[command(flatten)]
    mirror: MirrorOption,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Revoked {
    host: String,
    epoch: u32,
    secrets: BTreeSet<String>,
    release: Option<Published>,
}

impl Args {
    pub fn run(self, config: &SiteConfig) -> Result<ExitCode> {
        let keys = config.keyring()?;
        let mirror = config
            .location(self.mirror.mirror.as_deref())?
            .map(Mirror::open)
            .transpose()?;
        let publisher = mirror
            .as_ref()
            .map(|mirror| Publisher::open(mirror, &keys, config.lifetime()))
            .transpose()?;
        let (host, secrets) = self.find(config, &keys, publisher.as_ref())?;

        let epochs = publisher
            .as_ref()
            .map_or(&keys.public.revoked, |publisher| &publisher.journal.epochs);
        let epoch = epochs
            .get(&host)
            .map_or(Some(1), |epoch| epoch.checked_add(1))
            .context("the epochs are used up")?;
        let mut public = keys.public.clone();
        public.revoked.insert(host.clone(), epoch);
        public.save(&config.root)?;

        // An expired release is not signed again, so the next build is the one that revokes.
        let live = publisher.as_ref().filter(|publisher| {
            publisher.ledger.is_some()
                && publisher.head.as_ref().is_some_and(|it| !it.has_expired())
        });
        let release = live
            .map(|publisher| revoke::publish(publisher, &host, epoch))
            .transpose()?;
        let revoked = Revoked {
            host,
            epoch,
            secrets,
            release,
        };
        self.format.print(&revoked, || revoked.to_text())?;
        Ok(revoked
            .release
            .map_or(ExitCode::SUCCESS, |release| exit_code(release.outcome)))
    }

    /// The host's full name and its secrets. It may have left the site, or have reached no release yet.
    fn find(
        &self,
        config: &SiteConfig,
        keys: &Keyring,
        publisher: Option<&Publisher>,
    ) -> Result<(String, BTreeSet<String>)> {
        let published = |host: &str| revoke::exposed_secrets(publisher?, host);
        if let Some(secrets) = published(&self.host) {
            return Ok((self.host.clone(), secrets));
        }
        let site = config.site()?;
        let host = site.find_host(&self.host)?.to_string();
        if let Some(secrets) = published(&host) {
            return Ok((host, secrets));
        }
        let record = build::compile_only(&site, keys, &keys.public.revoked, &Records::new(), None)?
            .remove(&host);
        Ok((
            host,
            record
                .into_iter()
                .flat_map(|record| record.secrets)
                .collect(),
        ))
    }
}

impl Revoked {
    fn to_text(&self) -> String {
        let Self {
            host,
            epoch,
            secrets,
            release,
        } = self;
        let release = release.as_ref().map_or_else(
            || "its old token stops working with the next build".into(),
            describe,
        );
        let secrets = match secrets.is_empty() {
            true => "it could read no secrets".to_owned(),
            false => secrets.iter().fold(
                "it could read these secrets; change them:".to_owned(),
                |text, it| text + "\n  " + it,
            ),
        };
        format!("revoked {host} (epoch {epoch}); commit {KEYS_FILE}\n{release}\n{secrets}")
    }
}
