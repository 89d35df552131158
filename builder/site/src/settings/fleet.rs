//! The `checkin` and `rollout` parts of `imprint.yml`.

use crate::classify::short_name;
use crate::select::Selector;
use imprint_data::typed::Duration;
use imprint_format::checkin::{Address, DEFAULT_OVERDUE};
use schemars::JsonSchema;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::num::NonZeroUsize;

/// Where hosts report, and when that raises an alert.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CheckinSettings {
    /// Where hosts PUT their reports, such as https://imprint.example.com/checkins.
    pub url: Option<CheckinUrl>,
    /// Run on the host in place of the PUT, with the report on standard input.
    pub command: Option<String>,
    /// How long a host may go without reporting. The default is 2h.
    pub overdue: Option<Duration>,
    /// Whether reports carry the end of a failed script's output, for `imprint status`.
    pub output: bool,
    /// Run with an alert on standard input when hosts go overdue, fail or recover.
    pub notify: Option<String>,
    /// Hosts that raise no alert, each until the end of a day (UTC) or `forever`.
    pub(crate) silence: BTreeMap<String, Until>,
}

impl CheckinSettings {
    pub(crate) fn address(&self) -> Option<Address> {
        checkin_address(self.url.clone(), self.command.clone())
    }

    /// Whether a host that last reported at `last_seen` has been silent for too long.
    pub fn is_overdue(&self, last_seen: u64, now: u64) -> bool {
        now.saturating_sub(last_seen) > self.overdue.map_or(DEFAULT_OVERDUE, Duration::seconds)
    }

    /// Whether `host` is to raise no alert at present.
    pub fn is_silenced(&self, host: &str, now: u64) -> bool {
        now < self.silenced_until(host)
    }

    /// When the silence of `host` ends, or 0 if it has none.
    pub fn silenced_until(&self, host: &str) -> u64 {
        let until = self
            .silence
            .get(host)
            .or_else(|| self.silence.get(short_name(host)));
        until.map_or(0, |until| until.0)
    }
}

/// Where a host is to report, or `None` if neither is given.
pub fn checkin_address(url: Option<CheckinUrl>, command: Option<String>) -> Option<Address> {
    (url.is_some() || command.is_some()).then(|| Address {
        url: url.map(|url| url.0),
        command,
    })
}

/// An http:// or https:// URL.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct CheckinUrl(String);

impl CheckinUrl {
    /// The URL as it was written.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for CheckinUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match url::Url::parse(&text) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(Self(text)),
            _ => Err(format!(
                "`{text}` is not an http:// or https:// URL; a check-in command reaches other places"
            )),
        }
    }
}

/// A date such as 2030-01-31, a time such as 2030-01-31T18:00:00Z, or `forever`.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub(crate) struct Until(u64);

impl TryFrom<String> for Until {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text == "forever" {
            return Ok(Self(u64::MAX));
        }
        let end_of_day = || {
            let day = jiff::civil::Date::strptime("%F", &text)?.tomorrow()?;
            jiff::tz::Offset::UTC.to_timestamp(day.at(0, 0, 0, 0))
        };
        match text.parse().or_else(|_| end_of_day()) {
            Ok(time) => Ok(Self(u64::try_from(time.as_second()).unwrap_or_default())),
            Err(_) => Err(format!(
                "`{text}` is not a date; write one like 2030-01-31, or `forever`"
            )),
        }
    }
}

/// How `imprint rollout` takes a release through the fleet.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RolloutSettings {
    /// Who gets a release first, and who next. Hosts that no wave takes go last.
    pub waves: Vec<Wave>,
    /// How many hosts of a wave may fail or stay silent. The default is 0.
    pub max_failed: usize,
    /// How long to wait for a wave's hosts to report. The default is 1h.
    pub timeout: Option<Duration>,
    /// How long a wave must stay healthy before the next. The default is 0s.
    pub(crate) soak: Option<Duration>,
}

impl RolloutSettings {
    /// How long to wait for a wave, with the default applied.
    pub fn timeout(&self) -> std::time::Duration {
        std::time::Duration::from_secs(self.timeout.map_or(3600, Duration::seconds))
    }

    /// How long a wave must stay healthy, with the default applied.
    pub fn soak(&self) -> std::time::Duration {
        std::time::Duration::from_secs(self.soak.map_or(0, Duration::seconds))
    }
}

/// An environment, role or host pattern, a share such as `10%`, a number of hosts, or `rest`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "TextOrCount", !try_from)]
pub enum Wave {
    Hosts(Selector),
    Percent(NonZeroUsize),
    Count(NonZeroUsize),
    Rest,
}

#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "only its schema is used")]
enum TextOrCount {
    Text(String),
    Count(NonZeroUsize),
}

impl TryFrom<String> for Wave {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if let Some(percent) = parse_percent(&text) {
            return percent.map(Self::Percent);
        }
        match text.parse::<usize>() {
            Ok(count) => NonZeroUsize::new(count)
                .map(Self::Count)
                .ok_or_else(|| "a wave needs a host".into()),
            Err(_) if text == "rest" => Ok(Self::Rest),
            Err(_) => text.parse().map(Self::Hosts),
        }
    }
}

/// A number of hosts, or a share such as `25%`.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "TextOrCount", !try_from)]
pub enum HostLimit {
    Count(NonZeroUsize),
    Percent(NonZeroUsize),
}

impl HostLimit {
    /// How many that is of `hosts`. A share is rounded down, but never to none.
    pub fn of(self, hosts: usize) -> usize {
        match self {
            Self::Count(count) => count.get(),
            Self::Percent(percent) => (hosts * percent.get() / 100).max(1),
        }
    }
}

impl TryFrom<String> for HostLimit {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match parse_percent(&text) {
            Some(percent) => percent.map(Self::Percent),
            None => text.parse().map(Self::Count).map_err(|_| {
                format!("`{text}` is neither a number from 1 up nor a share such as 25%")
            }),
        }
    }
}

/// `None` if `text` does not end in `%`.
fn parse_percent(text: &str) -> Option<Result<NonZeroUsize, String>> {
    let percent = text.strip_suffix('%')?.trim().parse::<NonZeroUsize>().ok();
    let percent = percent.filter(|percent| percent.get() <= 100);
    Some(percent.ok_or_else(|| format!("`{text}` is not a whole share from 1% to 100%")))
}
