//! Takes one host through resolving, lowering and rendering. `check`, `render`, `diff` and `build`
//! all start here.

mod clashes;
mod cluster;
mod maintenance;
mod scope;
mod share;
mod wipe;

pub(crate) use cluster::PeerWait;

use crate::lock::{Declared, Share, SiteLock};
use crate::pack::{PackSink, Packer, pack_bytes, pack_file};
use crate::render::compose::PathDrafts;
use crate::render::{Dependencies, Files, Renderer, SecretMode};
use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use imprint_format::bundle::{self, Bundle};
use imprint_site::Site;
use imprint_site::classify::Classified;
use imprint_site::layer::SiteFile;
use scope::ScopeAssembler;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

/// Assembles the hosts of one site, and caches what they share.
pub struct Assembler {
    scopes: Arc<ScopeAssembler>,
    packer: Packer,
    maintenance: maintenance::Planner,
    fetchers: OnceLock<Result<BTreeMap<String, Arc<SiteFile>>, Diagnostic>>,
    lock: Result<Option<SiteLock>, Diagnostics>,
}

/// All that a host is to hold and do.
pub struct Host {
    pub classified: Arc<Classified>,
    /// The scopes that have no errors.
    pub scopes: Vec<AssembledScope>,
    /// The environments that have errors. If `scopes` is empty, the whole host counts as broken.
    pub(crate) broken: Vec<Option<Arc<str>>>,
    pub problems: Diagnostics,
    pub(crate) maintenance: maintenance::Plan,
}

/// The files and actions of one environment on one host.
pub struct AssembledScope {
    /// Without its packs, and with `waits` still empty.
    pub actions: bundle::Scope,
    pub files: Files,
    pub(crate) waits: BTreeMap<String, PeerWait>,
    pub(crate) dependencies: Dependencies,
    /// It depends on other hosts in ways that its calls of `hosts()` do not show, so it is always
    /// compiled.
    pub(crate) depends_on_fleet: bool,
    pub(crate) for_lock: Declared,
    /// Its part of the lock, if the host is locked.
    pub(crate) share: Option<Arc<Share>>,
}

impl Host {
    /// The repositories and packages of all its scopes.
    pub(crate) fn for_lock(&self) -> Declared {
        let mut all = Declared::default();
        for scope in &self.scopes {
            all.repositories
                .extend_from_slice(&scope.for_lock.repositories);
            all.packages.extend_from_slice(&scope.for_lock.packages);
        }
        all
    }

    /// Whether the host's share of `environment` has errors.
    pub(crate) fn is_broken(&self, environment: Option<&str>) -> bool {
        self.broken
            .iter()
            .any(|name| name.as_deref() == environment)
    }
}

impl AssembledScope {
    /// `None` for what belongs to no environment.
    pub fn environment(&self) -> Option<&str> {
        environment_of(&self.actions)
    }
}

/// The environment of a bundle's scope, which spells none as the empty name.
pub(crate) fn environment_of(scope: &bundle::Scope) -> Option<&str> {
    Some(&*scope.environment).filter(|name| !name.is_empty())
}

impl Assembler {
    /// `secret_mode` decides what secrets become.
    pub fn new(site: &Arc<Site>, secret_mode: SecretMode) -> Self {
        Self {
            lock: SiteLock::open(site),
            ..Self::without_lock(site, secret_mode)
        }
    }

    /// Assembles the site as if it had no lock.
    pub(crate) fn without_lock(site: &Arc<Site>, secret_mode: SecretMode) -> Self {
        let scopes = ScopeAssembler {
            renderer: Renderer::new(site, secret_mode),
            cluster: cluster::Cluster::default(),
        };
        Self {
            scopes: Arc::new(scopes),
            packer: Packer::default(),
            maintenance: maintenance::Planner::default(),
            fetchers: OnceLock::new(),
            lock: Ok(None),
        }
    }

    /// The site's lock, if it has one.
    pub(crate) fn lock(&self) -> Result<Option<&SiteLock>, Diagnostics> {
        self.lock.as_ref().map(Option::as_ref).map_err(Clone::clone)
    }

    /// Gives the scopes their shares of the lock. A host that it does not cover is broken.
    fn add_shares(&self, host: &mut Host) {
        let added = self.lock().and_then(|lock| match lock {
            Some(lock) => lock.add_shares(
                self.site(),
                &host.classified,
                &host.for_lock(),
                &mut host.scopes,
            ),
            None => Ok(()),
        });
        if host.problems.ok_or_report(added).is_none() {
            host.scopes.clear();
        }
    }

    /// The site that it assembles.
    pub fn site(&self) -> &Arc<Site> {
        &self.scopes.renderer.site
    }

