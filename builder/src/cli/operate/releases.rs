//! `imprint revert`, `refresh`, `gc` and `export`.

use super::build::UrgentOption;
use super::config::{MirrorOption, SiteConfig};
use super::print::{Format, warn, warn_of_expiry};
use crate::cli::error::Result;
use anyhow::Context;
use imprint_data::text::count;
use imprint_data::typed::Duration;
use imprint_publish::clock;
use imprint_publish::release::gc::{Retention, collect};
use imprint_publish::release::revert::Crossing;
use imprint_publish::release::{LiveHead, MAX_RENEWAL, Publisher, export, revert};
use indicatif::HumanBytes;
use serde_json::json;
use std::io::BufWriter;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Revert {
    /// The release to go back to [default: the one before the last change]
    serial: Option<u64>,
    /// Go back even across an irreversible step
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    urgent: UrgentOption,
    #[command(flatten)]
    mirror: MirrorOption,
    #[command(flatten)]
    format: Format,
}

impl Revert {
    pub fn run(self, config: &SiteConfig) -> Result<ExitCode> {
        let mirror = config.mirror(&self.mirror)?;
        let keys = config.keyring()?;
        let publisher = Publisher::open(&mirror, &keys, config.lifetime())?;
        let crossing = if self.force {
            Crossing::Forced
        } else {
            Crossing::Refused
        };
        self.format.print_published(&revert::publish(
            &publisher,
            self.serial,
            crossing,
            self.urgent.urgency(),
        )?)
    }
}

#[derive(clap::Args)]
pub struct Refresh {
    /// For how long from now, up to a year [default: `expires` in imprint.yml, else 30d]
    #[arg(long, value_name = "DURATION")]
    expires: Option<Duration>,
    #[command(flatten)]
    mirror: MirrorOption,
    #[command(flatten)]
    format: Format,
}

impl Refresh {
    pub fn run(self, config: &SiteConfig) -> Result<ExitCode> {
        let mirror = config.mirror(&self.mirror)?;
        let keys = config.keyring()?;
        let head = LiveHead::require(&mirror, &keys)?;
        let lifetime = self.expires.map_or(config.lifetime(), Duration::seconds);
        if lifetime > MAX_RENEWAL {
            warn("a renewal lasts a year at most");
        }
        let expires = head.renew(&mirror, &keys, lifetime, None)?;
        let serial = head.head().serial;
        let text = || {
            format!(
                "release {serial} is good until {}",
                clock::timestamp(expires)
            )
        };
        self.format
            .print(&json!({"serial": serial, "expires": expires}), text)?;
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(clap::Args)]
pub struct Gc {
    /// How many of the newest releases to keep
    #[arg(long, value_name = "COUNT", default_value = "20")]
    keep: NonZeroUsize,
    /// Also keep every release that was live within this time
    #[arg(long, value_name = "DURATION")]
    keep_for: Option<Duration>,
    /// Only say what would be removed
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    mirror: MirrorOption,
    #[command(flatten)]
    format: Format,
}

impl Gc {
    pub fn run(self, config: &SiteConfig) -> Result<ExitCode> {
        let retention = Retention {
            releases: self.keep.get(),
            seconds: self
                .keep_for
                .map(Duration::seconds)
                .filter(|seconds| *seconds > 0),
        };
        let summary = collect(
            &config.mirror(&self.mirror)?,
            &config.keyring()?,
            &retention,
            self.dry_run,
        )?;
        self.format.print(&summary, || {
            let [removed, kept] = [summary.removed, summary.kept].map(|amount| {
                format!(
                    "{} ({})",
                    count(amount.objects, "object"),
                    HumanBytes(amount.bytes)
                )
            });
            let verb = if self.dry_run {
                "would remove"
            } else {
                "removed"
            };
            format!(
                "{verb} {removed}; {kept} stay for {}",
                count(summary.releases, "release")
            )
        })?;
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(clap::Args)]
pub struct Export {
    /// The host's name, in full or up to its first dot
    host: String,
    /// The file to write, for `fetch switch --from`
    #[arg(long, value_name = "FILE")]
    to: PathBuf,
    #[command(flatten)]
    mirror: MirrorOption,
    #[command(flatten)]
    format: Format,
}

impl Export {
    pub fn run(self, config: &SiteConfig) -> Result<ExitCode> {
        let mirror = config.mirror(&self.mirror)?;
        let keys = config.keyring()?;
        let site = config.site()?;
        let host = site.find_host(&self.host)?;
        let head = LiveHead::require(&mirror, &keys)?;
        warn_of_expiry(&head);
        let write = |file: &std::fs::File| {
            export::export(&mirror, &keys, &head, host, BufWriter::new(file))
        };
        let amount = imprint_data::files::write_durably(&self.to, 0o644, write)
            .with_context(|| format!("cannot export to {}", self.to.display()))?;
        let serial = head.head().serial;
        let expires = head.trusted().expires();
        self.format.print(
            &json!({"host": host, "serial": serial, "expires": expires, "written": amount}),
            || {
                let size = HumanBytes(amount.bytes);
                let until = clock::timestamp(expires);
                format!(
                    "wrote release {serial} for {host} to {} ({size}); it is good until {until}",
                    self.to.display()
                )
            },
        )?;
        Ok(ExitCode::SUCCESS)
    }
}
