//! The report that a host may leave after a run.
//!
//! It is signed as well as sealed, so that those who may read a host's reports cannot write them.

use crate::encoding::{base64_bytes, from_json, is_default, to_json};
use crate::keys::PublicKey;
use crate::maintenance::{RebootReport, Scheduled};
use crate::seal::{HostKey, Key, Kind};
use crate::{BundleId, Digest, FormatError, Locator, Object};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The limit on a sealed report.
pub const MAX_REPORT_BYTES: u64 = 64 << 10;
/// How long a host may go without reporting, in seconds, unless the site says.
pub const DEFAULT_OVERDUE: u64 = 2 * 3600;
/// A report that is too large gives a scope with more steps than this as a [`StepSummary`].
pub const MANY_STEPS: usize = 100;
const WHAT: &str = "check-in";

/// Where a host leaves its reports. At least one of the two is set.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    /// Reports are at `URL/NAME`: a host writes its own with PUT and reads its peers' with GET.
    #[serde(default, skip_serializing_if = "is_default")]
    pub url: Option<String>,
    /// Writes in place of the PUT: shell text that gets the report on standard input and its name
    /// in `IMPRINT_CHECKIN_NAME`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub command: Option<String>,
}

/// How a host stands after a run. Times are seconds since 1970.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub host: String,
    /// Tells apart machines that share a token.
    pub instance: String,
    /// Rises with every report of an instance, whatever its clock does.
    pub sequence: u64,
    pub time: u64,
    pub fetcher: String,
    pub generation: u64,
    /// The newest release that the host has verified.
    pub serial: u64,
    /// The bundle that the host holds.
    pub bundle: Option<BundleId>,
    /// The bundle that the release `serial` offers it, which `outcome` is about.
    pub offered: Option<BundleId>,
    pub outcome: Outcome,
    /// Why it failed, in one line and without script output.
    #[serde(skip_serializing_if = "is_default")]
    pub error: Option<String>,
    /// What kind of failure it is. Version 0.1.0 does not say.
    #[serde(skip_serializing_if = "is_default")]
    pub cause: Option<Cause>,
    /// The host has failed on a generation that it will not leave by itself, because of an irreversible step.
    #[serde(skip_serializing_if = "is_default")]
    pub irreversible: bool,
    /// Paths that were found changed.
    #[serde(skip_serializing_if = "is_default")]
    pub drift: Vec<String>,
    /// What there is to say about the host's packages.
    #[serde(skip_serializing_if = "is_default")]
    pub packages: PackageReport,
    /// What waits for the host's window. `outcome` is then `pending`, which every reader knows.
    #[serde(skip_serializing_if = "is_default")]
    pub scheduled: Option<Scheduled>,
    /// Set if the host needs a reboot, or is in the middle of one.
    #[serde(skip_serializing_if = "is_default")]
    pub reboot: Option<RebootReport>,
    /// Why the host is not taking releases: a hold, a rollback or `.ignore`.
    #[serde(skip_serializing_if = "is_default")]
    pub hold: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub facts: BTreeMap<String, serde_json::Value>,
    pub scopes: Vec<ScopeReport>,
    /// The run polled one of the host's own mirrors. If it made the host healthy on a new bundle, a
    /// mirror gave a valid head after that too. Version 0.1.0 does not say.
    #[serde(skip_serializing_if = "is_default")]
    pub reached_mirror: Option<bool>,
    /// The end of what the failed script printed, if the site asks for it.
    #[serde(skip_serializing_if = "is_default")]
    pub output: Option<SealedOutput>,
}

/// Each list is cut to [`PackageReport::MAX_NAMES`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PackageReport {
    /// `NAME VERSION` of installed packages that the host's share of the lock has in another
    /// version, and then of those that it does not have.
    #[serde(skip_serializing_if = "is_default")]
    pub outside_lock: Vec<String>,
    /// How many of those there are in all.
    #[serde(skip_serializing_if = "is_default")]
    pub outside_lock_count: usize,
    /// Services and programs that still run code which a package has replaced.
    #[serde(skip_serializing_if = "is_default")]
    pub need_restart: Vec<String>,
}

impl PackageReport {
    pub const MAX_NAMES: usize = 50;
}

/// How a host, or one scope of it, stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// Switched or unchanged, with nothing owed and the health checks passed.
    Healthy,
    /// Switched, with steps that wait for other hosts; or waiting for its window or a reboot.
    Pending,
    Held,
    /// Refused or switched back: the host is whole, on what it had.
    #[default]
    Failed,
    /// Switching back failed too.
    Degraded,
}

