//! A generation: one version of each scope, with all that is needed to go back to it offline.

use crate::fix::Fix;
use crate::machine::Machine;
use crate::node::Attrs;
use anyhow::{Context, Result};
use imprint_format::bundle::Scope;
use imprint_format::is_default;
use imprint_format::seal::Sealed;
use imprint_format::{BundleId, Digest, HostPath, PackId};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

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
    pub shares: Vec<Share>,
    /// Why the host switched back from it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failure: Option<String>,
}

/// A scope, and what the host knows about it beyond the bundle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Share {
    pub scope: Scope,
    /// The generation that has this scope's previous version.
    pub previous: u64,
    /// Where to get each pack again, should the store be damaged.
    pub packs: BTreeMap<PackId, Sealed>,
    /// For each layer that has scripts, a digest of them and of its `uses` values.
    #[serde(default, skip_serializing_if = "is_default")]
    pub programs: BTreeMap<String, Digest>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub fixes: Vec<Fix>,
}

/// The owners and modes that a generation's paths had when the host left it, where not the usual.
pub type Modes = BTreeMap<HostPath, Attrs>;

/// Stands for all that a scope asks of the host.
pub fn content_of(scope: &Scope) -> Digest {
    scope.content.unwrap_or_else(|| {
        digest_of(&Scope {
            waits: BTreeMap::new(),
            ..scope.clone()
        })
    })
}

/// A generation lists its shares by environment.
pub fn in_order(mut shares: Vec<Share>) -> Vec<Share> {
    shares.sort_by(|one, other| one.scope.environment.cmp(&other.scope.environment));
    shares
}

pub fn digest_of(value: &impl Serialize) -> Digest {
    Digest::of(
        &serde_json::to_vec(value).expect("state types have string keys and no fallible fields"),
    )
}

impl Generation {
    pub fn file(number: u64) -> String {
        format!("generations/{number}.json")
    }

    pub fn modes_file(number: u64) -> String {
        format!("generations/{number}.modes")
    }

    pub fn find(machine: &Machine, number: u64) -> Result<Option<Self>> {
        let found = if number == 0 {
            Some(Self::default())
        } else {
            machine.load(&Self::file(number))?
        };
        found.iter().flat_map(Self::scopes).for_each(hide_secrets);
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

    pub fn scopes(&self) -> impl Iterator<Item = &Scope> {
        self.shares.iter().map(|share| &share.scope)
    }

    pub fn share(&self, environment: &str) -> Option<&Share> {
        self.shares
            .iter()
            .find(|share| share.scope.environment == environment)
    }

    pub fn content(&self, environment: &str) -> Option<Digest> {
        self.share(environment)
            .map(|share| content_of(&share.scope))
    }

    /// Equal for generations that ask the same of the host.
    pub fn identity(&self) -> Digest {
        digest_of(
            &self
                .scopes()
                .map(|scope| (&scope.environment, content_of(scope)))
                .collect::<Vec<_>>(),
        )
    }

    /// Whether several environments share the host.
    pub fn is_shared(&self) -> bool {
        self.shares.len() > 1
    }

    /// The environments that one of the two lacks, or has another version of.
    pub fn differences(&self, other: &Self) -> std::collections::BTreeSet<String> {
        let all = self
            .scopes()
            .chain(other.scopes())
            .map(|scope| &scope.environment);
        all.filter(|name| self.content(name) != other.content(name))
            .cloned()
            .collect()
    }

    /// The scopes of `old` that may have held what `environment` holds now, its namesake first.
    /// A host that changes its only environment, or gains or loses a second, moves things so.
    pub fn ancestry<'a>(
        &self,
        environment: &str,
        old: &'a Self,
    ) -> impl Iterator<Item = &'a Share> {
        let renamed = !self.is_shared() && !old.is_shared();
        let others = old.shares.iter().filter(move |share| {
            let name = &share.scope.environment;
            name != environment && (renamed || name.is_empty() || environment.is_empty())
        });
        old.share(environment).into_iter().chain(others)
    }
}

pub fn hide_secrets(scope: &Scope) {
    let passwords = scope.users.iter().filter_map(|user| user.password.as_ref());
    // `!` and `*` lock an account. They are no secret, and are common in output.
    passwords
        .filter(|hash| hash.len() > 2)
        .chain(&scope.secrets)
        .for_each(|secret| crate::say::hide(secret));
}
