//! `imprint build`.

use super::config::{SiteConfig, missing_option};
use super::print::{Format, warn};
use crate::cli::error::Result;
use crate::cli::output;
use imprint_publish::mirror::Mirror;
use imprint_publish::release::build::{self, Build};
use imprint_publish::release::{Publisher, Urgency};
use imprint_site::Site;
use std::process::ExitCode;
use std::sync::Arc;

/// The options that `build` and `rollout` share.
#[derive(clap::Args)]
pub struct CompileOptions {
    /// The folder or bucket to publish to [default: `mirror` in imprint.yml]
    #[arg(long, visible_alias = "mirror", value_name = "DIR-or-URL")]
    to: Option<String>,
    /// Compile every host, even those whose inputs have not changed
    #[arg(long)]
    full: bool,
    /// Publish a commit that is older than the one built last
    #[arg(long)]
    allow_older: bool,
    /// Publish a change that was reverted
    #[arg(long)]
    allow_reverted: bool,
    /// Take away the last login that the site gives a host
    #[arg(long)]
    allow_lockout: bool,
    /// A host whose name returns to the fleet is the machine that left, and keeps its token
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    same_machine: Vec<String>,
    #[command(flatten)]
    urgent: UrgentOption,
}

/// `--urgent`.
#[derive(clap::Args)]
pub struct UrgentOption {
    /// Have hosts switch at their next poll, even outside their windows
    #[arg(long)]
    urgent: bool,
}

impl UrgentOption {
    pub fn urgency(&self) -> Urgency {
        if self.urgent {
            Urgency::Urgent
        } else {
            Urgency::Ordinary
        }
    }
}

impl CompileOptions {
    /// Opens the mirror to publish to.
    pub fn mirror(&self, config: &SiteConfig) -> Result<Mirror> {
        let location = config
            .location(self.to.as_deref())?
            .ok_or_else(|| missing_option("--to", "mirror"))?;
        Ok(Mirror::open(location)?)
    }

    /// The options as the compiler takes them.
    pub fn options(&self) -> build::Options {
        let Self {
            full,
            allow_older,
            allow_reverted,
            allow_lockout,
            ..
        } = *self;
        build::Options {
            full,
            allow_older,
            allow_reverted,
            allow_lockout,
            same_machines: self.same_machine.clone(),
            urgency: self.urgent.urgency(),
            ..build::Options::default()
        }
    }
}

/// Compiles the site, and prints its warnings.
pub fn compile(site: &Arc<Site>, publisher: &Publisher, options: build::Options) -> Result<Build> {
    let build = Build::compile(publisher, site, options)?;
    output::problems(&build.problems);
    Ok(build)
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    compile_options: CompileOptions,
    /// Publish the sound hosts and environments, leave the broken ones as they are, and exit with 1
    #[arg(long)]
    keep_going: bool,
    /// End a rollout by publishing to every host at once
    #[arg(long)]
    override_rollout: bool,
    /// Write every object that is missing or damaged, even if the last release cannot be read
    #[arg(long, conflicts_with = "keep_going")]
    repair: bool,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub fn run(self, config: &SiteConfig) -> Result<ExitCode> {
        let mirror = self.compile_options.mirror(config)?;
        let keys = config.keyring()?;
        let publisher = match self.repair {
            true => Publisher::for_repair(&mirror, &keys, config.lifetime(), |why| {
                warn(format_args!("{why:#}"))
            })?,
            false => Publisher::open(&mirror, &keys, config.lifetime())?,
        };
        if !self.override_rollout {
            build::check_no_rollout(&publisher.journal)?;
        }
        let options = build::Options {
            keep_going: self.keep_going,
            repair: self.repair,
            ..self.compile_options.options()
        };
        let build = compile(&config.site()?, &publisher, options)?;
        let partial = build.problems.has_errors();
        let code = self.format.print_published(&build.publish(&publisher)?)?;
        Ok(if partial { ExitCode::FAILURE } else { code })
    }
}
