use super::error::Result;
use super::operate::config::{MirrorOption, SiteConfig};
use super::{Context, output};
use imprint_compile::assemble::Assembler;
use imprint_compile::diff::{Before, FleetDiff, Unseen, compare, report, revision};
use imprint_compile::render::SecretMode;
use imprint_data::diagnostic::Diagnostics;
use imprint_data::typed;
use imprint_publish::keys::{KEYS_FILE, PublicKeys};
use imprint_publish::release::{Ledger, LiveHead};
use imprint_site::layer::within_site;
use imprint_site::{Site, SiteOptions};
use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Arc;

/// Show what would change on which hosts
///
/// Compares the working tree with a git revision, which needs no key, or with the release on a
/// mirror. A change that many hosts share is shown once, and secrets are blanked.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  imprint diff origin/main --markdown\n  imprint diff --mirror https://mirror.example.com"
)]
pub struct Args {
    /// The git revision to compare with
    #[arg(value_name = "REV", default_value = "HEAD")]
    revision: String,
    /// Compare with the release there instead
    #[arg(long, value_name = "DIR-or-URL", conflicts_with = "revision")]
    mirror: Option<String>,
    /// Only this host; may be repeated
    #[arg(long = "host", value_name = "HOST")]
    hosts: Vec<String>,
    /// Print {"hosts_compared", "hosts_changed", "hosts_uncertain", "changes"}
    #[arg(long)]
    json: bool,
    /// Print a comment for a pull request
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let site = context.open_site()?;
        site.checkout.problems().clone().into_result(())?;
        let only = self
            .hosts
            .iter()
            .map(|host| site.find_host(host).cloned())
            .collect::<Result<Vec<_>, _>>()?;
        let (diff, problems) = match &self.mirror {
            Some(mirror) => with_release(context, &site, mirror, &only)?,
            None => with_revision(context, &site, &self.revision, &only)?,
        };
        output::warn_or_fail(problems)?;
        if self.json {
            output::json(&diff)?;
        } else {
            anstream::print!(
                "{}",
                if self.markdown {
                    report::markdown(&diff)
                } else {
                    report::text(&diff)
                }
            );
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn with_revision(
    context: &Context,
    site: &Arc<Site>,
    name: &str,
    only: &[Arc<str>],
) -> Result<(FleetDiff, Diagnostics)> {
    let checkout = revision::check_out(site, name, &context.options())?;
    let options = SiteOptions {
        ignored: Some(checkout.ignored.clone()),
        ..context.options()
    };
    let old = checkout.site.as_ref().and_then(|root| {
        let unreadable = |_: &_| {
            anstream::eprintln!(
                "warning: the site cannot be read at {name}, so every host is shown as new"
            )
        };
        Site::open(root, &options).inspect_err(unreadable).ok()
    });
    // A revision whose keys cannot be read counts as having revoked nobody.
    let old_epochs = old
        .as_ref()
        .and_then(|old| revoked(old).ok())
        .unwrap_or_default();
    let unseen = Unseen {
        epochs: risen(&revoked(site)?, |host| {
            Some(old_epochs.get(host).copied().unwrap_or_default())
        }),
        hosts_in_git: checkout.hosts_in_git.clone(),
    };
    let old = old.map(|old| Assembler::new(&old, SecretMode::Placeholders));
    Ok(compare(
        &old.as_ref().map_or(Before::Nothing, Before::Site),
        &Assembler::new(site, SecretMode::Placeholders),
        &unseen,
        only,
    ))
}

fn with_release(
    context: &Context,
    site: &Arc<Site>,
    mirror: &str,
    only: &[Arc<str>],
) -> Result<(FleetDiff, Diagnostics)> {
    let config = SiteConfig::new(context)?;
    let mirror = config.mirror(&MirrorOption {
        mirror: Some(mirror.into()),
    })?;
    let keys = config.keyring()?;
    let sealer = keys.sealer()?;
    let records = Ledger::read(
        &mirror,
        &sealer,
        LiveHead::require(&mirror, &keys)?.release()?,
    )?
    .records(&mirror, &sealer)?;
    let unseen = Unseen {
        epochs: risen(&keys.public.revoked, |host| Some(records.get(host)?.epoch)),
        ..Unseen::default()
    };
    let before = Before::Release {
        records: &records,
        read: &|link| mirror.object(link),
        sealer: &sealer,
    };
    Ok(compare(
        &before,
        &Assembler::new(site, SecretMode::Decrypt(keys.vault().into())),
        &unseen,
        only,
    ))
}

/// The epochs in a site's `keys.yml`, if it has one.
fn revoked(site: &Site) -> Result<BTreeMap<String, u32>> {
    if !site.root.join(KEYS_FILE).exists() {
        return Ok(BTreeMap::new());
    }
    within_site(&site.root, KEYS_FILE)?;
    let keys: PublicKeys = typed::read(&site.root, KEYS_FILE)?;
    Ok(keys.revoked)
}

/// Those of `epochs` that are above what `before` gives for the host, with both.
fn risen(
    epochs: &BTreeMap<String, u32>,
    before: impl Fn(&str) -> Option<u32>,
) -> BTreeMap<String, [u32; 2]> {
    let with_old = |(host, &new): (&String, &u32)| {
        let old = before(host).filter(|old| *old < new)?;
        Some((host.clone(), [old, new]))
    };
    epochs.iter().filter_map(with_old).collect()
}
