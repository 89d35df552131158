//! `imprint enroll`.

use super::config::{SiteConfig, missing_option};
use super::print::{Format, warn};
use crate::cli::error::Result;
use imprint_publish::mirror::Location;
use imprint_publish::release::tokens::TokenIssuer;
use imprint_site::settings::{CheckinUrl, checkin_address};
use serde_json::json;

use std::process::ExitCode;

/// The options that `enroll` and `bootstrap` share.
#[derive(clap::Args)]
pub struct TokenOptions {
    /// Where the host finds releases; repeat it for fallbacks [default: `mirror` in imprint.yml]
    #[arg(long, value_name = "DIR-or-URL")]
    mirror: Vec<String>,
    /// Where the host PUTs its reports [default: `checkin` in imprint.yml]
    #[arg(long, value_name = "URL", value_parser = |text: &str| CheckinUrl::try_from(text.to_owned()))]
    checkin: Option<CheckinUrl>,
    /// Shell text that takes each report on standard input, in place of the PUT
    #[arg(long, value_name = "COMMAND")]
    checkin_command: Option<String>,
}

impl TokenOptions {
    /// Prepares to make tokens with these options.
    pub fn issuer(self, config: &SiteConfig) -> Result<TokenIssuer> {
        let stated = self.mirror.iter().map(|text| Location::from_argument(text));
        let own = config.location(None)?;
        let mut mirrors: Vec<Location> = stated.collect::<anyhow::Result<_>>()?;
        if mirrors.is_empty() {
            mirrors.push(
                own.clone()
                    .ok_or_else(|| missing_option("--mirror", "mirror"))?,
            );
        }
        let checkin = checkin_address(self.checkin, self.checkin_command);
        let issuer = TokenIssuer::new(config.keyring()?, &mirrors, own, checkin, |why| {
            warn(format_args!("{why:#}"));
        })?;
        Ok(issuer)
    }
}

#[derive(clap::Args)]
pub struct Args {
    /// The host's name, in full or up to its first dot
    host: String,
    #[command(flatten)]
    token: TokenOptions,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub fn run(self, config: &SiteConfig) -> Result<ExitCode> {
        let site = config.site()?;
        let host = site.find_host(&self.host)?;
        let token = self.token.issuer(config)?.token(host).encode();
        self.format
            .print(&json!({"host": host, "token": token}), || &token)?;
        Ok(ExitCode::SUCCESS)
    }
}
