//! `imprint sign`.

use super::config::{MirrorOption, SiteConfig};
use super::print::{Format, exit_code};
use crate::cli::error::{Result, ensure};
use anyhow::Context;
use imprint_publish::release::proposal::Proposal;
use imprint_publish::release::{Naming, Outcome, Review};
use serde_json::json;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// Sign only the proposal with this digest, which the command that proposed it printed
    digest: Option<String>,
    /// Take the proposer's word, and do not check the proposal against this checkout
    #[arg(long, requires = "digest")]
    blind: bool,
    /// Changes nothing, since checking is the default
    #[arg(long, hide = true, conflicts_with = "blind")]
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
        let naming = self.naming(&proposal)?;
        let serial = proposal.head().serial;
        let digest = proposal.digest();
        let kind = if self.blind {
            "unchecked".to_owned()
        } else {
            Review::new(&proposal, &mirror, &keys)?
                .check(&config.site()?, config.lifetime(), naming)?
                .to_string()
        };
        let outcome = proposal.sign(&mirror, &keys)?;
        self.format.print(
            &json!({"outcome": outcome, "serial": serial, "proposal": digest}),
            || match outcome {
                Outcome::Proposed => {
                    format!("signed release {serial} ({kind}); it waits for more signers")
                }
                _ => format!("signed and published release {serial} ({kind})"),
            },
        )?;
        Ok(exit_code(outcome))
    }

    /// Fails if the argument names another proposal.
    fn naming(&self, proposal: &Proposal) -> Result<Naming> {
        let Some(name) = &self.digest else {
            return Ok(Naming::Unnamed);
        };
        let digest = proposal.digest().to_string();
        if name.eq_ignore_ascii_case(&digest) {
            return Ok(Naming::ByDigest);
        }
        // A proposer can give any content the same serial, so one never stands in for the check.
        let serial = proposal.head().serial;
        ensure!(
            !self.blind && *name == serial.to_string(),
            "that is not the digest of the proposal that waits, which has the serial {serial}; ask its proposer for it"
        );
        Ok(Naming::Unnamed)
    }
}
