//! `imprint serve`.

use super::config::{MirrorOption, SiteConfig};
use super::print::warn;
use crate::cli::error::{Result, ensure};
use anstream::println;
use anyhow::Context;
use imprint_fleet::serve::{Options, serve};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    mirror: MirrorOption,
    /// The folder to keep the hosts' reports in
    #[arg(long, value_name = "DIR")]
    checkins: PathBuf,
    /// The address and port; port 0 takes any that is free
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8470")]
    listen: String,
    /// A file with the password for the status page and the metrics
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
}

impl Args {
    pub fn run(self, config: &SiteConfig) -> Result<ExitCode> {
        let mirror = config.mirror(&self.mirror)?;
        let keys = config.keyring()?;
        let password = self
            .password_file
            .as_deref()
            .map(read_password)
            .transpose()?;
        let listener = TcpListener::bind(&self.listen)
            .with_context(|| format!("cannot listen on {}", self.listen))?;
        let address = listener.local_addr()?;
        if password.is_none() && !address.ip().is_loopback() {
            warn(
                "the status page is closed, since this address is not loopback and there is no --password-file",
            );
        }
        let settings = config.settings.checkin.clone();
        let options = Options {
            site: config.root.clone(),
            settings,
            checkins: self.checkins,
            password,
        };
        serve(listener, mirror, keys, options, || {
            println!("serving http://{address}")
        })?;
        Ok(ExitCode::SUCCESS)
    }
}

fn read_password(path: &Path) -> Result<String> {
    let text =
        std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    let password = text.trim_start_matches('\u{feff}').trim();
    ensure!(!password.is_empty(), "{} holds no password", path.display());
    Ok(password.to_owned())
}
