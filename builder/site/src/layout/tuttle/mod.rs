//! A Tuttle tree: one `ENV/Roles.conf` for each environment, and the templates that it names.
//!
//! Tokens do not depend on the host, so each role of each environment becomes one finished layer.

mod conf;
mod environment;
mod role;
mod syntax;
mod template;
mod tokens;

use super::LayoutSpec;
use super::recognise::{Sign, Strength};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use imprint_format::HostPath;

use super::names::HostNames;
use super::{Layout, listing};
use crate::classify::check_name;
use crate::classify::{Classified, HostScope, Identity, short_name};
use crate::layer::Layer;
use conf::{Conf, FILE_NAME};
use environment::{Environment, Layers};
use imprint_data::diagnostic::{Diagnostic, Diagnostics, Span};

pub(super) const SPEC: LayoutSpec = LayoutSpec {
    description: "a Tuttle tree",
    marked_by: "ENVIRONMENT/Roles.conf",
    signs: &[Sign {
        strength: Strength::Certain,
        find: |top| Ok(top.in_any_folder(FILE_NAME)),
    }],
    needs_fleet_name: false,
    open: |input| Ok(Box::new(Tuttle::open(input.root)?)),
};

/// A host's roles, by the position of their environment.
type Assignments = BTreeMap<usize, Vec<(Arc<str>, Span)>>;

pub(super) struct Tuttle {
    root: Arc<Path>,
    /// Sorted by name.
    environments: Vec<Environment>,
    /// For each environment, the path prefixes of the files that Tuttle itself may have left
    /// behind.
    sweep_prefixes: Vec<Vec<HostPath>>,
    unreadable: Vec<Arc<str>>,
    roles: BTreeSet<Arc<str>>,
    names: HostNames,
    assignments: HashMap<Arc<str>, Assignments>,
}

impl Tuttle {
    pub(super) fn open(root: &Arc<Path>) -> Result<Self, Diagnostic> {
        let mut confs = Vec::new();
        for name in listing::folders(root, "")?
            .iter()
            // A folder that cannot be entered may be an environment, so reading it must fail.
            .filter(|name| listing::is_file(root, &listing::join(name, FILE_NAME)).unwrap_or(true))
        {
            check_name("environment", name).map_err(|problem| problem.in_file(name))?;
            confs.push(Conf::read(root, name));
        }
        if confs.is_empty() {
            return Err(Diagnostic::error(format!(
                "the Tuttle tree has no ENVIRONMENT/{FILE_NAME}"
            )));
        }
        let names = host_names(&confs);
        let mut assignments: HashMap<Arc<str>, Assignments> = HashMap::default();
        for (position, conf) in confs.iter_mut().enumerate() {
            for (role, declared) in &conf.roles {
                for (name, span) in &declared.hosts {
                    let problem = check_name("host", name)
                        .err()
                        .or_else(|| names.ambiguity(name));
                    conf.problems
                        .extend(problem.map(|problem| problem.at(span)));
                    for host in names.matching(name) {
                        let roles = assignments
                            .entry(host.clone())
                            .or_default()
                            .entry(position)
                            .or_default();
                        roles.push((role.clone(), span.clone()));
                    }
                }
            }
        }
        let unreadable: Vec<_> = confs
            .iter()
            .filter(|it| it.problems.has_errors())
            .map(|it| it.name.clone())
            .collect();
        let sweep_prefixes = confs
            .iter()
            .map(|conf| sweep_prefixes(&conf.name, &unreadable))
            .collect();
        let environments: Vec<_> = confs.into_iter().map(Environment::new).collect();
        let roles = environments
            .iter()
            .flat_map(Environment::roles)
            .cloned()
            .collect();
        Ok(Self {
            root: root.clone(),
            environments,
            sweep_prefixes,
            unreadable,
            roles,
            names,
            assignments,
        })
    }

