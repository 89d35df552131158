//! The command line: parsing it, and turning a result into text and an exit code.

mod args;
mod change;
mod history;
mod inspect;
mod manage;
mod status;

use crate::os::machine::{Machine, Mode};
use crate::os::{output, signals, terminal};
use crate::remote::{Remote, upgrade};
use crate::state::fault::Fault;
use crate::state::gc;
use crate::switch::health::CostlyChecks;
use crate::switch::preview::Detail;
use crate::switch::session::Host;
use crate::switch::way_back;
use args::{Args, Command};
use clap::{CommandFactory, Parser};
use serde::Serialize;
use serde_json::json;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

/// How a command ends.
type Exit = Result<ExitCode, Fault>;

/// How results are printed.
#[derive(Clone, Copy, PartialEq)]
enum Format {
    Text,
    Json,
}

impl Format {
    /// Ends a command that succeeded, with whichever form of its result was asked for.
    fn print(self, text: &str, json: &impl Serialize) -> Exit {
        match self {
            Self::Json => output::json(json)?,
            Self::Text if text.is_empty() => {}
            Self::Text => output::result(text),
        }
        Ok(ExitCode::SUCCESS)
    }

    /// Ends a command whose result is one line.
    fn done(self, message: &str) -> Exit {
        self.print(message, &json!({"message": message}))
    }
}

/// For man pages and completions.
pub fn command() -> clap::Command {
    Args::command()
}

pub fn main() -> ExitCode {
    signals::keep_exit_statuses();
    let args = Args::try_parse().unwrap_or_else(|error| {
        hand_over_unknown_command();
        error.exit()
    });
    let code = run(&args).unwrap_or_else(|fault| {
        let error = output::describe(&fault);
        output::progress(format!("error: {error}"));
        if args.json {
            let _ = output::json(&json!({"outcome": "failed", "error": error}));
        }
        ExitCode::FAILURE
    });
    terminal::finish();
    code
}

/// The site's fetcher may know a command that this one does not.
fn hand_over_unknown_command() {
    let lenient = command()
        .ignore_errors(true)
        .disable_help_flag(true)
        .disable_version_flag(true);
    let Ok(known) = lenient.try_get_matches() else {
        return;
    };
    let root = known
        .get_one::<PathBuf>("root")
        .cloned()
        .unwrap_or("/".into());
    let mode = if known.get_one("no_chroot") == Some(&true) {
        Mode::Outside
    } else {
        Mode::Chroot
    };
    Machine::open(&root, mode)
        .iter()
        .for_each(upgrade::hand_over);
}

fn run(args: &Args) -> Exit {
    if matches!(args.command, Command::Enroll) && !args.root.exists() {
        DirBuilder::new()
            .recursive(true)
            .mode(0o755)
            .create(&args.root)?;
    }
    let machine = Machine::open(
        &args.root,
        if args.no_chroot {
            Mode::Outside
        } else {
            Mode::Chroot
        },
    )?;
    upgrade::hand_over(&machine);
    let exported = match &args.command {
        Command::Switch(switch) => switch.from.as_deref(),
        _ => None,
    };
    let host = || {
        Remote::open(&machine, Duration::from_secs(args.timeout), exported)
            .map(|it| Host::new(&machine, it))
    };
    let format = if args.json {
        Format::Json
    } else {
        Format::Text
    };
    match &args.command {
        Command::Enroll => manage::enroll(&machine, format),
        Command::Switch(switch) if switch.dry_run => inspect::switch(&host()?, switch, format),
        Command::Switch(switch) => change::switch(&machine, host(), switch, format),
        Command::Rollback(rollback) if rollback.dry_run => {
            inspect::rollback(&host()?, rollback, Detail::Paths, format)
        }
        Command::Rollback(rollback) => change::rollback(&host()?, rollback, format),
        Command::Check { all: true } => inspect::check(&host()?, CostlyChecks::Run, format),
        Command::Check { all: false } => {
            inspect::check(&host()?, CostlyChecks::OnlyIfFailing, format)
        }
        Command::Confirm { word } => {
            way_back::confirm(&machine, word)?;
            format.done("confirmed")
        }
        Command::List => history::list(&machine, format),
        Command::Status { prometheus: true } => status::prometheus(&host()?),
        Command::Status { prometheus: false } => status::status(&host()?, format),
        Command::Diff(diff) => inspect::diff(&host()?, diff, format),
        Command::Verify => inspect::verify(&host()?, format),
        Command::Log { path, last } => history::log(&machine, path.as_deref(), *last, format),
        Command::Hold {
            reason,
            reason_flag,
        } => {
            let words: Vec<&str> = reason
                .iter()
                .chain(reason_flag)
                .map(String::as_str)
                .collect();
            manage::hold(&host()?, &words.join(" "), format)
        }
        Command::Accept { path } => manage::accept(&host()?, path, format),
        Command::Resume => manage::resume(&host()?, format),
        &Command::Gc {
            keep,
            saved,
            dry_run,
        } => manage::gc(
            &host()?,
            &gc::Options {
                keep,
                saved,
                dry_run,
            },
            format,
        ),
        Command::Facts => status::facts(&machine, format),
        Command::Install { remove: false } => manage::install(&host()?, format),
        Command::Install { remove: true } => manage::uninstall(&host()?, format),
        Command::Recover => change::recover(&host()?, format),
        Command::SelfTest { offline } => {
            let remote = host()?.remote;
            let bundle = upgrade::test_state(&machine, &remote)?;
            if !offline {
                upgrade::test_mirror(&machine, &remote)?;
            }
            output::verbatim(&bundle);
            Ok(ExitCode::SUCCESS)
        }
    }
}
