//! How the commands that use keys and mirrors tell their results.

use crate::cli::error::Result;
use crate::cli::output;
use anstream::{eprintln, println};
use imprint_data::text::{count, escaped_lines, name_some};
use imprint_publish::clock;
use imprint_publish::release::{LiveHead, Outcome, Published};
use indicatif::HumanBytes;
use serde::Serialize;
use std::fmt::Display;
use std::process::ExitCode;

/// The exit code of a command that has done its share and waits for other signers.
pub const AWAITS_SIGNATURES: u8 = 3;

#[derive(clap::Args)]
pub struct Format {
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}

/// Prints a warning on standard error.
pub fn warn(text: impl Display) {
    eprintln!("warning: {}", escaped_lines(&text.to_string()));
}

/// Warns if the head has expired or soon will.
pub fn warn_of_expiry(head: &LiveHead) {
    head.expiry_warning(clock::now()).into_iter().for_each(warn);
}

/// The exit code of a command that published.
pub fn exit_code(outcome: Outcome) -> ExitCode {
    if outcome == Outcome::Proposed {
        AWAITS_SIGNATURES.into()
    } else {
        ExitCode::SUCCESS
    }
}

impl Format {
    /// Prints `value` as JSON, or else `text`.
    pub fn print<T: Display>(
        &self,
        value: &impl Serialize,
        text: impl FnOnce() -> T,
    ) -> Result<()> {
        match self.json {
            true => output::json(value)?,
            false => println!("{}", text()),
        }
        Ok(())
    }

    /// Prints the result of publishing, and returns the exit code for it.
    pub fn print_published(&self, published: &Published) -> Result<ExitCode> {
        self.print(published, || describe(published))?;
        Ok(exit_code(published.outcome))
    }
}

/// The result of publishing, in words.
pub fn describe(published: &Published) -> String {
    let Published {
        serial,
        changed,
        written,
        ..
    } = published;
    let hosts = count(published.hosts, "host");
    let names = if changed.is_empty() {
        String::new()
    } else {
        format!(" ({})", name_some(changed, changed.len()))
    };
    let objects = format!(
        "{} written, {}",
        count(written.objects, "object"),
        HumanBytes(written.bytes)
    );
    let details = format!("{hosts}, {} changed{names}; {objects}", changed.len());
    match published.outcome {
        Outcome::Unchanged => format!("nothing changed: release {serial} stays, with {hosts}"),
        Outcome::Published => format!("published release {serial}: {details}"),
        Outcome::Proposed => {
            let digest = published
                .proposal
                .map(|it| it.to_string())
                .unwrap_or_default();
            format!(
                "proposed release {serial}: {details}\nit waits for others to run `imprint sign {digest}`"
            )
        }
    }
}
