//! `imprint status`.

mod packages;
mod text;

use super::config::{MirrorOption, SiteConfig, missing_option};
use super::print::warn;
use crate::cli::error::Result;
use crate::cli::output;
use anstream::{print, println};
use anyhow::Context;
use imprint_data::files::{replace_durably, user_folder};
use imprint_fleet::checkins::Checkins;
use imprint_fleet::inbox::checkin_index;
use imprint_fleet::memory::Memory;
use imprint_fleet::page::PageKind;
use imprint_fleet::status::{FleetStatus, State};
use imprint_fleet::{alerts, metrics, page};
use imprint_format::Digest;
use imprint_publish::keys::Keyring;
use imprint_publish::mirror::Location;
use imprint_publish::release::LiveHead;
use imprint_publish::release::roster::{Member, Roster};
use imprint_site::select::Selector;
use imprint_site::settings::CheckinUrl;

use std::path::PathBuf;
use std::process::ExitCode;

const NAGIOS_UNKNOWN: u8 = 3;

/// Tells Nagios that the status could not be had, with the first line of `why`.
pub fn nagios_unknown(why: &str) -> ExitCode {
    println!(
        "IMPRINT UNKNOWN - {}",
        why.lines().next().unwrap_or_default()
    );
    NAGIOS_UNKNOWN.into()
}

#[derive(clap::Args)]
pub struct CheckinsOption {
    /// Where the hosts' reports are [default: the `url` of `checkin` in imprint.yml]
    #[arg(long, value_name = "DIR-or-URL")]
    checkins: Option<String>,
}

impl CheckinsOption {
    /// Opens the place that the option or `imprint.yml` names.
    pub fn open(&self, config: &SiteConfig, keys: &Keyring) -> Result<Checkins> {
        let text = self.checkins.as_deref().or(config
            .settings
            .checkin
            .url
            .as_ref()
            .map(CheckinUrl::as_str));
        let location = Location::from_argument(
            text.ok_or_else(|| missing_option("--checkins", "checkin: url"))?,
        )?;
        Ok(Checkins::open(location, &keys.status_key()?)?)
    }
}

#[derive(clap::Args)]
pub struct Args {
    /// Only these hosts, such as web1, role:web or env:prod; a single host is shown in detail
    selector: Option<Selector>,
    /// List only the hosts in this state
    #[arg(long, value_delimiter = ',', conflicts_with_all = ["nagios", "prometheus", "html"])]
    state: Vec<State>,
    #[command(flatten)]
    mirror: MirrorOption,
    #[command(flatten)]
    checkins: CheckinsOption,
    /// Run the `notify` command of imprint.yml for what has changed since the last such run
    #[arg(long, conflicts_with = "selector")]
    notify: bool,
    /// Where to remember reports and alerts between runs [default: below ~/.local/state/imprint]
    #[arg(long, value_name = "DIR")]
    memory: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long, group = "form")]
    json: bool,
    /// Write the status page, as one file
    #[arg(long, group = "form", value_name = "FILE", num_args = 0..=1, default_missing_value = "-")]
    html: Option<PathBuf>,
    /// Print one line, and exit with 0 (OK), 1 (warning), 2 (critical) or 3 (unknown)
    #[arg(long, group = "form")]
    nagios: bool,
    /// Print metrics for Prometheus
    #[arg(long, group = "form")]
    prometheus: bool,
}

impl Args {
    /// Takes the error of opening the site too, since Nagios has an exit code for that.
    pub fn run(self, config: Result<SiteConfig>) -> Result<ExitCode> {
        match config.and_then(|config| self.report(&config)) {
            Err(why) if self.nagios => Ok(nagios_unknown(&why.to_string())),
            result => result,
        }
    }

    fn report(&self, config: &SiteConfig) -> Result<ExitCode> {
        let mirror = config.mirror(&self.mirror)?;
        let keys = config.keyring()?;
        let checkins = self.checkins.open(config, &keys)?;
        let head = LiveHead::require(&mirror, &keys)?;
        let folder = self.memory_folder(&keys, &checkins);
        // The memory is loaded before the reports are read. Otherwise newer ones that another run
        // saves meanwhile would make these look replayed.
        let recall = || folder.as_deref().map(Memory::load).unwrap_or_default();
        let (memory, roster) = rayon::join(recall, || Roster::read(&mirror, &keys, &head));
        let mut roster = roster?;
        if let Some(selector) = &self.selector {
            selector.check(
                roster
                    .members
                    .iter()
                    .map(|member| (member.name.as_str(), member.scopes.as_slice())),
            )?;
        }
        let chosen = |member: &Member| {
            self.selector
                .as_ref()
                .is_none_or(|it| it.matches(&member.name, &member.scopes))
        };
        roster.members.retain(chosen);
        let wanted = checkin_index(&roster.members);
        let listing = if self.selector.is_some() {
            checkins.read(&wanted)?
        } else {
            checkins.read_all(&wanted)?
        };
        let inbox = memory.reconcile(keys.fleet(), &wanted, listing);
        let remember = || {
            folder
                .as_deref()
                .filter(|_| self.selector.is_none())
                .map(|it| Memory::save(it, &inbox))
        };
        let summarise = || {
            FleetStatus::new(
                keys.fleet(),
                Some(&head),
                &roster,
                &inbox,
                &config.settings.checkin,
            )
        };
        let (saved, mut status) = rayon::join(remember, summarise);
        if let Some(Err(why)) = saved {
            warn(format_args!(
                "replayed reports will go unnoticed, since these cannot be remembered: {why:#}"
            ));
        }
        let alerted = self.notify.then(|| {
            let command = config
                .settings
                .checkin
                .notify
                .as_ref()
                .context("imprint.yml has no `checkin: notify`")?;
            alerts::notify(
                &status,
                command,
                &config.root,
                &folder.context("name a folder with --memory")?,
            )
        });
        status
            .hosts
            .retain(|host| self.state.is_empty() || self.state.contains(&host.state));
        let code = self.print(&status)?;
        alerted.transpose()?;
        Ok(code)
    }

    fn memory_folder(&self, keys: &Keyring, checkins: &Checkins) -> Option<PathBuf> {
        let place = format!(
            "{} {}",
            keys.public.sealing.fingerprint,
            checkins.location()
        );
        let name = format!("status-{}", Digest::of(place.as_bytes()).short());
        self.memory
            .clone()
            .or_else(|| Some(user_folder("XDG_STATE_HOME", ".local/state")?.join(name)))
    }

    fn print(&self, status: &FleetStatus<'_>) -> Result<ExitCode> {
        if self.nagios {
            let (line, code) = metrics::nagios(status);
            println!("{line}");
            return Ok(code.into());
        }
        status.warning.iter().for_each(warn);
        match (&self.html, &status.hosts[..]) {
            (Some(path), _) if path == "-" => {
                output::bytes(page::render(status, PageKind::Snapshot)?.as_bytes())?
            }
            (Some(path), _) => replace_durably(
                path,
                page::render(status, PageKind::Snapshot)?.as_bytes(),
                0o644,
            )
            .with_context(|| format!("cannot write {}", path.display()))?,
            _ if self.json => output::json(status)?,
            _ if self.prometheus => print!("{}", metrics::prometheus(status)),
            (_, [host]) if self.selector.is_some() => println!("{}", text::host(host, status.time)),
            _ => println!("{}", text::fleet(status)),
        }
        Ok(ExitCode::SUCCESS)
    }
}
