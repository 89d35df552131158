//! When a host may switch and reboot, and what it reports about that.

use crate::checkin::CheckinReader;
use crate::encoding::is_default;
use crate::window::Window;
use crate::{BundleId, Digest, PackId};
use serde::{Deserialize, Serialize};

/// The site's `window`, `switch` and `reboot` for one host.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Maintenance {
    #[serde(skip_serializing_if = "is_default")]
    pub window: Option<Window>,
    /// The window holds back switches too.
    #[serde(skip_serializing_if = "is_default")]
    pub switch_in_window: bool,
    /// The host reboots by itself when it needs to.
    #[serde(skip_serializing_if = "is_default")]
    pub reboot: bool,
    /// The roles whose hosts it takes turns with.
    #[serde(skip_serializing_if = "is_default")]
    pub pools: Vec<Pool>,
    /// The age at which a report shows that a host is silent, if not
    /// [`crate::checkin::DEFAULT_OVERDUE`].
    #[serde(skip_serializing_if = "is_default")]
    pub overdue: Option<u64>,
}

/// The hosts of one role in one environment, of which only `limit` may be away at once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pool {
    pub role: String,
    pub limit: usize,
    /// Stands for the names of its hosts and their silences, and takes no key to work out.
    pub digest: Digest,
    /// The pieces of a JSON list of [`PoolHost`], sorted by name. All hosts of the pool share them,
    /// so that a bundle does not grow with the role.
    pub hosts: Vec<PackId>,
}

/// One host of a [`Pool`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PoolHost {
    pub host: String,
    pub checkin: CheckinReader,
    /// Until then it does not reboot, and the others go on without it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub silenced_until: u64,
}

/// The last urgent release for a host. Every later bundle repeats it, for a host that missed it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Urgent {
    pub serial: u64,
    /// What that release gave the host.
    pub bundle: BundleId,
}

/// What a host has put off until its window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scheduled {
    /// A switch waits. Otherwise only a reboot does.
    #[serde(default, skip_serializing_if = "is_default")]
    pub switch: bool,
    /// When the window opens.
    pub at: u64,
}

/// That a host needs a reboot, and what it is doing about it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RebootReport {
    pub stage: RebootStage,
    /// Why it needs one, in words.
    #[serde(default)]
    pub reasons: Vec<String>,
    /// What keeps it queued, in words.
    #[serde(default, skip_serializing_if = "is_default")]
    pub waiting_for: Option<String>,
}

/// How far a reboot has come. The hosts of a pool go by each other's stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RebootStage {
    /// The host will not reboot by itself as things stand.
    Needed,
    /// It is well, and waits for its window.
    Scheduled,
    /// It is well, its window is open, and it waits for its turn.
    Queued,
    /// It is about to reboot, unless it finds that another host is too.
    Claiming,
    /// It has asked for the reboot, and has yet to run its checks on the new boot.
    Rebooting,
    /// A reboot has not helped or not happened, and somebody has to look.
    Stuck,
    /// One that a later `fetch` knows.
    #[serde(other)]
    Other,
}

impl Scheduled {
    /// What waits, in a word.
    pub fn what(&self) -> &'static str {
        if self.switch { "switch" } else { "reboot" }
    }
}

impl RebootReport {
    /// One line, such as `needs a reboot (kernel 6.1.0-20 is installed)`.
    pub fn describe(&self) -> String {
        let what = match self.stage {
            RebootStage::Claiming | RebootStage::Rebooting => "rebooting",
            _ => "needs a reboot",
        };
        let waiting = self.waiting_for.as_ref();
        let waiting = waiting.map(|what| format!(", and waits for {what}"));
        format!(
            "{what} ({}){}",
            self.reasons.join("; "),
            waiting.unwrap_or_default()
        )
    }
}
