//! What a host remembers of its reboots and of urgent releases. None of it is rolled back.

use crate::os::machine::Machine;
use anyhow::Result;
use serde::{Deserialize, Serialize};

const FILE: &str = "maintenance.json";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MaintenanceRecord {
    /// The serial of the last urgent release that the host has caught up with.
    pub urgent_taken: Option<u64>,
    /// The last reboot that `fetch` asked for, until it is seen to have helped.
    pub reboot: Option<Reboot>,
    /// When it asked for the last few.
    pub reboot_times: Vec<u64>,
}

/// A reboot that `fetch` has asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reboot {
    /// The boot that it was to end.
    pub boot: String,
    pub time: u64,
    pub needs: Vec<Need>,
    /// Why the command failed.
    pub error: Option<String>,
    /// The checks have run on a later boot.
    pub is_checked: bool,
}

/// One reason to reboot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Need {
    pub reason: String,
    /// What may have brought it about. While this stays the same, another reboot would not help.
    pub origin: String,
}

impl MaintenanceRecord {
    pub fn load(machine: &Machine) -> Result<Self> {
        Ok(machine.load(FILE)?.unwrap_or_default())
    }

    pub fn save(&self, machine: &Machine) -> Result<()> {
        machine.save(FILE, self)
    }
}
