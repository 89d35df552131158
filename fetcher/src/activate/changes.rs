//! The paths that a plan changes, as scripts, services and steps ask about them.

use crate::plan::Plan;
use crate::run::script::Changed;
use crate::state::generation::Generation;
use crate::state::manifest::Claim;
use imprint_format::HostPath;

/// A path as the site spells it, where it really is, and whose it is.
pub type Touched = (HostPath, HostPath, Vec<Claim>);

pub struct Changes {
    paths: Vec<Touched>,
    /// If not, every claim is the only scope's, whatever its environment used to be called.
    is_shared: bool,
}

impl Changes {
    pub fn of(plan: &Plan, generation: &Generation) -> Self {
        let paths = plan
            .changes
            .iter()
            .map(|it| (it.declared().clone(), it.path.clone(), it.claims.clone()));
        Self {
            paths: paths.collect(),
            is_shared: generation.is_shared(),
        }
    }

    /// With those of an earlier commit that nothing has run for yet.
    pub fn with(mut self, earlier: &[Touched]) -> Self {
        self.paths.extend_from_slice(earlier);
        self
    }

    pub fn into_paths(self) -> Vec<Touched> {
        self.paths
    }

    pub fn of_layer(&self, environment: &str, layer: &str) -> Changed {
        self.claimed(|(name, by)| **by == *layer && self.is(name, environment))
            .collect()
    }

    pub fn of_scope(&self, environment: &str) -> Changed {
        self.claimed(|(name, _)| self.is(name, environment))
            .collect()
    }

    /// Whether a path of `environment` changes, or one of the general layers beneath it.
    pub fn concern(&self, environment: &str) -> bool {
        self.claimed(|(name, _)| name.is_empty() || self.is(name, environment))
            .next()
            .is_some()
    }

    /// Those that are one of `watched`, or below one.
    pub fn within(&self, watched: &[HostPath]) -> Changed {
        let is_watched = |path: &HostPath| watched.iter().any(|folder| path.is_within(folder));
        let found = self
            .paths
            .iter()
            .filter(|(declared, real, _)| is_watched(declared) || is_watched(real));
        found.map(|(declared, ..)| declared.to_string()).collect()
    }

    pub fn paths(&self) -> impl Iterator<Item = &HostPath> {
        self.paths.iter().map(|(declared, ..)| declared)
    }

    fn is(&self, claimant: &str, environment: &str) -> bool {
        !self.is_shared || claimant == environment
    }

    fn claimed(&self, test: impl Fn(&Claim) -> bool) -> impl Iterator<Item = String> {
        self.paths
            .iter()
            .filter(move |(.., claims)| claims.iter().any(&test))
            .map(|(declared, ..)| declared.to_string())
    }
}
