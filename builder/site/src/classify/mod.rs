//! What a host is: its identity and, in each of its environments, its roles and layers.

mod names;
mod roles;

pub use names::check_name;
pub use names::os_names;
pub(crate) use names::short_name;

pub(crate) use roles::{RoleAssigner, RoleLayers};

use crate::layer::Layer;
use imprint_data::diagnostic::{Diagnostics, Span};
use imprint_data::value::Map;
use std::sync::Arc;

/// The role that removes an environment's declared paths from a host.
pub(crate) const WIPE_ROLE: &str = "to_be_wiped";

/// A host with its environments, roles and layers. Errors are kept in it, so that one run can go on
/// to find the others.
pub struct Classified {
    pub identity: Identity,
    /// At least one, sorted by environment.
    pub scopes: Vec<HostScope>,
    /// An error here leaves it unknown which environments the host is in.
    pub problems: Diagnostics,
}

/// What a host is, whichever environment it is in.
#[derive(Clone)]
pub struct Identity {
    pub name: Arc<str>,
    pub domain: Option<Arc<str>>,
    pub os: Option<Arc<str>>,
    pub facts: Map,
}

impl Identity {
    /// The name of a host that exists only as `--fact` options. No real host can have it.
    pub(crate) const AD_HOC_NAME: &str = "";

    /// Whether the host exists only as `--fact` options.
    pub fn is_ad_hoc(&self) -> bool {
        *self.name == *Self::AD_HOC_NAME
    }

    /// A host with no OS or facts, whose domain is the rest of its name.
    pub fn named(name: &Arc<str>) -> Self {
        let domain = name.split_once('.').map(|(_, domain)| domain.into());
        Self {
            name: name.clone(),
            domain,
            os: None,
            facts: Map::default(),
        }
    }

    /// Its name up to the first dot.
    pub fn short(&self) -> &str {
        short_name(&self.name)
    }
}

/// One environment's share of a host.
#[derive(Default)]
pub struct HostScope {
    pub environment: Option<Arc<str>>,
    /// Each comes after those that it includes.
    pub roles: Vec<Role>,
    /// From general to specific.
    pub layers: Vec<Arc<Layer>>,
    /// Unmanaged files whose paths start with one of these are strays, to be removed.
    pub sweep: Vec<imprint_format::HostPath>,
    /// Every rule that matched the host, in the order in which they were applied.
    pub rule_matches: Vec<RuleMatch>,
    /// Its own problems. Its layers have theirs.
    pub problems: Diagnostics,
    /// An error may hide roles that the host has here.
    pub roles_uncertain: bool,
}

/// A role that a host holds.
pub struct Role {
    pub name: Arc<str>,
    /// The roles that it includes directly.
    pub includes: Vec<Arc<str>>,
    /// Whether only this environment gives the host the role.
    pub per_environment: bool,
}

/// One rule that matched a host, for `imprint explain`.
pub struct RuleMatch {
    pub role: Arc<str>,
    pub effect: RuleEffect,
    /// The rule, if it has a place in a file.
    pub span: Option<Span>,
}

/// What a rule did with a role.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RuleEffect {
    Given,
    IncludedBy(Arc<str>),
    /// It is optional, and the host has not opted in.
    Offered,
    Excluded,
    /// The rule that would give it makes an exception for the host.
    Excepted,
}

impl HostScope {
    /// The environment as bundles and release records spell it, where none is the empty name.
    pub fn environment_name(&self) -> &str {
        self.environment.as_deref().unwrap_or_default()
    }

    /// The role `name`, if the host holds it here.
    pub fn role(&self, name: &str) -> Option<&Role> {
        self.roles.iter().find(|role| &*role.name == name)
    }

    /// Whether this environment is to be removed from the host.
    pub fn is_wiped(&self) -> bool {
        self.role(WIPE_ROLE).is_some()
    }

    /// The layers that give files and actions. An environment that is being wiped still has its
    /// parameters.
    pub fn active_layers(&self) -> impl DoubleEndedIterator<Item = &Arc<Layer>> + Clone {
        let wiped = self.is_wiped();
        self.layers
            .iter()
            .filter(move |layer| !(wiped && layer.per_environment))
    }

    /// Whether two roles are the same, or one includes the other at any depth.
    pub fn related(&self, one: &str, other: &str) -> bool {
        self.includes(one, other) || self.includes(other, one)
    }

    fn includes(&self, outer: &str, inner: &str) -> bool {
        let mut reached = vec![outer];
        // Included roles come first, so one pass from the end finds them all.
        for role in self.roles.iter().rev() {
            if reached.contains(&&*role.name) {
                reached.extend(role.includes.iter().map(|name| &**name));
            }
        }
        reached.contains(&inner)
    }

    /// Its own problems and those of its layers' declarations.
    pub fn all_problems(&self) -> Diagnostics {
        let mut all = self.problems.clone();
        self.layers
            .iter()
            .filter(|layer| !layer.problems.is_empty())
            .for_each(|layer| all.append(layer.problems.clone()));
        all
    }
}
