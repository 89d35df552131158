//! Reading the state that an earlier `fetch` wrote.
//!
//! A migration happens in memory. The next write of `state.json` replaces the file atomically, so
//! a kill leaves either the old version or the new one.

use super::phase::{Phase, Verdict};
use super::{STATE_FILE, State, VERSION};
use crate::os::machine::Machine;
use anyhow::{Result, bail};
use imprint_format::Digest;
use serde::Deserialize;
use std::collections::BTreeSet;

/// The fields that version 1 had in place of `phase` and `verdict`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Version1 {
    early: bool,
    prepared: Option<Digest>,
    waiting: BTreeSet<String>,
    fallback: Option<u64>,
    degraded: Option<String>,
}

/// Brings `state`, which has the fields that are still the same, up to the present version.
pub(super) fn to_present_version(machine: &Machine, mut state: State) -> Result<State> {
    match state.version {
        VERSION => {}
        1 => {
            let old: Version1 = machine.load(STATE_FILE)?.unwrap_or_default();
            state.phase = old.phase();
            state.verdict = old.verdict();
            state.version = VERSION;
        }
        found => bail!(
            "{} has version {found}, and this fetch reads up to version {VERSION}",
            machine.state_folder
        ),
    }
    Ok(state)
}

impl Version1 {
    fn phase(&self) -> Phase {
        if !self.waiting.is_empty() {
            Phase::Waiting {
                environments: self.waiting.clone(),
                prepared: self.prepared,
                has_early_files: self.early,
            }
        } else if self.early {
            Phase::EarlyFiles
        } else {
            Phase::Idle
        }
    }

    fn verdict(self) -> Verdict {
        match (self.degraded, self.fallback) {
            (Some(reason), fallback) => Verdict::Degraded { reason, fallback },
            (None, Some(fallback)) => Verdict::OnTrial { fallback },
            (None, None) => Verdict::Confirmed,
        }
    }
}
