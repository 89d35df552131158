//! Fingerprints all that goes into a host's bundle, without rendering it. Equal fingerprints mean
//! equal bundles.

use crate::assemble::Assembler;
use crate::record::{Inputs, RoleQuery};
use imprint_data::fingerprint::Fingerprint;
use imprint_data::memo::Memo;
use imprint_format::Digest;
use imprint_site::Site;
use imprint_site::classify::Classified;
use imprint_site::layer::{FileContent, SiteFile};
use std::path::PathBuf;
use std::sync::LazyLock;

pub(crate) struct Fingerprinter<'a> {
    site: &'a Site,
    assembler: &'a Assembler,
    /// The hash of what all hosts have in common, or `None` if that has errors.
    shared: Option<Digest>,
    answers: Memo<RoleQuery, Option<Digest>>,
}

impl<'a> Fingerprinter<'a> {
    pub(crate) fn new(assembler: &'a Assembler) -> Self {
        Self {
            site: assembler.site(),
            assembler,
            shared: shared_digest(assembler),
            answers: Memo::default(),
        }
    }

    /// The hash of a host's inputs. It is `None` for a host with errors, which must be compiled in
    /// order to report them.
    pub(crate) fn host(&self, host: &Classified) -> Option<Digest> {
        if host.problems.has_errors() || host.scopes.iter().any(|scope| scope.problems.has_errors())
        {
            return None;
        }
        let identity = &host.identity;
        let mut fingerprint = Fingerprint::new();
        fingerprint
            .digest(self.shared?)
            .text(&identity.name)
            .maybe_text(identity.domain.as_deref())
            .maybe_text(identity.os.as_deref());
        fingerprint.value(&identity.facts.clone().into());
        for scope in &host.scopes {
            fingerprint
                .tag(b's')
                .maybe_text(scope.environment.as_deref());
            for role in &scope.roles {
                role.includes.iter().fold(
                    fingerprint
                        .tag(b'r')
                        .text(&role.name)
                        .flag(role.per_environment),
                    |it, inner| it.tag(b'i').text(inner),
                );
            }
            scope.sweep.iter().fold(&mut fingerprint, |it, prefix| {
                it.tag(b'w').text(prefix.as_str())
            });
            for layer in &scope.layers {
                fingerprint
                    .tag(b'l')
                    .flag(layer.per_environment)
                    .maybe_text(layer.role().map(|role| &**role))
                    .digest(layer.digest().ok()?);
            }
        }
        for scope in &host.scopes {
            if let Some(imported) = self.site.imported_parameters(&identity.name, scope).ok()? {
                fingerprint.value(&imported.into());
            }
        }
        // The rest of a host's maintenance is in its layers, but its pools depend on other hosts.
        if let Some(maintenance) = self.assembler.maintenance(host).ok()?.maintenance {
            let pools = (maintenance.pools, maintenance.overdue);
            fingerprint.text(&serde_json::to_string(&pools).ok()?);
        }
        Some(fingerprint.finish())
    }

    /// Adds to a host's hash the answers to its templates' calls of `hosts()`.
    pub(crate) fn inputs(&self, host: Digest, asked: Vec<RoleQuery>) -> Option<Inputs> {
        let mut fingerprint = Fingerprint::new();
        fingerprint.digest(host);
        for query in &asked {
            fingerprint.digest(self.answer(query)?);
        }
        Some(Inputs {
            digest: fingerprint.finish(),
            asked,
        })
    }

    fn answer(&self, query: &RoleQuery) -> Option<Digest> {
        self.answers.get_or_race(query, || {
            let hosts_with_role = self
                .site
                .census()
                .hosts_with_role(query.environment.as_deref(), &query.role)
                .ok();
            let mut fingerprint = Fingerprint::new();
            let digest = hosts_with_role.and_then(|all| {
                all.iter().try_fold(&mut fingerprint, |fingerprint, host| {
                    Some(fingerprint.digest(self.host(host)?))
                })
            });
            digest.map(|fingerprint| fingerprint.finish())
        })
    }
}

/// The hash of this program, since two builds with one version number may compile differently.
/// Without it, every host is compiled.
pub(crate) fn builder_digest() -> Option<Digest> {
    static DIGEST: LazyLock<Option<Digest>> = LazyLock::new(|| {
        // On Linux this stays the running program even if an upgrade replaces its file.
        let running = Some(PathBuf::from("/proc/self/exe")).filter(|path| path.exists());
        let path = running.or_else(|| std::env::current_exe().ok())?;
        let size = path.metadata().ok()?.len();
        SiteFile::new("imprint", FileContent::Disk { path, size })
            .digest()
            .ok()
    });
    *DIGEST
}

fn shared_digest(assembler: &Assembler) -> Option<Digest> {
    let site = assembler.site();
    let mut fingerprint = Fingerprint::new();
    fingerprint
        .digest(builder_digest()?)
        .text(&serde_json::to_string(&site.settings.for_hosts()).ok()?);
    if assembler.lock().ok()?.is_some() {
        let lock = SiteFile::open(&site.root, crate::lock::FILE_NAME).ok()?;
        fingerprint.digest(lock.digest().ok()?);
        for (system, names) in &site.settings.lock.also {
            names
                .iter()
                .fold(fingerprint.tag(b'a').text(system), |it, name| it.text(name));
        }
    }
    for (name, file) in assembler
        .fetchers()
        .ok()?
        .iter()
        .chain(&site.step_types().0.files)
    {
        fingerprint.text(name).digest(
            file.followed(&site.root)
                .and_then(|file| file.digest())
                .ok()?,
        );
    }
    Some(fingerprint.finish())
}
