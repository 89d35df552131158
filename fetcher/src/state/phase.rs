//! Where a switch stands: how far the next generation has come, and what is known of the current one.
//!
//! These are two questions, because a host can prepare a new release while its current generation
//! still waits for other hosts or is degraded.

use imprint_format::Digest;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// How far the host has come towards a generation that is not yet current.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// It holds nothing of another generation.
    #[default]
    Idle,
    /// The `early` files of the next generation are in place.
    EarlyFiles,
    /// The `start_load` steps of some offered scopes wait for other hosts.
    Waiting {
        environments: BTreeSet<String>,
        /// The identity of the generation for which everything before those steps has been done.
        prepared: Option<Digest>,
        has_early_files: bool,
    },
}

/// What is known of the current generation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The host stays on it.
    #[default]
    Confirmed,
    /// It has yet to pass its checks. If it fails them, the host goes back to `fallback`.
    OnTrial { fallback: u64 },
    /// Going back failed. If the host never left the failed generation, it still has a `fallback`.
    Degraded {
        reason: String,
        fallback: Option<u64>,
    },
}

impl Phase {
    /// Whether the `early` files of a generation that is not current are in place.
    pub fn has_early_files(&self) -> bool {
        match self {
            Self::Idle => false,
            Self::EarlyFiles => true,
            Self::Waiting {
                has_early_files, ..
            } => *has_early_files,
        }
    }

    /// The generation that only waits for other hosts before it is committed.
    pub fn prepared(&self) -> Option<Digest> {
        match self {
            Self::Waiting { prepared, .. } => *prepared,
            Self::Idle | Self::EarlyFiles => None,
        }
    }

    /// Whether the offered version of `environment` waits for other hosts.
    pub fn is_waiting(&self, environment: &str) -> bool {
        matches!(self, Self::Waiting { environments, .. } if environments.contains(environment))
    }

    pub fn note_early_files(&mut self) {
        match self {
            Self::Waiting {
                has_early_files, ..
            } => *has_early_files = true,
            Self::Idle | Self::EarlyFiles => *self = Self::EarlyFiles,
        }
    }

    /// `generation` is prepared, and its scope `environment` has to wait.
    pub fn wait(&mut self, environment: &str, generation: Digest) {
        let has_early_files = self.has_early_files();
        let mut environments = match std::mem::take(self) {
            Self::Waiting { environments, .. } => environments,
            Self::Idle | Self::EarlyFiles => BTreeSet::new(),
        };
        environments.insert(environment.to_owned());
        *self = Self::Waiting {
            environments,
            prepared: Some(generation),
            has_early_files,
        };
    }

    /// Ends the wait of each environment for which `is_over` holds.
    pub fn end_waits(&mut self, is_over: impl Fn(&str) -> bool) {
        if let Self::Waiting {
            environments,
            has_early_files,
            ..
        } = self
        {
            environments.retain(|name| !is_over(name));
            if environments.is_empty() {
                *self = if *has_early_files {
                    Self::EarlyFiles
                } else {
                    Self::Idle
                };
            }
        }
    }

    /// What was prepared is no longer the goal, so the next switch starts from the beginning.
    pub fn forget_prepared(&mut self) {
        if let Self::Waiting { prepared, .. } = self {
            *prepared = None;
        }
    }

    /// A generation has been committed. Scopes that were left out of it go on waiting.
    pub fn note_commit(&mut self) {
        *self = match std::mem::take(self) {
            Self::Waiting { environments, .. } => Self::Waiting {
                environments,
                prepared: None,
                has_early_files: false,
            },
            Self::Idle | Self::EarlyFiles => Self::Idle,
        };
    }
}

impl Verdict {
    /// The generation to go back to if the current one fails.
    pub fn fallback(&self) -> Option<u64> {
        match self {
            Self::Confirmed => None,
            Self::OnTrial { fallback } => Some(*fallback),
            Self::Degraded { fallback, .. } => *fallback,
        }
    }

    /// Why going back failed, if it did.
    pub fn degraded(&self) -> Option<&str> {
        match self {
            Self::Degraded { reason, .. } => Some(reason),
            Self::Confirmed | Self::OnTrial { .. } => None,
        }
    }

    /// There is nothing to go back to any more. A degraded host stays degraded.
    pub fn end_trial(&mut self) {
        match self {
            Self::Degraded { fallback, .. } => *fallback = None,
            Self::Confirmed | Self::OnTrial { .. } => *self = Self::Confirmed,
        }
    }

    pub fn degrade(&mut self, reason: String) {
        *self = Self::Degraded {
            reason,
            fallback: self.fallback(),
        };
    }

    /// All that a failed switch-back left undone has now been done.
    pub fn recover(&mut self) {
        *self = self
            .fallback()
            .map_or(Self::Confirmed, |fallback| Self::OnTrial { fallback });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_event_leads_to_one_phase() {
        // The early files, whether a generation is prepared, and the environments that wait.
        for (events, expected) in [
            ("", (false, false, "")),
            ("early", (true, false, "")),
            ("early commit", (false, false, "")),
            ("early wait:a", (true, true, "a")),
            ("wait:a early", (true, true, "a")),
            ("early wait:a end:a", (true, false, "")),
            ("wait:a wait:b end:a", (false, true, "b")),
            ("early wait:a forget", (true, false, "a")),
            ("early wait:a commit", (false, false, "a")),
            ("early wait:a commit end:a", (false, false, "")),
        ] {
            let mut phase = Phase::Idle;
            for event in events.split_whitespace() {
                match event.split_once(':').unwrap_or((event, "")) {
                    ("early", _) => phase.note_early_files(),
                    ("commit", _) => phase.note_commit(),
                    ("forget", _) => phase.forget_prepared(),
                    ("wait", name) => phase.wait(name, Digest::of(b"")),
                    (_, name) => phase.end_waits(|it| it == name),
                }
            }
            let waiting: String = ["a", "b"]
                .into_iter()
                .filter(|name| phase.is_waiting(name))
                .collect();
            assert_eq!(
                (
                    phase.has_early_files(),
                    phase.prepared().is_some(),
                    &*waiting
                ),
                expected,
                "{events}"
            );
            assert_eq!(
                phase == Phase::Idle,
                expected == (false, false, ""),
                "{events}"
            );
        }
    }

    #[test]
    fn a_trial_and_a_failed_way_back_end_separately() {
        let degraded = |fallback| Verdict::Degraded {
            reason: "why".into(),
            fallback,
        };
        for (events, expected) in [
            ("end", Verdict::Confirmed),
            ("degrade", degraded(Some(3))),
            ("degrade end", degraded(None)),
            ("degrade recover", Verdict::OnTrial { fallback: 3 }),
            ("degrade end recover", Verdict::Confirmed),
        ] {
            let mut verdict = Verdict::OnTrial { fallback: 3 };
            for event in events.split_whitespace() {
                match event {
                    "end" => verdict.end_trial(),
                    "degrade" => verdict.degrade("why".into()),
                    _ => verdict.recover(),
                }
            }
            assert_eq!(verdict, expected, "{events}");
        }
    }
}
