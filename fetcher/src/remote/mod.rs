//! Everything that talks to another machine: mirrors, and the place that keeps check-ins.

pub mod checkin;
pub mod download;
pub mod enroll;
mod environment;
pub mod mirror;
pub mod peers;
pub mod poll;
mod probe;
pub mod upgrade;

use crate::os::machine::Machine;
use crate::os::output;
use anyhow::Result;
use environment::EnvironmentFile;
use imprint_format::token::Token;
use imprint_http::PROXY_VARIABLES;
use mirror::Mirrors;
use mirror::http::Client;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

/// The host's identity, and its ways to reach the fleet's servers.
pub struct Remote {
    pub token: Token,
    pub mirrors: Mirrors,
    pub client: Client,
    environment_at_start: EnvironmentFile,
    /// One of the token's mirrors has given this run a valid head.
    has_polled: AtomicBool,
}

impl Remote {
    /// A server may be silent for `timeout`. An `exported` file stands in for the token's mirrors.
    pub fn open(machine: &Machine, timeout: Duration, exported: Option<&Path>) -> Result<Self> {
        let token = machine.token()?;
        hide_proxy_passwords();
        let client = Client::new(timeout);
        let mirrors = match exported {
            Some(file) => Mirrors::from_archive(file, client.clone())?,
            None => Mirrors::new(&token.mirrors, client.clone()),
        };
        Ok(Self {
            token,
            mirrors,
            client,
            environment_at_start: EnvironmentFile::read(machine),
            has_polled: AtomicBool::new(false),
        })
    }
}

/// A program that gets the proxy may print it, as curl does one that it cannot parse.
fn hide_proxy_passwords() {
    for value in PROXY_VARIABLES.map(std::env::var).into_iter().flatten() {
        if value.contains('@') {
            output::hide(&value);
        }
    }
}
