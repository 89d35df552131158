//! The command line: parsing it, and turning a result into an exit code.

mod args;
mod change;
mod inspect;
mod status;

use crate::machine::Machine;
use crate::session::Host;
use crate::{say, sys, upgrade};
use anyhow::Result;
use args::{Args, Command};
use clap::{CommandFactory, Parser};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

/// For man pages and completions.
pub fn command() -> clap::Command {
    Args::command()
}

pub fn main() -> ExitCode {
    sys::share_one_heap();
    let args = Args::try_parse().unwrap_or_else(|error| {
        // The site's fetcher may know a command that this one does not.
        if let Ok(known) = command()
            .ignore_errors(true)
            .disable_help_flag(true)
            .disable_version_flag(true)
            .try_get_matches()
        {
            let root = known
                .get_one::<PathBuf>("root")
                .cloned()
                .unwrap_or("/".into());
            let no_chroot = known.get_one("no_chroot") == Some(&true);
            Machine::open(&root, no_chroot)
                .iter()
                .for_each(upgrade::hand_over);
        }
        error.exit()
    });
    run(&args).unwrap_or_else(|error| {
        say::progress(format!("error: {}", say::describe(&error)));
        if args.json {
            let _ = say::json(
                &serde_json::json!({"outcome": "failed", "error": say::describe(&error)}),
            );
        }
        ExitCode::FAILURE
    })
}

fn run(args: &Args) -> Result<ExitCode> {
    if matches!(args.command, Command::Enroll) && !args.root.exists() {
        std::os::unix::fs::DirBuilderExt::mode(std::fs::DirBuilder::new().recursive(true), 0o755)
            .create(&args.root)?;
    }
    let machine = Machine::open(&args.root, args.no_chroot)?;
    upgrade::hand_over(&machine);
    let host = |from| Host::open(&machine, Duration::from_secs(args.timeout), from);
    let json = args.json;
    match &args.command {
        Command::Enroll => change::enroll(&machine, json),
        Command::Switch(switch) if switch.dry_run => {
            inspect::dry_run(&host(switch.from.as_deref())?, switch, json)
        }
        Command::Switch(switch) => {
            change::switch(&machine, || host(switch.from.as_deref()), switch, json)
        }
        Command::Rollback(rollback) if rollback.dry_run => {
            inspect::rollback(&host(None)?, rollback, false, json)
        }
        Command::Rollback(rollback) => change::rollback(&host(None)?, rollback, json),
        Command::List => status::list(&machine, json),
        Command::Status { prometheus } => status::status(&host(None)?, *prometheus, json),
        Command::Diff {
            generation,
            only,
            local,
        } => inspect::diff(&host(None)?, *generation, only.clone(), *local, json),
        Command::Verify => inspect::verify(&host(None)?, json),
        Command::Log { path, last } => status::log(&machine, path.as_deref(), *last, json),
        Command::Hold {
            reason,
            reason_flag,
        } => {
            let words: Vec<&str> = reason
                .iter()
                .chain(reason_flag)
                .map(String::as_str)
                .collect();
            change::hold(&host(None)?, Some(words.join(" ")), json)
        }
        Command::Resume => change::hold(&host(None)?, None, json),
        Command::Gc {
            keep,
            saved,
            dry_run,
        } => change::gc(&host(None)?, *keep, *saved, *dry_run, json),
        Command::Facts => status::facts(&machine, json),
        Command::Install { remove } => change::install(&host(None)?, *remove, json),
        Command::Recover => change::recover(&host(None)?, json),
        Command::SelfTest { offline } => {
            say::verbatim(&upgrade::self_test(&host(None)?, *offline)?);
            Ok(ExitCode::SUCCESS)
        }
    }
}

/// Ends a command whose result is one line.
fn done(message: &str, json: bool) -> Result<ExitCode> {
    if json {
        say::json(&serde_json::json!({"message": message}))?;
    } else {
        say::result(message);
    }
    Ok(ExitCode::SUCCESS)
}