/// What kind of thing made a run fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The mirror did not answer, lacked something, or was not to be trusted.
    Download,
    /// The host's own condition: a full disk, an immutable file, a damaged state.
    Host,
    /// The `fetch` that the site names does not work.
    Fetcher,
    /// The bundle asks for what cannot be, such as two versions of a file, or is for another OS.
    Bundle,
    Account,
    Package,
    Validator,
    /// A script or a step.
    Script,
    /// A service did not start, or did not stay up.
    Service,
    /// A check that was judging a change.
    Check,
    /// A check or service fails, and not because of a change. Nothing was taken back.
    Unwell,
    /// The host has switched back twice because it could no longer reach its mirror.
    CutOff,
    /// The host has switched back because the new ssh connection that it waited for never came.
    Unconfirmed,
    /// One that a later `fetch` knows.
    #[serde(other)]
    Other,
}

/// How one environment's share of the host stands.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ScopeReport {
    pub environment: String,
    /// The [`crate::bundle::Scope::content`] that `outcome` and `steps` are about.
    pub content: Option<Digest>,
    pub outcome: Outcome,
    #[serde(skip_serializing_if = "is_default")]
    pub steps: Vec<StepReport>,
    /// Set if `steps` has only some of them.
    #[serde(skip_serializing_if = "is_default")]
    pub summary: Option<StepSummary>,
}

/// Which of a scope's steps have completed, in one bit each.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepSummary {
    count: usize,
    /// In the order of the scope's steps, from the lowest bit of the first byte.
    #[serde(with = "base64_bytes")]
    completed: Vec<u8>,
}

impl ScopeReport {
    /// Replaces the list of steps by a summary, and the `listed` unfinished ones that say most.
    pub fn summarize(&mut self, listed: usize) {
        let is_completed = |step: &StepReport| step.state == StepState::Completed;
        let byte = |steps: &[StepReport]| {
            steps
                .iter()
                .rfold(0, |byte, step| byte << 1 | u8::from(is_completed(step)))
        };
        self.summary.get_or_insert_with(|| StepSummary {
            count: self.steps.len(),
            completed: self.steps.chunks(8).map(byte).collect(),
        });
        self.steps.retain(|step| !is_completed(step));
        // First those that failed or run, then the waits in the order in which they become overdue.
        self.steps.sort_by_key(|step| {
            (
                step.state == StepState::New,
                step.overdue_at.unwrap_or(u64::MAX),
                step.waiting_for.is_none(),
            )
        });
        self.steps.truncate(listed);
    }

    /// How many steps `steps` leaves out.
    pub fn unlisted_steps(&self) -> usize {
        self.summary
            .as_ref()
            .map_or(0, |summary| summary.count.saturating_sub(self.steps.len()))
    }

    /// Whether the step `name` has completed. `position` is its place among the scope's steps.
    pub fn has_completed(&self, name: &str, position: Option<usize>) -> bool {
        match (&self.summary, position) {
            (None, _) => self
                .steps
                .iter()
                .any(|step| step.name == name && step.state == StepState::Completed),
            (Some(summary), Some(position)) => summary
                .completed
                .get(position / 8)
                .is_some_and(|byte| byte >> (position % 8) & 1 == 1),
            // A healthy scope has completed all of its steps.
            (Some(_), None) => self.outcome == Outcome::Healthy,
        }
    }
}

/// Script output. It has a key of its own, which hosts that wait for this one are not given.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SealedOutput(#[serde(with = "base64_bytes")] Vec<u8>);

impl SealedOutput {
    /// Seals `text` with the host's output key.
    pub fn seal(text: &str, fleet: &str, key: &HostKey) -> Self {
        Self(
            key.output_key()
                .seal(Kind::Output, fleet, text.into())
                .into_bytes(),
        )
    }

    /// Opens it with the key that the roster has.
    pub fn open(&self, fleet: &str, output_key: &Key) -> Result<String, FormatError> {
        let plain = output_key.open(Kind::Output, fleet, Object::new(self.0.clone()))?;
        Ok(String::from_utf8_lossy(&plain).into_owned())
    }
}