    /// When a host may switch and reboot.
    pub(crate) fn maintenance(&self, host: &Classified) -> Result<maintenance::Plan, Diagnostic> {
        self.maintenance.plan(self.site(), host)
    }

    /// Checks only that the template parses.
    pub(crate) fn check_template(&self, file: &SiteFile) -> Result<(), Diagnostic> {
        self.scopes.renderer.check_template(file)
    }

    /// What each layer says about each path, in the scope at `position` among the host's.
    pub fn drafts(
        &self,
        host: &Arc<Classified>,
        position: usize,
    ) -> Result<PathDrafts, Diagnostics> {
        self.scopes.drafts(host, position)
    }

    /// Assembles one host. `unreadable` names environments that it may be in, although their errors
    /// hide that.
    pub fn host(&self, classified: Arc<Classified>, unreadable: &[Arc<str>]) -> Host {
        let mut host = Host {
            classified: classified.clone(),
            scopes: Vec::new(),
            broken: unreadable.iter().cloned().map(Some).collect(),
            problems: classified.problems.clone(),
            maintenance: maintenance::Plan::default(),
        };
        for position in 0..classified.scopes.len() {
            let (scope, problems) = self.scopes.assemble(&classified, position);
            match scope {
                Some(scope) => host.scopes.push(scope),
                None => host
                    .broken
                    .push(classified.scopes[position].environment.clone()),
            }
            host.problems.append(problems);
        }
        host.broken.sort();
        host.broken.dedup();
        // A scope without an environment is dropped if any environment is broken, since the host
        // may really be in that one.
        let mut scopes = std::mem::take(&mut host.scopes);
        scopes.retain(|scope| match scope.environment() {
            None => host.broken.is_empty(),
            named => !host.is_broken(named),
        });
        host.scopes = scopes;
        let clashes = clashes::clashes(&host.scopes);
        if clashes.has_errors() || classified.problems.has_errors() {
            host.scopes.clear();
        }
        host.problems.append(clashes);
        // A broken environment may hide a window, so such a host keeps the maintenance that it had.
        if host.broken.is_empty() && !host.scopes.is_empty() {
            match self.maintenance(&classified) {
                Ok(plan) => host.maintenance = plan,
                Err(problem) => {
                    host.problems.push(problem);
                    host.scopes.clear();
                }
            }
        }
        wipe::add_wipes(self.site(), &classified, &mut host.scopes);
        if !host.scopes.is_empty() && host.scopes.len() + host.broken.len() > 1 {
            host.scopes = share::extract_common(&classified, std::mem::take(&mut host.scopes));
        }
        self.add_shares(&mut host);
        host.problems = std::mem::take(&mut host.problems).for_host(&classified.identity.name);
        host
    }

    /// Hands the host's packs to `sink`. The bundle still lacks what needs keys: each scope's
    /// `content` and `waits`, and each pool's `hosts`.
    pub(crate) fn bundle(
        &self,
        fleet: &str,
        host: &Host,
        sink: &dyn PackSink,
    ) -> Result<Bundle, Diagnostic> {
        let pack_scope = |scope: &AssembledScope| {
            let packed = self.packer.pack(&scope.files, sink)?;
            let mut actions = scope.actions.clone();
            actions.packs = packed.packs;
            actions.pieces = packed.pieces;
            if let Some(share) = &scope.share
                && let Some(json) = sink.catalogue(share)?
            {
                actions.catalogue = pack_bytes(json, sink)?;
                actions.pieces.extend(&actions.catalogue);
                actions.pieces.sort_unstable();
                actions.pieces.dedup();
            }
            Ok(actions)
        };
        let mut settings = self.site().settings.for_hosts();
        settings.maintenance = host.maintenance.maintenance.clone();
        for (platform, file) in self.fetchers()? {
            settings
                .fetchers
                .insert(platform.clone(), pack_file(file, sink)?);
        }
        let identity = &host.classified.identity;
        Ok(Bundle {
            fleet: fleet.to_owned(),
            host: identity.name.to_string(),
            os: identity.os.as_deref().map(str::to_owned),
            settings,
            scopes: host
                .scopes
                .iter()
                .map(pack_scope)
                .collect::<Result<_, Diagnostic>>()?,
        })
    }

    /// The `fetch` binaries that the site names, by platform.
    pub(crate) fn fetchers(&self) -> Result<&BTreeMap<String, Arc<SiteFile>>, Diagnostic> {
        let open = |(platform, path): (&String, &imprint_data::typed::Spanned<String>)| {
            let file = SiteFile::open(&self.site().root, path);
            Ok((
                platform.clone(),
                file.map_err(|problem| problem.at(&path.span))?,
            ))
        };
        self.fetchers
            .get_or_init(|| self.site().settings.fetchers.iter().map(open).collect())
            .as_ref()
            .map_err(Clone::clone)
    }
}
