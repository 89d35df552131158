//! An index of which hosts hold which roles. No host's own roles depend on it.

use crate::classify::Classified;
use crate::layout::Layout;
use imprint_data::diagnostic::Diagnostic;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// Every host of a site, classified, and indexed by environment and role.
pub struct Census {
    hosts: Vec<Arc<Classified>>,
    environments: BTreeMap<Arc<str>, Members>,
    without_environment: Members,
    /// A host whose errors hide even which environments it is in.
    unclassified: Option<Arc<str>>,
    unreadable_environments: Vec<Arc<str>>,
    roles: BTreeSet<Arc<str>>,
}

#[derive(Default)]
struct Members {
    by_role: BTreeMap<Arc<str>, Vec<Arc<Classified>>>,
    /// A host that may hold roles which could not be read.
    roles_uncertain: Option<Arc<str>>,
}

impl Census {
    /// Classifies every host of `layout`.
    pub fn take(layout: &dyn Layout) -> Self {
        let mut census = Self {
            hosts: classify_all(layout),
            environments: BTreeMap::new(),
            without_environment: Members::default(),
            unclassified: None,
            unreadable_environments: layout.unreadable_environments(),
            roles: layout.roles().into_iter().collect(),
        };
        for name in layout.environments() {
            census.environments.entry(name).or_default();
        }
        for host in &census.hosts {
            if host.problems.has_errors() {
                census
                    .unclassified
                    .get_or_insert_with(|| host.identity.name.clone());
            }
            for scope in &host.scopes {
                let members = match &scope.environment {
                    Some(name) => census.environments.entry(name.clone()).or_default(),
                    None => &mut census.without_environment,
                };
                if scope.roles_uncertain {
                    members
                        .roles_uncertain
                        .get_or_insert_with(|| host.identity.name.clone());
                }
                for role in &scope.roles {
                    members
                        .by_role
                        .entry(role.name.clone())
                        .or_default()
                        .push(host.clone());
                }
            }
        }
        census.roles.extend(
            census
                .environments
                .values()
                .chain([&census.without_environment])
                .flat_map(|members| members.by_role.keys().cloned()),
        );
        census
    }

    /// Sorted by name.
    pub fn hosts(&self) -> &[Arc<Classified>] {
        &self.hosts
    }

    /// The host with exactly this name.
    pub fn host(&self, name: &str) -> Option<&Arc<Classified>> {
        self.hosts.get(
            self.hosts
                .binary_search_by(|host| (*host.identity.name).cmp(name))
                .ok()?,
        )
    }

    /// Every role that the site defines or a host holds.
    pub fn roles(&self) -> &BTreeSet<Arc<str>> {
        &self.roles
    }

    /// The hosts that hold `role` in `environment`, sorted. It fails rather than leave out a host
    /// that might.
    pub fn hosts_with_role(
        &self,
        environment: Option<&str>,
        role: &str,
    ) -> Result<&[Arc<Classified>], Diagnostic> {
        if !self.roles.contains(role) {
            return Err(Diagnostic::unknown_role(role, &self.roles));
        }
        let cannot_tell = |why: String| {
            Err(Diagnostic::error(format!(
                "cannot tell which hosts hold `{role}`, since {why}"
            )))
        };
        if let Some(environment) = environment
            && self
                .unreadable_environments
                .iter()
                .any(|name| &**name == environment)
        {
            return cannot_tell(format!("environment {environment} has errors"));
        }
        let members = match environment {
            None => &self.without_environment,
            Some(name) => self.environments.get(name).ok_or_else(|| {
                Diagnostic::error(format!("the site has no environment `{name}`"))
                    .suggest(name, self.environments.keys())
            })?,
        };
        if let Some(host) = self
            .unclassified
            .as_ref()
            .or(members.roles_uncertain.as_ref())
        {
            return cannot_tell(format!("host {host} has errors"));
        }
        Ok(members.by_role.get(role).map_or(&[], Vec::as_slice))
    }
}

/// Classifies every host, on plain threads and not rayon's: the caller is often a rayon worker that
/// holds a lock for which the other workers wait.
fn classify_all(layout: &dyn Layout) -> Vec<Arc<Classified>> {
    let share = layout
        .hosts()
        .len()
        .div_ceil(rayon::current_num_threads())
        .max(64);
    std::thread::scope(|threads| {
        let classify = |hosts: &[Arc<str>]| {
            hosts
                .iter()
                .map(|host| Arc::new(layout.classify(host)))
                .collect::<Vec<_>>()
        };
        let running: Vec<_> = layout
            .hosts()
            .chunks(share)
            .map(|hosts| threads.spawn(move || classify(hosts)))
            .collect();
        let finished = running.into_iter().map(|thread| {
            thread
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        finished.flatten().collect()
    })
}
