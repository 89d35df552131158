//! The site's hosts and parameters, in the forms that other tools read.

mod ansible;
mod puppet;
mod salt;
mod terraform;

use std::fs::File;
use std::io::{IsTerminal, stderr, stdout};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::process::ExitCode;

use crate::cli::error::Result;

use super::view::{self, Fact, HostView, Selection};
use super::{Context, output};
use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use imprint_data::value::{Map, Value};

const EXAMPLE: &str = "Examples:
  imprint inventory ansible --list
  echo '{\"host\": \"web1\"}' | imprint inventory terraform
  imprint inventory puppet web1
  imprint inventory salt-pillar web1";

/// Feed the site's hosts and parameters to Ansible, Terraform, Puppet or Salt
#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    #[command(subcommand)]
    tool: Tool,
    /// Only this environment
    #[arg(long, value_name = "NAME", global = true)]
    environment: Option<String>,
    /// Changes nothing, since all of these print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Tool {
    /// A dynamic inventory for Ansible
    #[command(after_help = "Example:\n  imprint inventory ansible --list")]
    Ansible(ansible::Args),
    /// An `external` data source for Terraform or OpenTofu. The query comes on standard input
    #[command(after_help = "Example:\n  echo '{\"host\": \"web1\"}' | imprint inventory terraform")]
    Terraform,
    /// An external node classifier for Puppet
    #[command(after_help = "Example:\n  imprint inventory puppet web1.example.com")]
    Puppet {
        /// The host's name, in full or up to its first dot
        host: String,
    },
    /// A host's pillar, for Salt's `cmd_json`
    #[command(after_help = "Example:\n  imprint inventory salt-pillar web1.example.com")]
    SaltPillar {
        /// The host's name, in full or up to its first dot
        host: String,
    },
    /// A top file for Salt
    #[command(after_help = "Example:\n  imprint inventory salt-top > /srv/salt/top.sls")]
    SaltTop,
}

/// What every tool's adapter works from.
struct Feed<'a> {
    context: &'a Context,
    environment: Option<&'a str>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let feed = Feed {
            context,
            environment: self.environment.as_deref(),
        };
        let answer = match &self.tool {
            Tool::Ansible(arguments) => arguments.answer(&feed)?,
            Tool::Terraform => terraform::answer(&feed)?,
            Tool::Puppet { host } => puppet::answer(&feed.host(Some(host), &[])?),
            Tool::SaltPillar { host } => feed.host(Some(host), &[])?.whole.parameters,
            Tool::SaltTop => salt::top(&feed)?,
        };
        output::json(&answer)?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Feed<'_> {
    fn host(&self, name: Option<&str>, facts: &[Fact]) -> Result<HostView> {
        let selection = Selection {
            fact: facts.to_vec(),
            environment: self.environment.map(str::to_owned),
        };
        let (site, host) = selection.open_host(self.context, name)?;
        let mut problems = Diagnostics::new();
        let view = HostView::of(&site, &host, self.environment, &mut problems)
            .map(|view| without_secrets(view, &mut problems));
        if problems.has_errors() || !warnings_would_join_answer() {
            view::report(&host, problems)?;
        }
        Ok(view.ok_or_else(Diagnostics::new)?)
    }
}

/// Whether a program reads standard output and standard error as one. Salt does, and takes a
/// warning for broken JSON.
fn warnings_would_join_answer() -> bool {
    let identity = |stream: BorrowedFd<'_>| {
        let metadata = File::from(stream.try_clone_to_owned().ok()?)
            .metadata()
            .ok()?;
        Some((metadata.dev(), metadata.ino()))
    };
    !stdout().is_terminal() && identity(stdout().as_fd()) == identity(stderr().as_fd())
}

/// Another tool would take a placeholder for the password itself, so secrets are left out.
fn without_secrets(mut host: HostView, warnings: &mut Diagnostics) -> HostView {
    fn strip(map: &Map, above: &str, warnings: &mut Diagnostics) -> Map {
        let entries = map.iter().filter_map(|(key, value)| match value {
            _ if !value.contains_secret() => Some((key.clone(), value.clone())),
            Value::Map(inner) => Some((
                key.clone(),
                strip(inner, &format!("{above}{key}:"), warnings).into(),
            )),
            _ => {
                warnings.push(Diagnostic::warning(format!(
                    "`{above}{key}` is secret, and is left out"
                )));
                None
            }
        });
        entries.collect()
    }
    if host
        .whole
        .parameters
        .values()
        .iter()
        .any(Value::contains_secret)
    {
        host.whole.parameters = strip(&host.whole.parameters, "", warnings);
    }
    host
}