    fn layers<'a>(&self, environment: &'a Environment) -> &'a Layers {
        environment.layers(&self.root, &self.roles)
    }

    /// `name` may be one that an earlier release knew the host by, before its full name was written
    /// or after.
    fn assignments_of(&self, name: &str) -> Option<&Assignments> {
        match self.names.matching(name) {
            [host] => self.assignments.get(host),
            _ => self.assignments.get(short_name(name)),
        }
    }
}

/// Where Tuttle would have left files for `environment`, unless those of an unreadable one could be
/// taken for them.
fn sweep_prefixes(environment: &str, unreadable: &[Arc<str>]) -> Vec<HostPath> {
    let prefixes = [role::cron_prefix, role::service_prefix]
        .into_iter()
        .filter_map(|prefix_of| {
            let prefix = prefix_of(environment);
            (!unreadable
                .iter()
                .any(|other| prefix_of(other).starts_with(&prefix)))
            .then_some(prefix)
        });
    prefixes.filter_map(|prefix| prefix.parse().ok()).collect()
}

/// A short name and the full name that starts with it are one host, which goes by the full one.
fn host_names(confs: &[Conf]) -> HostNames {
    let written = confs
        .iter()
        .flat_map(|conf| conf.roles.values())
        .flat_map(|role| &role.hosts);
    let written = written
        .map(|(name, _)| name.as_str())
        .filter(|name| check_name("host", name).is_ok());
    let shortened: HashSet<String> = written
        .clone()
        .filter(|name| name.contains('.'))
        .map(|name| short_name(name).to_lowercase())
        .collect();
    HostNames::new(written.filter(|name| !shortened.contains(&name.to_lowercase())))
}

impl Layout for Tuttle {
    fn hosts(&self) -> &[Arc<str>] {
        &self.names.all
    }

    fn classify(&self, name: &Arc<str>) -> Classified {
        let identity = Identity::named(name);
        let assignments = self.assignments_of(name);
        let mut scopes = Vec::new();
        let mut other_prefixes = Vec::new();
        for (position, (environment, sweep)) in self
            .environments
            .iter()
            .zip(self.sweep_prefixes.clone())
            .enumerate()
        {
            match assignments.and_then(|all| all.get(&position)) {
                Some(roles) => {
                    let roles = roles.iter().map(|(role, span)| (&**role, Some(span)));
                    let scope = self.layers(environment).scope(&identity, roles);
                    scopes.push(HostScope {
                        sweep,
                        roles_uncertain: scope.roles_uncertain
                            || environment.conf.problems.has_errors(),
                        ..scope
                    });
                }
                None => other_prefixes.extend(sweep),
            }
        }
        match scopes.first_mut() {
            Some(first) => first.sweep.extend(other_prefixes),
            None => scopes.push(HostScope {
                sweep: other_prefixes,
                ..HostScope::default()
            }),
        }
        Classified {
            identity,
            scopes,
            problems: self.names.ambiguity(name).into_iter().collect(),
        }
    }

    fn roles(&self) -> Vec<Arc<str>> {
        self.roles.iter().cloned().collect()
    }

    fn shared_layers(&self) -> Vec<Arc<Layer>> {
        let all = self
            .environments
            .iter()
            .map(|environment| self.layers(environment));
        all.flat_map(|layers| layers.by_role.values().chain([&layers.general]))
            .cloned()
            .collect()
    }

    fn check(&self) -> Diagnostics {
        let mut problems = Diagnostics::new();
        self.environments
            .iter()
            .for_each(|environment| problems.append(self.layers(environment).problems.clone()));
        problems
    }

    fn unreadable_environments(&self) -> Vec<Arc<str>> {
        self.unreadable.clone()
    }

    fn possible_scopes(&self, host: &Classified, environment: Option<&Arc<str>>) -> Vec<HostScope> {
        let found = self
            .environments
            .iter()
            .filter(|it| Some(&it.conf.name) == environment);
        let each_role = |environment| {
            let layers = self.layers(environment);
            layers
                .by_role
                .keys()
                .map(|role| layers.scope(&host.identity, [(&**role, None)]))
        };
        found.flat_map(each_role).collect()
    }

    fn empties_removed_hosts(&self) -> bool {
        true
    }
}
