//! The command line. Each command is a module with an `Args` that has a `run`.

mod adopt;
mod check;
mod diff;
mod error;
mod explain;
mod generate;
mod host;
mod hosts;
mod init;
mod inventory;
mod lock;
mod operate;
pub mod output;
mod render;
mod roles;
mod show;
mod view;

use anstream::eprintln;
use clap::Parser;
use error::{Error, Result};
use imprint_data::diagnostic::Diagnostics;
use imprint_data::text::escaped_lines;
use imprint_site::settings::Settings;
use imprint_site::{Site, SiteOptions};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

macro_rules! commands {
    ($($name:ident($arguments:ty),)*) => {
        #[derive(clap::Subcommand)]
        enum Command {
            $($name($arguments),)*
            #[command(flatten)]
            Operate(operate::Command),
        }

        impl Command {
            fn run(self, context: &Context) -> Result<ExitCode> {
                match self {
                    $(Self::$name(arguments) => arguments.run(context),)*
                    Self::Operate(command) => command.run(context),
                }
            }
        }
    };
}

commands! {
    Init(init::Args),
    Adopt(adopt::Args),
    Host(host::Args),
    Lock(lock::Args),
    Check(check::Args),
    Diff(diff::Args),
    Render(render::Args),
    Show(show::Args),
    Explain(explain::Args),
    Hosts(hosts::Args),
    Roles(roles::Args),
    Inventory(inventory::Args),
    Schema(generate::Schema),
    Completions(generate::Completions),
}

/// Compile a fleet's configuration into signed, sealed, static files
#[derive(Parser)]
#[command(name = "imprint", version, after_help = EXAMPLE)]
pub struct Cli {
    #[command(flatten)]
    context: Context,
    #[command(subcommand)]
    command: Command,
}

const EXAMPLE: &str = "Example:
  imprint init && imprint keys new
  imprint build --to /srv/mirror
  imprint enroll web1 --mirror https://mirror.example.com";

/// The options that all commands share.
#[derive(clap::Args)]
#[command(next_help_heading = "Site options")]
pub struct Context {
    /// The site's folder
    #[arg(
        short = 'C',
        long = "site",
        value_name = "SITE",
        default_value = ".",
        global = true
    )]
    pub site: PathBuf,
    /// The file of private keys [default: $IMPRINT_KEY, else one in your configuration folder]
    #[arg(long, value_name = "FILE", global = true)]
    pub key: Option<PathBuf>,
    /// For a Hiera tree, the folder that has a facts file for each host [default: facts/]
    #[arg(long, value_name = "DIR", global = true)]
    pub facts: Option<PathBuf>,
}

impl Context {
    pub fn options(&self) -> SiteOptions {
        SiteOptions {
            facts: self.facts.clone(),
            ..SiteOptions::default()
        }
    }

    pub fn open_site(&self) -> Result<Arc<Site>, Diagnostics> {
        Site::open(&self.site, &self.options())
    }

    /// Only `imprint.yml`, which need not exist.
    pub fn settings(&self) -> Result<Settings, Diagnostics> {
        Settings::read(&self.site)
    }
}

pub fn main() -> ExitCode {
    let Cli { context, command } = match Cli::try_parse() {
        Ok(cli) => cli,
        // Nagios takes the usual 2 for "critical".
        Err(usage) if usage.use_stderr() && asks_for_nagios() => {
            let text = usage.to_string();
            return operate::nagios_unknown(text.trim_start_matches("error: "));
        }
        Err(usage) => usage.exit(),
    };
    command.run(&context).unwrap_or_else(report)
}

fn asks_for_nagios() -> bool {
    std::env::args_os().any(|it| it.to_string_lossy().split('=').next() == Some("--nagios"))
}

fn report(error: Error) -> ExitCode {
    match error {
        Error::ClosedPipe => return ExitCode::SUCCESS,
        Error::Usage(usage) => usage.exit(),
        Error::Site(problems) => output::problems(&problems),
        Error::Other(why) => {
            let text = escaped_lines(&format!("{why:#}"));
            eprintln!("{}error{:#}: {text}", output::ERROR, output::ERROR);
        }
    }
    ExitCode::FAILURE
}
