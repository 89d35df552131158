//! A generation: one version of each scope, with all that is needed to go back to it offline.

use crate::os::machine::Machine;

use crate::os::output;
use anyhow::{Context, Result};
use imprint_format::bundle::Scope;
use imprint_format::due::{ScriptDigests, Version};
use imprint_format::entry::Entry;
use imprint_format::seal::Sealed;
use imprint_format::{BundleId, Digest, HostPath, PackId, is_default};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// The default is generation 0, which manages nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Generation {
    pub number: u64,
    /// The generation that a rollback from here goes to.
    pub parent: u64,
    pub time: u64,
    pub serial: u64,
    /// `None` if the scopes come from different bundles.
    pub bundle: Option<BundleId>,
    /// Sorted by environment.
    #[serde(rename = "shares")]
    pub scopes: Vec<StoredScope>,
    /// Why the host switched back from it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failure: Option<String>,
}

/// A scope, and what the host knows about it beyond the bundle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredScope {
    pub scope: Scope,
    /// The generation that has this scope's previous version.
    pub previous: u64,
    /// Where to get each pack again, should the store be damaged.
    pub packs: BTreeMap<PackId, Sealed>,
    #[serde(default, rename = "programs", skip_serializing_if = "is_default")]
    pub scripts: ScriptDigests,
    #[serde(default, skip_serializing_if = "is_default")]
    pub fixes: Vec<Fix>,
    /// In seconds: the limit of the release that it came with. Version 0.1.0 did not record it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub script_timeout: Option<u64>,
}

/// What one `fix` script made of its layer's files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fix {
    /// Of all that the script was given.
    pub input: Digest,
    pub edits: FixEdits,
}

/// Each path that a script changed, with its entry and saved bytes, or `None` if it removed the path.
pub type FixEdits = BTreeMap<HostPath, Option<(Entry, Option<Digest>)>>;

/// A generation lists its scopes by environment.
pub fn in_order(mut scopes: Vec<StoredScope>) -> Vec<StoredScope> {
    scopes.sort_by(|one, other| one.scope.environment.cmp(&other.scope.environment));
    scopes
}

pub fn digest_of(value: &impl Serialize) -> Digest {
    Digest::of(
        &serde_json::to_vec(value).expect("state types have string keys and no fallible fields"),
    )
}

impl StoredScope {
    /// The saved files that hold the results of its `fix` scripts.
    pub fn saved_files(&self) -> impl Iterator<Item = Digest> {
        let edits = self
            .fixes
            .iter()
            .flat_map(|fix| fix.edits.values().flatten());
        edits.filter_map(|(_, digest)| *digest)
    }
}

impl Generation {
    /// Its name in the state folder.
    pub fn file(number: u64) -> String {
        format!("generations/{number}.json")
    }

    /// Where its [`super::snapshot::Snapshot`] is.
    pub fn snapshot_file(number: u64) -> String {
        format!("generations/{number}.modes")
    }

    /// `None` if there is no such generation, or no longer.
    pub fn find(machine: &Machine, number: u64) -> Result<Option<Self>> {
        let found = if number == 0 {
            Some(Self::default())
        } else {
            machine.load(&Self::file(number))?
        };
        found
            .iter()
            .flat_map(Self::declarations)
            .for_each(hide_secrets);
        Ok(found)
    }

    pub fn load(machine: &Machine, number: u64) -> Result<Self> {
        Self::find(machine, number)?
            .with_context(|| format!("there is no generation {number}; see `fetch list`"))
    }

    /// Of all generations but 0, in order.
    pub fn numbers(machine: &Machine) -> Result<Vec<u64>> {
        let names = machine.disk.list(&machine.state_path("generations"))?;
        let mut numbers: Vec<u64> = names
            .iter()
            .filter_map(|name| name.strip_suffix(".json")?.parse().ok())
            .collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// Its scopes as the bundles gave them.
    pub fn declarations(&self) -> impl Iterator<Item = &Scope> {
        self.scopes.iter().map(|stored| &stored.scope)
    }

    /// Its scopes, for working out what is due.
    pub fn versions(&self) -> Vec<Version<'_>> {
        self.scopes
            .iter()
            .map(|it| Version {
                scope: &it.scope,
                scripts: &it.scripts,
            })
            .collect()
    }

    pub fn scope(&self, environment: &str) -> Option<&StoredScope> {
        self.scopes
            .iter()
            .find(|stored| stored.scope.environment == environment)
    }

    /// Stands for all that it asks in `environment`.
    pub fn content(&self, environment: &str) -> Option<Digest> {
        self.scope(environment)
            .map(|stored| stored.scope.content_digest())
    }

    /// Equal for generations that ask the same of the host.
    pub fn identity(&self) -> Digest {
        digest_of(
            &self
                .declarations()
                .map(|scope| (&scope.environment, scope.content_digest()))
                .collect::<Vec<_>>(),
        )
    }

    /// Whether several environments share the host.
    pub fn is_shared(&self) -> bool {
        self.scopes.len() > 1
    }

    /// The environments that one of the two lacks, or has another version of.
    pub fn differences(&self, other: &Self) -> BTreeSet<String> {
        let all = self
            .declarations()
            .chain(other.declarations())
            .map(|scope| &scope.environment);
        all.filter(|name| self.content(name) != other.content(name))
            .cloned()
            .collect()
    }
}

/// Has a scope's secrets and password hashes blanked in all output.
pub fn hide_secrets(scope: &Scope) {
    let passwords = scope.users.iter().filter_map(|user| user.password.as_ref());
    // `!` and `*` lock an account. They are no secret, and are common in output.
    passwords
        .filter(|hash| hash.len() > 2)
        .chain(&scope.secrets)
        .for_each(|secret| output::hide(secret));
}