/// How far one step has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepReport {
    pub name: String,
    pub state: StepState,
    /// What it waits for, in words.
    #[serde(default, skip_serializing_if = "is_default")]
    pub waiting_for: Option<String>,
    /// When the waiting passes the step's timeout.
    #[serde(default, skip_serializing_if = "is_default")]
    pub overdue_at: Option<u64>,
}

/// The state of a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepState {
    New,
    Processing,
    Completed,
    Failed,
}

impl Report {
    /// Signs and seals the report. It fails if the result is over [`MAX_REPORT_BYTES`].
    #[inline]
    pub fn seal(&self, fleet: &str, key: &HostKey) -> Result<Vec<u8>, FormatError> {
        let json = to_json(self);
        let signature = key.checkin_signer().sign(json.as_bytes());
        let sealed =
            key.checkin_key()
                .seal(Kind::Checkin, fleet, [&signature, json.as_bytes()].concat());
        check_size(sealed.bytes()).map(|()| sealed.into_bytes())
    }
}

/// Lets its holder find and read one host's reports, and nothing else.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckinReader {
    pub name: Locator,
    pub key: Key,
    pub signer: PublicKey,
}

impl CheckinReader {
    /// The reader for a host's reports.
    pub fn of(host: &HostKey) -> Self {
        Self {
            name: host.checkin_name(),
            key: host.checkin_key(),
            signer: host.checkin_signer().public(),
        }
    }

    /// Opens a report, and checks its signature.
    #[inline]
    pub fn open(&self, fleet: &str, sealed: Vec<u8>) -> Result<Report, FormatError> {
        self.unseal(fleet, sealed)?.verify()
    }

    /// The same as [`Self::open`] on each, in about half the time for a few hundred.
    #[cfg(feature = "batch")]
    pub fn open_all(fleet: &str, reports: &[(&Self, &[u8])]) -> Vec<Result<Report, FormatError>> {
        let unsealed: Vec<_> = reports
            .iter()
            .map(|(reader, sealed)| reader.unseal(fleet, sealed.to_vec()))
            .collect();
        let claims = unsealed
            .iter()
            .flatten()
            .map(|it| (&it.signer, it.json.as_slice(), &it.signature));
        let all_signed = crate::keys::all_signed(claims);
        unsealed
            .into_iter()
            .map(|it| {
                if all_signed {
                    it?.parse()
                } else {
                    it?.verify()
                }
            })
            .collect()
    }

    fn unseal(&self, fleet: &str, sealed: Vec<u8>) -> Result<Unsealed, FormatError> {
        check_size(&sealed)?;
        let plain = self.key.open(Kind::Checkin, fleet, Object::new(sealed))?;
        let (signature, json) = plain.split_first_chunk().ok_or_else(bad_signature)?;
        Ok(Unsealed {
            signer: self.signer,
            signature: *signature,
            json: json.to_vec(),
        })
    }
}

struct Unsealed {
    signer: PublicKey,
    signature: [u8; 64],
    json: Vec<u8>,
}

impl Unsealed {
    fn verify(self) -> Result<Report, FormatError> {
        if !self.signer.signed(&self.json, &self.signature) {
            return Err(bad_signature());
        }
        self.parse()
    }

    fn parse(self) -> Result<Report, FormatError> {
        from_json(WHAT, &self.json)
    }
}

fn bad_signature() -> FormatError {
    FormatError::malformed(WHAT, "bad signature")
}

fn check_size(sealed: &[u8]) -> Result<(), FormatError> {
    if sealed.len() as u64 > MAX_REPORT_BYTES {
        return Err(FormatError::TooLarge {
            what: WHAT,
            limit: MAX_REPORT_BYTES,
        });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_summary_says_of_each_step_what_the_list_did() {
        for completed in 0..1_u32 << 10 {
            let step = |position: usize| StepReport {
                name: position.to_string(),
                state: if completed >> position & 1 == 1 {
                    StepState::Completed
                } else {
                    StepState::New
                },
                waiting_for: None,
                overdue_at: None,
            };
            let full = ScopeReport {
                outcome: Outcome::Pending,
                steps: (0..10).map(step).collect(),
                ..ScopeReport::default()
            };
            let mut short = full.clone();
            short.summarize(5);
            short.summarize(1);
            assert_eq!(short.steps.len() + short.unlisted_steps(), 10);
            for position in 0..20 {
                let name = position.to_string();
                assert_eq!(
                    short.has_completed(&name, Some(position)),
                    full.has_completed(&name, None)
                );
                assert!(!short.has_completed(&name, None));
            }
        }
    }
}
