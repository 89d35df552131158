//! What the state folder holds. [`State`] is its root: replacing that file moves the host.

pub mod accounts;
mod binary;
pub mod disputed;
pub mod edits;
pub mod fault;
mod file;
pub mod gc;
pub mod generation;
pub mod held;
pub mod history;
pub mod irreversible;
pub mod maintenance;
pub mod manifest;
mod migrate;
pub mod packages;
pub mod phase;
pub mod reserve;
pub mod snapshot;
pub mod stamps;
pub mod store;
pub mod trust;
pub mod undo;

pub use file::StateFile;

use crate::os::machine::Machine;
use accounts::AccountRecords;
use anyhow::Result;
use disputed::Disputed;
use generation::Generation;
use imprint_format::bundle::Settings;
use imprint_format::checkin::{Cause, StepReport, StepState};
use imprint_format::due::{ChangedPath, PathList, ServiceAction};
use imprint_format::{Digest, is_default};
use irreversible::Barriers;
use packages::PackageRecords;
use phase::{Phase, Verdict};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

pub const STATE_FILE: &str = "state.json";
/// Holds the count of commits after which a mirror was last seen to answer.
const REACHED_FILE: &str = "cache/reached";
/// Of the whole state folder.
const VERSION: u32 = 2;

/// All that a host remembers from one run to the next, besides its generations and files.
/// A scope is named by its environment, as in the bundle.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    pub version: u32,
    /// Counts commits, so that a cache can tell whether it is about this one.
    pub commits: u64,
    /// The number of the generation that the host is on.
    pub current: u64,
    /// The highest number that a generation has had.
    pub newest: u64,
    /// From the newest bundle. They are not rolled back.
    pub settings: Option<Settings>,
    /// When every script last ran.
    pub rerun_at: u64,
    /// Whether `fetch install` has been run.
    #[serde(skip_serializing_if = "is_default")]
    pub scheduled: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub hold: Option<Hold>,
    #[serde(skip_serializing_if = "is_default")]
    pub declined: Vec<Declined>,
    #[serde(skip_serializing_if = "is_default")]
    pub phase: Phase,
    #[serde(skip_serializing_if = "is_default")]
    pub verdict: Verdict,
    /// The paths that were changed early, until the main commit makes their scripts owed.
    #[serde(skip_serializing_if = "is_default")]
    pub changed_early: Vec<ChangedPath>,
    /// Roles of `current`, by environment, whose `uninstall` has begun or whose `install` failed.
    /// They need their `install` again if they are to stay.
    #[serde(alias = "dismantled", skip_serializing_if = "is_default")]
    pub uninstalled: BTreeSet<(String, String)>,
    #[serde(skip_serializing_if = "is_default")]
    pub owed: Owed,
    /// By environment and name.
    #[serde(skip_serializing_if = "is_default")]
    pub steps: BTreeMap<String, BTreeMap<String, StepRecord>>,
    /// How each managed service was before imprint first managed it.
    #[serde(skip_serializing_if = "is_default")]
    pub services: BTreeMap<String, ServiceState>,
    #[serde(skip_serializing_if = "is_default")]
    pub failing: Failing,
    /// The last run was told to skip the checks, so nothing is known of them.
    #[serde(skip_serializing_if = "is_default")]
    pub skipped_checks: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub irreversible: Barriers,
    #[serde(skip_serializing_if = "is_default")]
    pub disputed: Disputed,
    #[serde(skip_serializing_if = "is_default")]
    pub accounts: AccountRecords,
    #[serde(skip_serializing_if = "is_default")]
    pub packages: PackageRecords,
}

/// What was failing when it was last looked at, and not because of a change that is on trial.
/// The host counts as failed until it passes, and no change is taken back for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Failing {
    pub checks: Vec<FailingCheck>,
    /// The error of each.
    pub services: BTreeMap<String, String>,
    /// Daemons that the site does not declare, which ran until a change brought them down.
    #[serde(skip_serializing_if = "is_default")]
    pub undeclared: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailingCheck {
    pub environment: String,
    /// Of the check as it was declared.
    pub identity: Digest,
    pub error: String,
}

/// Set by `fetch hold`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub reason: String,
    pub since: u64,
}

