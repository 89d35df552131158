//! A site, whatever its layout. Opening one reads only its settings and the names of its hosts.

use crate::census::Census;
use crate::checkout::Checkout;
use crate::classify::HostScope;
use crate::classify::{Classified, short_name};
use crate::layer::Layer;
use crate::layer::{FileTree, unreadable};
use crate::layout::{Layout, LayoutInput, LayoutKind, recognise};
use crate::options::SiteOptions;
use crate::settings::Settings;
use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use imprint_data::engine::Trace;
use imprint_data::engine::overlay::MergeCache;
use imprint_data::value::{Map, Value};
use imprint_format::action::TYPES_LAYER;
use std::path::Path;
use std::sync::{Arc, OnceLock};

/// An opened site. Later stages ask it, and never its layout.
pub struct Site {
    /// Absolute, with no symlink in it.
    pub root: Arc<Path>,
    pub settings: Settings,
    pub checkout: Arc<Checkout>,
    kind: LayoutKind,
    pub layout: Box<dyn Layout>,
    pub(crate) merges: MergeCache,
    census: OnceLock<Census>,
    step_types: OnceLock<(FileTree, Diagnostics)>,
}

impl Site {
    /// Reads the settings and the names of the hosts.
    pub fn open(root: &Path, options: &SiteOptions) -> Result<Arc<Self>, Diagnostics> {
        let root: Arc<Path> = root
            .canonicalize()
            .map_err(|why| unreadable(&root.to_string_lossy(), &why))?
            .into();
        let settings = Settings::read(&root)?;
        let kind = settings
            .layout
            .map_or_else(|| recognise::layout(&root), Ok)?;
        let checkout = Checkout::new(&root, options.ignored.as_deref());
        let layout = (kind.spec().open)(&LayoutInput {
            root: &root,
            checkout: &checkout,
            hierarchy: settings.hierarchy.as_deref(),
            roles_key: settings.roles_key.as_deref(),
            options,
        })?;
        Ok(Arc::new(Self {
            root,
            settings,
            checkout,
            kind,
            layout,
            merges: MergeCache::default(),
            census: OnceLock::new(),
            step_types: OnceLock::new(),
        }))
    }

    /// Sorted.
    pub fn hosts(&self) -> &[Arc<str>] {
        self.layout.hosts()
    }

    /// Finds a host by its name in any letter case, or by its short name.
    pub fn find_host(&self, typed: &str) -> Result<&Arc<str>, Diagnostic> {
        let hosts = self.hosts();
        if let Ok(position) = hosts.binary_search_by(|host| (**host).cmp(typed)) {
            return Ok(&hosts[position]);
        }
        let named = |part: fn(&str) -> &str| {
            hosts
                .iter()
                .filter(move |host| part(host).eq_ignore_ascii_case(typed))
        };
        let mut found: Vec<_> = named(|name| name).collect();
        if found.is_empty() {
            found.extend(named(short_name));
        }
        match found[..] {
            [host] => Ok(host),
            [one, other, ..] => Err(Diagnostic::error(format!(
                "`{typed}` could mean {one} or {other}"
            ))),
            [] => {
                let names = hosts.iter().flat_map(|host| [host, short_name(host)]);
                Err(Diagnostic::error(format!("the site has no host `{typed}`"))
                    .suggest(typed, names))
            }
        }
    }

    /// Works out the environments, roles and layers of `host`, which is one of [`Site::hosts`].
    pub fn classify(&self, host: &Arc<str>) -> Arc<Classified> {
        let known = self.census.get().and_then(|census| census.host(host));
        known
            .cloned()
            .unwrap_or_else(|| Arc::new(self.layout.classify(host)))
    }

    /// Classifies a host that has nothing but `facts`, which the site must have been opened with.
    pub fn classify_ad_hoc(&self, facts: &Map) -> Result<Classified, Diagnostic> {
        self.layout.classify_ad_hoc(facts)
    }

    /// Whether a build gives `host` a bundle. That may hold for a host that an earlier release had
    /// and the site no longer names, which then loses all its roles.
    pub fn manages(&self, host: &str) -> bool {
        self.layout.empties_removed_hosts()
            || self
                .hosts()
                .binary_search_by(|name| (**name).cmp(host))
                .is_ok()
    }

    /// The roles that the site defines, whether or not a host holds them.
    pub fn roles(&self) -> Vec<Arc<str>> {
        self.layout.roles()
    }

    /// All layers but the hosts' own, whether or not a host has them.
    pub fn shared_layers(&self) -> Vec<Arc<Layer>> {
        self.layout.shared_layers()
    }

    /// What is wrong with the site as a whole, and not with a layer or a host.
    pub fn check(&self) -> Diagnostics {
        let mut problems = self.layout.check();
        problems.append(self.checkout.problems().clone());
        problems.append(self.step_types().1.clone());
        if self.kind.spec().needs_fleet_name && self.settings.name.is_none() {
            let problem = Diagnostic::error("the fleet has no name").in_file("imprint.yml");
            problems.push(problem.help("add a line such as `name: example`"));
        }
        problems
    }

    /// Whether the site has an error that may keep a host out of [`Site::hosts`].
    pub fn errors_may_hide_hosts(&self) -> bool {
        self.layout.check().has_errors()
    }

    /// Environments with errors that hide which hosts are in them.
    pub fn unreadable_environments(&self) -> Vec<Arc<str>> {
        self.layout.unreadable_environments()
    }

    /// The host as it would be in `environment` with each role that it could hold there.
    pub fn possible_scopes(
        &self,
        host: &Classified,
        environment: Option<&Arc<str>>,
    ) -> Vec<HostScope> {
        self.layout.possible_scopes(host, environment)
    }

    /// The parameters that a scope gets from outside its layers, already resolved, if there are
    /// any.
    pub fn imported_parameters(
        &self,
        host: &str,
        scope: &HostScope,
    ) -> Result<Option<Map>, Diagnostics> {
        self.layout
            .inventory()
            .map(|inventory| inventory.parameters(host, scope.environment.as_deref()))
            .transpose()
    }

    /// One top-level imported parameter, if it can be had although others have errors.
    pub fn imported_parameter(&self, host: &str, key: &str) -> Option<Value> {
        self.layout.inventory()?.parameter(host, key)
    }

    /// Which files set the imported parameter at `path`. The trace is empty if none does.
    pub fn trace_imported(
        &self,
        host: &str,
        scope: &HostScope,
        path: &[String],
    ) -> Result<Trace, Diagnostics> {
        match self.layout.inventory() {
            Some(inventory) => inventory.trace(host, scope.environment.as_deref(), path),
            None => Ok(Trace::default()),
        }
    }

    /// The executables in `types/`, and what is wrong with that folder.
    pub fn step_types(&self) -> &(FileTree, Diagnostics) {
        self.step_types.get_or_init(|| {
            let mut problems = Diagnostics::new();
            let found = self.root.join(TYPES_LAYER).is_dir();
            let tree = if found {
                FileTree::read(&self.root, TYPES_LAYER, &[], &mut problems)
            } else {
                FileTree::default()
            };
            (tree, problems)
        })
    }

    /// The index of hosts by role. The first call classifies every host.
    pub fn census(&self) -> &Census {
        self.census.get_or_init(|| Census::take(&*self.layout))
    }
}
