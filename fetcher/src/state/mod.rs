//! What the state folder holds. [`State`] is its root: replacing that file moves the host.

mod binary;
pub mod generation;
pub mod history;
pub mod manifest;
pub mod reserve;
pub mod stamps;
pub mod store;

use crate::activate::Touched;
use crate::machine::Machine;
use anyhow::{Result, ensure};
use generation::Generation;
use imprint_format::Digest;
use imprint_format::bundle::Settings;
use imprint_format::checkin::{StepReport, StepState};
use imprint_format::is_default;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

pub const STATE_FILE: &str = "state.json";
/// Of the whole state folder.
const VERSION: u32 = 1;

/// Environments are named as in the bundle, with `""` for the scope that belongs to none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    pub version: u32,
    /// Counts commits, so that a cache can tell whether it is about this one.
    pub commits: u64,
    pub current: u64,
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
    /// Where to go back to, until `current` has passed its checks.
    #[serde(skip_serializing_if = "is_default")]
    pub fallback: Option<u64>,
    /// Why going back failed, until a later run has done all that is owed.
    #[serde(skip_serializing_if = "is_default")]
    pub degraded: Option<String>,
    /// The early files of a generation that is not yet current are in place.
    #[serde(skip_serializing_if = "is_default")]
    pub early: bool,
    /// The paths that were changed early, until the main commit makes their scripts owed.
    #[serde(skip_serializing_if = "is_default")]
    pub changed_early: Vec<Touched>,
    /// The generation for which everything up to the `start_load` steps has been done.
    #[serde(skip_serializing_if = "is_default")]
    pub prepared: Option<Digest>,
    /// The offered environments whose `start_load` steps wait for other hosts.
    #[serde(skip_serializing_if = "is_default")]
    pub waiting: BTreeSet<String>,
    /// Roles of `current`, by environment, that need their `install` again if they are to stay.
    #[serde(skip_serializing_if = "is_default")]
    pub dismantled: BTreeSet<(String, String)>,
    #[serde(skip_serializing_if = "is_default")]
    pub owed: Owed,
    /// By environment and name.
    #[serde(skip_serializing_if = "is_default")]
    pub steps: BTreeMap<String, BTreeMap<String, StepRecord>>,
    /// How each managed service was found.
    #[serde(skip_serializing_if = "is_default")]
    pub services: BTreeMap<String, Found>,
}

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub error: String,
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
    pub posts: BTreeMap<String, BTreeMap<String, BTreeSet<String>>>,
    pub daemon_reload: bool,
    pub services: BTreeMap<String, Nudge>,
    /// New paths that need their SELinux labels.
    pub labels: BTreeSet<String>,
    /// Environments whose validators could not run before the commit.
    pub validators: BTreeSet<String>,
    pub checks: BTreeSet<String>,
}

/// Each one covers those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Nudge {
    Start,
    Reload,
    Restart,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepRecord {
    pub digest: Digest,
    pub state: StepState,
    /// It is a `once` step, and has completed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spent: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub changed: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub waiting_for: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub waiting_since: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Found {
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
        let (folder, found) = (&machine.state_folder, state.version);
        ensure!(
            found == VERSION,
            "{folder} has version {found}, and this fetch reads only version {VERSION}"
        );
        Ok(state)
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
            && self.dismantled.is_empty()
            && !self.early
            && self.changed_early.is_empty()
            && self.prepared.is_none()
            && steps.all(|step| step.state == StepState::Completed)
    }
}

impl Owed {
    pub fn nudge(&mut self, service: &str, nudge: Nudge) {
        let owed = self.services.entry(service.to_owned()).or_insert(nudge);
        *owed = nudge.max(*owed);
    }
}
