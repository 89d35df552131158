//! The commands that use keys, mirrors or hosts.

mod build;
pub(super) mod config;
mod enroll;
mod keys;
mod log;
mod print;
mod releases;
mod remote;
mod revoke;
mod rollout;
mod secret;
mod serve;
mod sign;
mod status;

pub(super) use status::nagios_unknown;

use super::Context;
use crate::cli::error::Result;
use config::SiteConfig;
use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make, share and replace the fleet's keys
    #[command(subcommand, after_help = "Example:\n  imprint keys new")]
    Keys(keys::Keys),
    /// Encrypt, read and edit the site's secrets
    #[command(
        subcommand,
        after_help = "Example:\n  printf hunter2 | imprint secret encrypt"
    )]
    Secret(secret::Secret),
    /// Compile the site, sign it and publish it
    #[command(
        after_help = "Examples:\n  imprint build --to /srv/mirror\n  imprint build --to s3://example-fleet/mirror"
    )]
    Build(build::Args),
    /// Print a host's token, for `fetch enroll`
    #[command(
        after_help = "Example:\n  imprint enroll web1 --mirror https://mirror.example.com | ssh root@web1 fetch enroll"
    )]
    Enroll(enroll::Args),
    /// List the releases of a mirror
    #[command(after_help = "Example:\n  imprint log --mirror /srv/mirror")]
    Log(log::Args),
    /// Publish an earlier release again
    #[command(after_help = "Example:\n  imprint revert --mirror /srv/mirror")]
    Revert(releases::Revert),
    /// Extend the life of the current release
    #[command(after_help = "Example:\n  imprint --key refresh.key refresh --mirror /srv/mirror")]
    Refresh(releases::Refresh),
    /// Add your signature to the release that waits for it
    #[command(
        after_help = "Example:\n  imprint --key ~/second.key sign --mirror s3://example-fleet/mirror"
    )]
    Sign(sign::Args),
    /// Publish wave by wave, going on only while hosts report healthy
    #[command(
        after_help = "Example:\n  imprint rollout --to /srv/mirror --checkins /srv/checkins --wave staging --wave 10%"
    )]
    Rollout(rollout::Args),
    /// Shut a host's token out of all later releases, and list the secrets that it could read
    #[command(after_help = "Example:\n  imprint revoke web1 --mirror /srv/mirror")]
    Revoke(revoke::Args),
    /// Remove old releases from a mirror
    #[command(after_help = "Example:\n  imprint gc --mirror /srv/mirror --keep 5 --keep-for 14d")]
    Gc(releases::Gc),
    /// Write one host's release to a file, for a machine that has no network
    #[command(
        after_help = "Example:\n  imprint export vault1 --mirror /srv/mirror --to /media/usb/vault1.tar"
    )]
    Export(releases::Export),
    /// Show the state of the hosts, from their check-ins
    #[command(
        after_help = "Examples:\n  imprint status --mirror /srv/mirror --checkins /srv/checkins\n  imprint status web1"
    )]
    Status(status::Args),
    /// Serve a mirror, take check-ins and show the status page
    #[command(
        after_help = "Example:\n  imprint serve --mirror /srv/mirror --checkins /srv/checkins"
    )]
    Serve(serve::Args),
    /// Make hosts switch now, over ssh
    #[command(after_help = "Example:\n  imprint poke role:web,env:prod")]
    Poke(remote::Poke),
    /// Install fetch on new machines, enrol them and switch, over ssh
    #[command(
        after_help = "Example:\n  imprint bootstrap web1 web2=192.0.2.12 --mirror https://mirror.example.com"
    )]
    Bootstrap(remote::Bootstrap),
}

impl Command {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let config = SiteConfig::new(context);
        match self {
            Self::Keys(command) => command.run(&config?),
            Self::Secret(command) => command.run(&config?),
            Self::Build(command) => command.run(&config?),
            Self::Enroll(command) => command.run(&config?),
            Self::Log(command) => command.run(&config?),
            Self::Revert(command) => command.run(&config?),
            Self::Refresh(command) => command.run(&config?),
            Self::Sign(command) => command.run(&config?),
            Self::Rollout(command) => command.run(&config?),
            Self::Revoke(command) => command.run(&config?),
            Self::Gc(command) => command.run(&config?),
            Self::Export(command) => command.run(&config?),
            Self::Status(command) => command.run(config),
            Self::Serve(command) => command.run(&config?),
            Self::Poke(command) => command.run(&config?),
            Self::Bootstrap(command) => command.run(&config?),
        }
    }
}
