//! The paths that a change touches, and whose they are.

use crate::HostPath;
use crate::bundle::GENERAL_SCOPE;
use crate::entry::Entry;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::sync::Arc;

/// Paths as the site spells them, as a script gets them in `IMPRINT_CHANGED`.
pub type PathList = BTreeSet<String>;

/// A scope, and its layer that contributes to a path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub environment: Arc<str>,
    /// Empty if no layer ships the path, as for a user's `authorized_keys`.
    pub layer: Arc<str>,
}

impl Claim {
    /// One for each layer that contributes to `entry`.
    pub fn of_entry(environment: &Arc<str>, entry: &Entry) -> Vec<Self> {
        let claim = |layer: &Arc<str>| Self {
            environment: environment.clone(),
            layer: layer.clone(),
        };
        match &entry.layers[..] {
            [] => vec![Self::of_scope(environment)],
            layers => layers.iter().map(claim).collect(),
        }
    }

    /// A claim by the scope as a whole, which sets off no layer's scripts.
    pub fn of_scope(environment: &str) -> Self {
        Self {
            environment: environment.into(),
            layer: Arc::default(),
        }
    }
}

/// One path that is added, changed or removed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChangedPath {
    /// As the site spells it.
    pub declared: HostPath,
    /// Where it is on the host, once links are followed.
    pub real: HostPath,
    /// Those of the old version and of the new.
    pub claims: Vec<Claim>,
}

/// All the paths that one commit changes.
#[derive(Clone, Debug, Default)]
pub struct Changes(pub Vec<ChangedPath>);

impl Changes {
    /// Those that are one of `watched`, or lie below one.
    pub fn within(&self, watched: &[HostPath]) -> PathList {
        let is_watched = |path: &HostPath| watched.iter().any(|folder| path.is_within(folder));
        self.select(|it| is_watched(&it.declared) || is_watched(&it.real))
    }

    /// Those that have a claim for which `test` holds.
    pub(super) fn claimed(&self, test: impl Fn(&Claim) -> bool) -> PathList {
        self.select(|it| it.claims.iter().any(&test))
    }

    /// Whether any belongs to the general scope, which lies beneath every environment.
    pub(super) fn touch_general_scope(&self) -> bool {
        let mut claims = self.0.iter().flat_map(|it| &it.claims);
        claims.any(|claim| *claim.environment == *GENERAL_SCOPE)
    }

    fn select(&self, test: impl Fn(&ChangedPath) -> bool) -> PathList {
        self.0
            .iter()
            .filter(|it| test(it))
            .map(|it| it.declared.to_string())
            .collect()
    }
}
