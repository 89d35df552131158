//! The report that a host may leave after a run.
//!
//! It is signed as well as sealed, so that those who may read a host's reports cannot write them.

use crate::encoding::{from_json, is_default, to_json};
use crate::keys::PublicKey;
use crate::seal::{HostKey, Key, Kind};
use crate::{BundleId, Digest, FormatError, Locator, Object};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

pub const MAX_REPORT_BYTES: u64 = 64 << 10;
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

/// Times are seconds since 1970.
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
    /// Why the host is not taking releases: a hold, a rollback or `.ignore`.
    #[serde(skip_serializing_if = "is_default")]
    pub hold: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub facts: BTreeMap<String, serde_json::Value>,
    pub scopes: Vec<ScopeReport>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// Switched or unchanged, with nothing owed and the health checks passed.
    Healthy,
    /// Switched, with steps that wait for other hosts.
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

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ScopeReport {
    pub environment: String,
    /// The [`crate::bundle::Scope::content`] that `outcome` and `steps` are about.
    pub content: Option<Digest>,
    pub outcome: Outcome,
    #[serde(skip_serializing_if = "is_default")]
    pub steps: Vec<StepReport>,
}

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepState {
    New,
    Processing,
    Completed,
    Failed,
}

impl Report {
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
    pub fn of(host: &HostKey) -> Self {
        Self {
            name: host.checkin_name(),
            key: host.checkin_key(),
            signer: host.checkin_signer().public(),
        }
    }

    #[inline]
    pub fn open(&self, fleet: &str, sealed: Vec<u8>) -> Result<Report, FormatError> {
        self.unseal(fleet, sealed)?.read(false)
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
            .map(|it| it?.read(all_signed))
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
    fn read(self, already_verified: bool) -> Result<Report, FormatError> {
        if !already_verified && !self.signer.signed(&self.json, &self.signature) {
            return Err(bad_signature());
        }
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
