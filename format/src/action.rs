//! What a host does besides writing files. Durations are in seconds.

use crate::checkin::CheckinReader;
use crate::encoding::is_default;
use crate::{Digest, HostPath};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Text for `sh -c`. The site's values are in `env`, which the text only refers to, so that no
/// value is parsed as shell or shows in a process list.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Command {
    pub shell: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Group {
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub absent: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub gid: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub system: bool,
}

/// A field that is `None` stays as the host has it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct User {
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub absent: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub uid: Option<u32>,
    /// The primary group, by name or number.
    #[serde(skip_serializing_if = "is_default")]
    pub group: Option<String>,
    /// Further groups to be a member of.
    #[serde(skip_serializing_if = "is_default")]
    pub groups: Option<Vec<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub comment: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub home: Option<HostPath>,
    #[serde(skip_serializing_if = "is_default")]
    pub shell: Option<HostPath>,
    /// A crypt(3) hash, which is always treated as a secret.
    #[serde(skip_serializing_if = "is_default")]
    pub password: Option<String>,
    /// All the lines of `~/.ssh/authorized_keys`.
    #[serde(skip_serializing_if = "is_default")]
    pub ssh_keys: Option<Vec<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub system: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Package {
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub absent: bool,
    /// The site says `rollback: false`: it is never lowered, and going back does not remove it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub never_lowered: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Service {
    /// A systemd unit, or a script in `/etc/init.d`.
    pub name: String,
    pub layer: Arc<str>,
    pub running: bool,
    /// Started at boot.
    pub enabled: bool,
    /// Paths whose change, or a change below them, calls for a reload.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reload: Vec<HostPath>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub restart: Vec<HostPath>,
    /// It is not restarted when a package replaces a library that it uses.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keeps_old_libraries: bool,
}

/// Runs before the commit, and sees the new files at their real paths.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Validator {
    pub layer: Arc<str>,
    /// The file that it was declared on. `IMPRINT_FILE` names the staged copy.
    pub path: HostPath,
    pub run: Command,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub layer: Arc<str>,
    pub run: Command,
    /// Further tries after the first.
    pub retries: u32,
    pub interval: u64,
    pub timeout: u64,
    /// It is too costly to run at every poll.
    #[serde(default, skip_serializing_if = "is_default")]
    pub only_after_change: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    /// Unique in its scope: `ROLE/NAME`, or `NAME` outside roles.
    pub name: String,
    pub layer: Arc<str>,
    pub stage: Stage,
    pub work: Work,
    /// Changes when the work does, its type's executable included.
    pub digest: Digest,
    /// The working directory.
    #[serde(default, skip_serializing_if = "is_default")]
    pub directory: Option<HostPath>,
    /// With paths, the step runs when one of them changes. Without, when `digest` is new.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_change: Vec<HostPath>,
    /// Never again after it has completed on this host.
    #[serde(default, skip_serializing_if = "is_default")]
    pub once: bool,
    /// Once it has started, the host does not go back by itself.
    #[serde(default, skip_serializing_if = "is_default")]
    pub irreversible: bool,
    /// The names that it has had, whose history it carries on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub renamed_from: Vec<String>,
    /// If this fails, the step counts as completed without running.
    #[serde(default, skip_serializing_if = "is_default")]
    pub when: Option<Command>,
    /// The limit on running, and how long waiting may last before it is reported as overdue.
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeout: Option<u64>,
    /// Earlier steps of the scope that must have completed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub after: Vec<String>,
    /// Names in [`crate::bundle::Scope::waits`] that must be met.
    #[serde(default, skip_serializing_if = "is_default")]
    pub waits: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// Before the commit.
    StartLoad,
    PostLoad,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Run(Command),
    Packages(Vec<Package>),
    /// The script `name` of the layer [`TYPES_LAYER`], with `data` on its standard input.
    Typed {
        name: String,
        data: String,
    },
}

/// The layer under whose name the executables of step types travel.
pub const TYPES_LAYER: &str = "types";

/// Progress that other hosts must have reported.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wait {
    /// The step that they must have completed. Without one, they must be healthy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub step: Option<String>,
    /// How many of `peers` are enough.
    pub min: usize,
    pub peers: Vec<Peer>,
    /// The age at which a report no longer counts, if not [`crate::checkin::DEFAULT_OVERDUE`].
    #[serde(default, skip_serializing_if = "is_default")]
    pub overdue: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Peer {
    pub host: String,
    pub checkin: CheckinReader,
    /// The [`crate::bundle::Scope::content`] that this release gives the peer.
    pub content: Digest,
    /// The awaited step's place in a scope of more than [`crate::checkin::MANY_STEPS`].
    #[serde(default, skip_serializing_if = "is_default")]
    pub position: Option<usize>,
}
