//! How the hosts of a wave stand together, and what follows from that.

use super::evidence::{Failure, FailureKind};
use serde::Serialize;
use std::collections::BTreeMap;
use std::fmt;

/// The hosts of a wave, by their standing.
#[derive(Clone, Default, PartialEq, Serialize)]
pub struct Tally {
    pub healthy: usize,
    /// Held or silenced, and so not waited for.
    pub excused: usize,
    /// How many of the excused are held.
    #[serde(skip)]
    pub held: usize,
    /// They have never checked in, and are not waited for either.
    pub never_seen: Vec<String>,
    pub waiting: Vec<String>,
    /// Those of `waiting` that wait for their windows.
    pub scheduled: Vec<String>,
    /// What is known of why a host is still waited for, by its name.
    pub obstacles: BTreeMap<String, String>,
    pub failed: Vec<FailedHost>,
}

/// A host that has failed in a wave.
#[derive(Clone, PartialEq, Serialize)]
pub struct FailedHost {
    pub name: String,
    #[serde(flatten)]
    pub failure: Failure,
}

/// How the watch on a wave ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Passed,
    Failed(FailureKind),
    TimedOut,
}

/// What a wave has to show.
#[derive(Clone, Copy)]
pub(super) struct Criteria {
    pub max_failed: usize,
    /// A wave in which no host has ever checked in may pass.
    pub may_pass_unseen: bool,
}

impl Tally {
    /// One example of why hosts are still waited for, with the host's name.
    pub fn first_obstacle(&self) -> Option<String> {
        let (host, text) = self.obstacles.first_key_value()?;
        Some(format!("{host}: {text}"))
    }

    /// The gravest kind of failure that is reason enough to end the rollout, if there is one.
    pub(super) fn failure(&self, criteria: Criteria) -> Option<FailureKind> {
        let count = |kind| {
            self.failed
                .iter()
                .filter(|host| host.failure.kind >= kind)
                .count()
        };
        // However many may fail, not all of them may.
        let is_hopeless = self.healthy == 0 && self.waiting.is_empty();
        let allowed = if is_hopeless { 0 } else { criteria.max_failed };
        if count(FailureKind::Irreversible) > 0 {
            return Some(FailureKind::Irreversible);
        }
        [FailureKind::Release, FailureKind::Preexisting]
            .into_iter()
            .find(|kind| count(*kind) > allowed)
    }

    /// Whether the wave passes if the hosts that are still awaited never report.
    pub(super) fn suffices(&self, criteria: Criteria) -> bool {
        // `max_failed` is for hosts that have had their chance.
        if !self.scheduled.is_empty() {
            return false;
        }
        let unhealthy = self.failed.len() + self.waiting.len();
        if self.healthy > 0 {
            return unhealthy <= criteria.max_failed;
        }
        unhealthy + self.held == 0 && (self.never_seen.is_empty() || criteria.may_pass_unseen)
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} healthy", self.healthy)?;
        let others = [
            (self.failed.len(), "failed"),
            (self.waiting.len() - self.scheduled.len(), "awaited"),
            (self.scheduled.len(), "scheduled"),
            (self.excused, "held or silenced"),
            (self.never_seen.len(), "never seen"),
        ];
        others
            .iter()
            .filter(|(count, _)| *count > 0)
            .try_for_each(|(count, what)| write!(f, ", {count} {what}"))
    }
}

#[cfg(test)]
mod tests {
    use super::FailureKind::{Irreversible, Preexisting, Release};
    use super::*;

    fn tally(hosts: &str) -> Tally {
        let mut tally = Tally::default();
        for host in hosts.split_whitespace() {
            let failed = |kind| FailedHost {
                name: host.into(),
                failure: Failure {
                    error: host.into(),
                    cause: None,
                    kind,
                },
            };
            match host {
                "healthy" => tally.healthy += 1,
                "silenced" => tally.excused += 1,
                "held" => tally.held += 1,
                "unseen" => tally.never_seen.push(host.into()),
                "awaited" => tally.waiting.push(host.into()),
                "scheduled" => {
                    tally.waiting.push(host.into());
                    tally.scheduled.push(host.into());
                }
                "sick" => tally.failed.push(failed(Preexisting)),
                "broken" => tally.failed.push(failed(Release)),
                "migrated" => tally.failed.push(failed(Irreversible)),
                _ => unreachable!(),
            }
        }
        tally
    }

    #[test]
    fn a_wave_needs_a_healthy_host_and_few_enough_others() {
        for (hosts, max_failed, failure, suffices) in [
            ("healthy unseen held silenced", 0, None, true),
            ("healthy awaited", 0, None, false),
            ("healthy awaited", 1, None, true),
            ("awaited", 1, None, false),
            ("healthy scheduled", 1, None, false),
            ("healthy broken awaited", 1, None, false),
            ("healthy broken", 0, Some(Release), false),
            ("healthy broken", 1, None, true),
            ("broken unseen", 1, Some(Release), false),
            ("healthy sick", 0, Some(Preexisting), false),
            ("healthy sick", 1, None, true),
            ("healthy sick broken", 0, Some(Release), false),
            ("healthy sick broken", 1, Some(Preexisting), false),
            ("healthy migrated", 0, Some(Irreversible), false),
            ("awaited migrated", 9, Some(Irreversible), false),
            ("held", 1, None, false),
            ("unseen silenced", 1, None, false),
            ("silenced", 0, None, true),
        ] {
            let criteria = Criteria {
                max_failed,
                may_pass_unseen: false,
            };
            assert_eq!(tally(hosts).failure(criteria), failure, "{hosts}");
            assert_eq!(tally(hosts).suffices(criteria), suffices, "{hosts}");
        }
    }
}