/// A version of one scope that the host will not take for now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Declined {
    pub environment: String,
    /// `None` stands for the scope's removal.
    pub content: Option<Digest>,
    /// `None` after a rollback, which is never retried.
    pub failure: Option<Failure>,
}

/// The last failed try at a version of a scope.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub error: String,
    /// Version 0.1.0 did not record it.
    #[serde(default)]
    pub cause: Option<Cause>,
    pub attempts: u32,
    pub time: u64,
    pub retry_at: u64,
    pub steps: Vec<StepReport>,
}

/// What is left to do after a commit. It is written with the commit, so it outlasts a crash.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Owed {
    /// The changed paths for each `post` script, by environment and layer.
    pub posts: BTreeMap<String, BTreeMap<String, PathList>>,
    pub daemon_reload: bool,
    pub services: BTreeMap<String, ServiceAction>,
    /// Changed paths that may define a service.
    #[serde(skip_serializing_if = "is_default")]
    pub unit_files: BTreeSet<String>,
    /// Those of `services` that a package wanted running, even if they are not now.
    #[serde(skip_serializing_if = "is_default")]
    pub starts: BTreeSet<String>,
    /// Services that have just been declared stopped.
    #[serde(skip_serializing_if = "is_default")]
    pub stops: BTreeSet<String>,
    /// The services have yet to be seen to stay up.
    #[serde(skip_serializing_if = "is_default")]
    pub settling: bool,

    #[serde(skip_serializing_if = "is_default")]
    pub way_back: WayBack,
    /// New paths that need their SELinux labels.
    pub labels: BTreeSet<String>,
    /// Environments whose validators could not run before the commit.
    pub validators: BTreeSet<String>,
    /// Environments whose checks have yet to pass.
    pub checks: BTreeSet<String>,
}

/// The connections that worked before a switch, and that have yet to be seen to work after it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WayBack {
    /// From the host to a mirror.
    pub mirror: bool,
    /// To the host, from whoever started the switch.
    pub ssh: bool,
}

/// How far a step has come on this host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepRecord {
    pub digest: Digest,
    pub state: StepState,
    /// It is a `once` step, and has completed.
    #[serde(default, alias = "spent", skip_serializing_if = "is_default")]
    pub completed_once: bool,
    /// The paths that made it due.
    #[serde(default, skip_serializing_if = "is_default")]
    pub changed: PathList,
    #[serde(default, skip_serializing_if = "is_default")]
    pub waiting_for: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub waiting_since: Option<u64>,
}

/// Whether a service runs, and starts at boot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ServiceState {
    pub running: bool,
    pub enabled: bool,
}

impl State {
    pub fn load(machine: &Machine) -> Result<Self> {
        let Some(state) = machine.load::<Self>(STATE_FILE)? else {
            // If the file was lost, no generation's number may be given again.
            let newest = Generation::numbers(machine)?.last().copied().unwrap_or(0);
            return Ok(Self {
                version: VERSION,
                newest,
                ..Self::default()
            });
        };
        let mut state = migrate::to_present_version(machine, state)?;
        if state.owed.way_back.mirror
            && machine.load(REACHED_FILE).ok().flatten() == Some(state.commits)
        {
            state.note_mirror_reached();
        }
        Ok(state)
    }

    fn note_mirror_reached(&mut self) {
        self.owed.way_back.mirror = false;
        if self.is_at_rest() {
            self.verdict.end_trial();
        }
    }

    /// Whether some step waits for other hosts.
    pub fn is_waiting(&self) -> bool {
        self.steps
            .values()
            .flat_map(BTreeMap::values)
            .any(|step| step.waiting_for.is_some())
    }

    /// Whether no earlier run left anything to do.
    pub fn is_at_rest(&self) -> bool {
        let mut steps = self.steps.values().flat_map(BTreeMap::values);
        is_default(&self.owed)
            && self.uninstalled.is_empty()
            && !self.phase.has_early_files()
            && self.changed_early.is_empty()
            && !self.accounts.are_unsettled()
            && !self.packages.are_unsettled()
            && self.phase.prepared().is_none()
            && steps.all(|step| step.state == StepState::Completed)
    }
}

impl Owed {
    /// Of two actions for one service, the stronger is kept.
    pub fn add_service_action(&mut self, service: &str, action: ServiceAction) {
        let owed = self.services.entry(service.to_owned()).or_insert(action);
        *owed = action.max(*owed);
    }
}
