//! The parts of `imprint.yml` that concern check-ins and rollouts.

use crate::typed::{Duration, Spanned};
use imprint_format::checkin::Address;
use schemars::JsonSchema;
use serde::Deserialize;
use std::collections::BTreeMap;

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CheckinSettings {
    /// Where hosts PUT their reports, and read those of the hosts that they wait for.
    pub url: Option<String>,
    /// A shell command that gets a host's report on standard input, in place of the PUT.
    pub command: Option<String>,
    /// How long a host may stay silent.
    pub overdue: Option<Duration>,
    /// A shell command to run for each alert.
    pub notify: Option<String>,
    /// From a host to the date until which it raises no alerts.
    pub silence: BTreeMap<String, Spanned<String>>,
}

impl CheckinSettings {
    pub fn address(&self) -> Option<Address> {
        let address = Address { url: self.url.clone(), command: self.command.clone() };
        (address.url.is_some() || address.command.is_some()).then_some(address)
    }
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RolloutSettings {
    /// Who gets a release, in turn: selectors, shares such as "10%", and `rest`.
    pub waves: Vec<Spanned<String>>,
    /// How many hosts of a wave may fail before it is reverted.
    pub max_failed: usize,
}
