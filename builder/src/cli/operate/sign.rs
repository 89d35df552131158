//! `imprint sign`.

use super::config::{MirrorOption, SiteConfig};
use super::print::{Format, exit_code};
use anyhow::{Context, Result, ensure};
use imprint_publish::release::Outcome;
use imprint_publish::release::proposal::Proposal;
use serde_json::json;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// Sign only if the proposal has this serial
    serial: Option<u64>,
    /// First compile this checkout, and sign only if the proposal gives every host the same
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    mirror: MirrorOption,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub fn run(self, config: &SiteConfig) -> Result<ExitCode> {
        let mirror = config.mirror(&self.mirror)?;
        let keys = config.keyring()?;
        let proposal =
            Proposal::read(&mirror, &keys)?.context("no release waits for signatures")?;
        let serial = proposal.head().serial;
        ensure!(
            self.serial.is_none_or(|wanted| wanted == serial),
            "the proposal has the serial {serial}"
        );
        if self.check {
            proposal.check_against(&config.site()?, &mirror, &keys)?;
        }
        let outcome = proposal.sign(&mirror, &keys)?;
        self.format.print(
            &json!({"outcome": outcome, "serial": serial}),
            || match outcome {
                Outcome::Proposed => format!("signed release {serial}; it waits for more signers"),
                _ => format!("signed and published release {serial}"),
            },
        )?;
        Ok(exit_code(outcome))
    }
}
