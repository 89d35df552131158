//! `imprint poke` and `imprint bootstrap`.

use super::config::SiteConfig;
use super::enroll::TokenOptions;
use super::print::Format;
use crate::cli::error::Result;
use anstream::println;
use anyhow::Context;
use imprint_data::text::{count, printable};
use imprint_data::typed::Duration;
use imprint_fleet::bootstrap::{Fetchers, bootstrap};
use imprint_fleet::ssh::{HostResult, Ssh};
use imprint_site::classify::HostScope;
use imprint_site::select::ScopeRecord;
use imprint_site::select::Selector;
use serde_json::json;
use std::env::consts::{ARCH, OS};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
struct SshOptions {
    /// The ssh program and its options, as shell text
    #[arg(
        long,
        value_name = "COMMAND",
        env = "IMPRINT_SSH",
        default_value = "ssh"
    )]
    ssh: String,
    /// The user to log in as; any but root needs sudo without a password
    #[arg(short = 'l', long)]
    user: Option<String>,
    /// How many hosts at a time
    #[arg(short, long, value_name = "COUNT", default_value = "32")]
    jobs: NonZeroUsize,
    /// How long each host may take
    #[arg(long, value_name = "DURATION", default_value = "30m")]
    timeout: Duration,
    #[command(flatten)]
    format: Format,
}

impl SshOptions {
    fn ssh(&self) -> Ssh {
        let timeout = std::time::Duration::from_secs(self.timeout.seconds());
        Ssh {
            command: self.ssh.clone(),
            user: self.user.clone(),
            jobs: self.jobs,
            timeout,
        }
    }

    fn on_update(&self, result: &HostResult) {
        if !self.format.json {
            println!(
                "{:6}  {}: {}",
                if result.ok { "ok" } else { "FAILED" },
                result.name,
                printable(&result.message)
            );
        }
    }

    fn summarize(&self, results: &[HostResult]) -> Result<ExitCode> {
        let failed = results.iter().filter(|result| !result.ok).count();
        let text = || {
            format!(
                "{}: {} ok, {failed} failed",
                count(results.len(), "host"),
                results.len() - failed
            )
        };
        self.format.print(&json!({"hosts": results}), text)?;
        Ok(if failed == 0 {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }
}

#[derive(clap::Args)]
pub struct Poke {
    /// Which hosts, such as web1, 'web*', role:web,env:prod or all
    #[arg(required = true, value_name = "SELECTOR")]
    selectors: Vec<Selector>,
    /// Only list the hosts
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    ssh_options: SshOptions,
}

impl Poke {
    pub fn run(self, config: &SiteConfig) -> Result<ExitCode> {
        let site = config.site()?;
        let known = site.census().hosts().iter().map(|host| {
            (
                &*host.identity.name,
                host.scopes.iter().map(describe_scope).collect(),
            )
        });
        let known: Vec<(&str, Vec<ScopeRecord>)> = known.collect();
        let known = known
            .iter()
            .map(|(name, scopes)| (*name, scopes.as_slice()));
        self.selectors
            .iter()
            .try_for_each(|selector| selector.check(known.clone()))?;
        let chosen =
            known.filter(|(name, scopes)| self.selectors.iter().any(|it| it.matches(name, scopes)));
        let hosts: Vec<(String, &str)> = chosen.map(|(name, _)| (name.to_owned(), name)).collect();
        if self.dry_run {
            let names: Vec<&str> = hosts.iter().map(|(_, name)| *name).collect();
            return self
                .ssh_options
                .format
                .print(&json!({"hosts": names}), || names.join("\n"))
                .map(|()| ExitCode::SUCCESS);
        }
        let ssh = self.ssh_options.ssh();
        self.ssh_options.summarize(&ssh.each(
            &hosts,
            |address| ssh.switch(address),
            |it| self.ssh_options.on_update(it),
        )?)
    }
}

fn describe_scope(scope: &HostScope) -> ScopeRecord {
    let roles = scope
        .roles
        .iter()
        .map(|role| role.name.to_string())
        .collect();
    ScopeRecord {
        environment: scope.environment_name().to_owned(),
        roles,
    }
}

#[derive(clap::Args)]
pub struct Bootstrap {
    /// A host of the site, with the address to reach it at if that is not its name
    #[arg(required = true, value_name = "HOST[=ADDRESS]")]
    hosts: Vec<String>,
    /// The fetch binary to install [default: `fetchers` in imprint.yml, else the one beside imprint]
    #[arg(long, value_name = "FILE")]
    fetch: Option<PathBuf>,
    #[command(flatten)]
    token: TokenOptions,
    #[command(flatten)]
    ssh_options: SshOptions,
}

impl Bootstrap {
    pub fn run(self, config: &SiteConfig) -> Result<ExitCode> {
        let site = config.site()?;
        let issuer = self.token.issuer(config)?;
        let mut hosts = Vec::new();
        for text in &self.hosts {
            let (typed, address) = text
                .split_once('=')
                .map_or((text.as_str(), None), |(host, at)| (host, Some(at)));
            let name = site.find_host(typed)?;
            hosts.push((
                name.to_string(),
                (address.unwrap_or(name), issuer.token(name)),
            ));
        }
        let fetchers = self
            .fetch
            .map_or_else(|| default_fetchers(config), |file| Ok(Fetchers::One(file)))?;
        let ssh = self.ssh_options.ssh();
        let results = ssh.each(
            &hosts,
            |(address, token)| bootstrap(&ssh, address, &fetchers, token),
            |result| self.ssh_options.on_update(result),
        );
        self.ssh_options.summarize(&results?)
    }
}

fn default_fetchers(config: &SiteConfig) -> Result<Fetchers> {
    let beside = std::env::current_exe()
        .context("name the fetch binary with --fetch")?
        .with_file_name("fetch");
    let own = [beside, "/usr/sbin/fetch".into()]
        .into_iter()
        .find(|file| file.is_file());
    let named = config
        .settings
        .fetchers
        .iter()
        .map(|(platform, file)| (platform.clone(), config.root.join(&**file)));
    Ok(Fetchers::ByPlatform(
        own.map(|file| (format!("{ARCH}-{OS}"), file))
            .into_iter()
            .chain(named)
            .collect(),
    ))
}
