//! Takes one host through resolving, lowering and rendering. `check`, `render`, `diff` and `build` all start here.

mod cluster;
mod share;
mod wipe;

pub(crate) use cluster::PeerWait;

use crate::lower::lower;
use crate::pack::{Packer, Sink, pack_file};
use crate::render::{Consulted, Context, Files, Renderer, Revealer};
use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use imprint_format::bundle::{self, Bundle};
use imprint_site::Site;
use imprint_site::classify::Classified;
use imprint_site::layer::{LayerKind, SiteFile};
use imprint_site::resolve::{check_variables, resolve};
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

pub struct Assembler {
    pub(crate) renderer: Renderer,
    packer: Packer,
    cluster: cluster::Cluster,
    fetchers: OnceLock<Result<BTreeMap<String, Arc<SiteFile>>, Diagnostic>>,
}

/// All that a host is to hold and do.
pub struct Host {
    pub classified: Arc<Classified>,
    /// The sound ones.
    pub scopes: Vec<AssembledScope>,
    /// The environments that have errors. If there is no sound scope, the whole host has.
    pub(crate) broken: Vec<String>,
    pub problems: Diagnostics,
}

#[derive(Default)]
pub struct AssembledScope {
    /// Without its packs, and with `waits` still empty.
    pub actions: bundle::Scope,
    pub files: Files,
    pub(crate) waits: BTreeMap<String, PeerWait>,
    pub(crate) consulted: Consulted,
    /// It depends on more of the fleet than its questions say.
    pub(crate) entangled: bool,
}

impl Assembler {
    pub fn new(site: &Arc<Site>, revealer: Revealer) -> Self {
        let (packer, cluster, fetchers) = Default::default();
        Self {
            renderer: Renderer::new(site, revealer),
            packer,
            cluster,
            fetchers,
        }
    }

    pub fn site(&self) -> &Arc<Site> {
        &self.renderer.site
    }

    /// `unreadable` names environments that the host may be in, though their errors hide it.
    pub fn host(&self, classified: Arc<Classified>, unreadable: &[String]) -> Host {
        let mut host = Host {
            classified: classified.clone(),
            scopes: Vec::new(),
            broken: unreadable.to_vec(),
            problems: classified.problems.clone(),
        };
        for position in 0..classified.scopes.len() {
            let mut problems = Diagnostics::new();
            match self
                .scope(&classified, position, &mut problems)
                .filter(|_| !problems.has_errors())
            {
                Some(scope) => host.scopes.push(scope),
                None => host
                    .broken
                    .push(classified.scopes[position].environment_name().to_owned()),
            }
            host.problems.append(problems);
        }
        host.broken.sort();
        host.broken.dedup();
        // A host that seems to be in no environment may only seem so because its own is unreadable.
        let is_sound = |name: &String| {
            !host.broken.contains(name) && (!name.is_empty() || host.broken.is_empty())
        };
        host.scopes
            .retain(|scope| is_sound(&scope.actions.environment));
        let clashes = share::clashes(&host.scopes);
        if clashes.has_errors() || classified.problems.has_errors() {
            host.scopes.clear();
        }
        host.problems.append(clashes);
        wipe::add_wipes(self.site(), &classified, &mut host.scopes);
        if !host.scopes.is_empty() && host.scopes.len() + host.broken.len() > 1 {
            host.scopes = share::factor(&classified, std::mem::take(&mut host.scopes));
        }
        host.problems = std::mem::take(&mut host.problems).for_host(&classified.identity.name);
        host
    }

    fn scope(
        &self,
        host: &Arc<Classified>,
        position: usize,
        problems: &mut Diagnostics,
    ) -> Option<AssembledScope> {
        let classified = &host.scopes[position];
        problems.append(classified.problems.clone());
        for layer in &classified.layers {
            // The warnings of a shared layer are given once, by the check of the site.
            for found in [&layer.problems, &layer.contents().problems] {
                if found.has_errors() || (layer.kind == LayerKind::Host && !found.is_empty()) {
                    problems.append(found.clone());
                }
            }
        }
        let values = problems.keep(resolve(self.site(), &host.identity, classified))?;
        check_variables(classified, &values, problems);
        let context = Context::new(host, position, values);
        let mut consulted = Consulted::default();
        let lowered = lower(&self.renderer, &context, &mut consulted, problems);
        let mut files =
            self.renderer
                .render(&context, &lowered.statements, &mut consulted, problems);
        files.varying.extend(lowered.programs);
        let mut actions = lowered.scope;
        let waits = self.cluster.waits(
            self.site(),
            &context,
            &lowered.awaited,
            &mut actions.steps,
            problems,
        );
        actions.secrets = consulted
            .secrets
            .values
            .iter()
            .filter(|value| !value.trim().is_empty())
            .cloned()
            .collect();
        Some(AssembledScope {
            actions,
            files,
            waits,
            consulted,
            entangled: !lowered.awaited.is_empty() || classified.is_wiped(),
        })
    }

    /// Hands the host's packs to `sink`. The bundle still lacks what needs keys: each scope's `content` and `waits`.
    pub fn bundle(&self, fleet: &str, host: &Host, sink: &dyn Sink) -> Result<Bundle, Diagnostic> {
        let pack_scope = |scope: &AssembledScope| {
            let packed = self.packer.pack(&scope.files, sink)?;
            Ok(bundle::Scope {
                packs: packed.packs,
                pieces: packed.pieces,
                ..scope.actions.clone()
            })
        };
        let mut settings = self.site().settings.for_hosts();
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
