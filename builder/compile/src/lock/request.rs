//! What one host asks of the lock.

use super::{Locked, Repository};
use crate::arguments::check_name;
use imprint_data::diagnostic::{Diagnostic, Span};
use imprint_data::typed::Spanned;
use imprint_format::action::Package;
use imprint_format::catalogue::ArchiveKind;
use imprint_site::classify::Classified;
use imprint_site::settings::LockSettings;

/// What the lock calls the OS of a host that states none.
const NO_OS: &str = "any";
/// Debian's and rpm's names for the same architecture. The first is the default.
const ARCHITECTURES: [(&str, &str); 5] = [
    ("amd64", "x86_64"),
    ("arm64", "aarch64"),
    ("i386", "i686"),
    ("ppc64el", "ppc64le"),
    ("armhf", "armv7hl"),
];

/// The repositories and packages that one scope declares.
#[derive(Clone, Default)]
pub(crate) struct Declared {
    pub repositories: Vec<Repository>,
    /// Those of package steps too.
    pub packages: Vec<Spanned<Package>>,
}

/// A package that the site names.
#[derive(Clone)]
pub(super) struct Wanted {
    /// As [`Platform::key`] gives it.
    pub key: String,
    pub version: Option<String>,
    pub span: Span,
}

/// A package manager on an architecture.
#[derive(Clone)]
pub(super) struct Platform {
    pub kind: ArchiveKind,
    pub architecture: String,
}

/// All scopes of a host together, since they share one package database.
#[derive(Clone)]
pub(super) struct Request {
    /// Such as `debian/12 amd64`.
    pub system: String,
    pub platform: Platform,
    /// Sorted by name, and never empty.
    pub repositories: Vec<Repository>,
    /// Sorted.
    pub wanted: Vec<Wanted>,
    pub absent: Vec<String>,
    /// From the `lock.also` setting.
    pub also: Vec<Wanted>,
}

impl Wanted {
    /// How the lock names a stated version.
    pub(super) fn pin(&self) -> Option<String> {
        Some(format!("{}={}", self.key, self.version.as_ref()?))
    }
}

impl Platform {
    /// What a host can have one version of: a name, with the architecture if that is a foreign one.
    pub(super) fn key(&self, name: &str, architecture: &str) -> String {
        match self.is_native(architecture) {
            true => name.to_owned(),
            false => format!("{name}{}{architecture}", self.separator()),
        }
    }

    /// The architecture that `key` names. rpm's names can have dots, so there it may be no such thing.
    pub(super) fn foreign_architecture<'k>(&self, key: &'k str) -> Option<&'k str> {
        Some(key.rsplit_once(self.separator())?.1)
    }

    /// The package's architecture, unless it is the host's own.
    pub(super) fn foreign<'p>(&self, package: &'p Locked) -> Option<&'p str> {
        Some(&*package.architecture).filter(|it| !self.is_native(it))
    }

    fn is_native(&self, architecture: &str) -> bool {
        [&*self.architecture, "all", "noarch"].contains(&architecture)
    }

    fn separator(&self) -> char {
        match self.kind {
            ArchiveKind::Deb => ':',
            ArchiveKind::Rpm => '.',
        }
    }

    /// The key of a name as the site writes it.
    pub(super) fn key_of_declared(&self, name: &str) -> String {
        name.rsplit_once(self.separator()).map_or_else(
            || name.to_owned(),
            |(name, architecture)| self.key(name, architecture),
        )
    }
}

pub(super) fn os_of(host: &Classified) -> &str {
    host.identity.os.as_deref().unwrap_or(NO_OS)
}

/// Whether a key of `lock.also`, such as `debian` or `debian arm64`, stands for `system`.
pub(super) fn names_system(key: &str, system: &str) -> bool {
    let (os, architecture) = system.rsplit_once(' ').unwrap_or_default();
    let (named_os, named_architecture) = key.split_once(' ').unwrap_or((key, architecture));
    let rest = os.strip_prefix(named_os);
    named_architecture == architecture
        && rest.is_some_and(|it| it.is_empty() || it.starts_with('/'))
}

impl Request {
    /// `None` for a host with no repositories.
    pub(super) fn new(
        host: &Classified,
        declared: &Declared,
        settings: &LockSettings,
    ) -> Result<Option<Self>, Diagnostic> {
        let mut repositories = declared.repositories.clone();
        repositories.sort_by(|one, other| one.name.cmp(&other.name));
        repositories.dedup_by(|one, other| one.name == other.name);
        let Some(first) = repositories.first() else {
            return Ok(None);
        };
        let kind = first.origin.kind();
        if let Some(other) = repositories.iter().find(|it| it.origin.kind() != kind) {
            let problem = Diagnostic::error("a host cannot have repositories for both apt and dnf");
            return Err(problem.at(&other.span).also(&first.span, "the other kind"));
        }
        let platform = Platform {
            kind,
            architecture: architecture(host, &repositories, first)?,
        };
        let system = format!("{} {}", os_of(host), platform.architecture);

        let mut wanted = Vec::new();
        let mut absent = Vec::new();
        for package in &declared.packages {
            let key = platform.key_of_declared(&package.name);
            match package.absent {
                true => absent.push(key),
                false => wanted.push(Wanted {
                    key,
                    version: package.version.clone(),
                    span: package.span.clone(),
                }),
            }
        }
        wanted.sort_by(|one, other| (&one.key, &other.version).cmp(&(&other.key, &one.version)));
        // A stated version comes first, and says more than the same name without one.
        wanted.dedup_by(|later, first| {
            later.key == first.key && (later.version.is_none() || later.version == first.version)
        });
        absent.retain(|key| wanted.iter().all(|it| it.key != *key));
        absent.sort();
        absent.dedup();

        let mut also = Vec::new();
        let lists = settings.also.iter();
        for (_, names) in lists.filter(|(key, _)| names_system(key, &system)) {
            for name in names {
                check_name("package name", name, "+:", &name.span)?;
                also.push(Wanted {
                    key: platform.key_of_declared(name),
                    version: None,
                    span: name.span.clone(),
                });
            }
        }
        Ok(Some(Self {
            system,
            platform,
            repositories,
            wanted,
            absent,
            also,
        }))
    }

    pub(super) fn pins(&self) -> Vec<String> {
        self.wanted.iter().filter_map(Wanted::pin).collect()
    }

    /// Where to point for a problem that is no one package's.
    pub(super) fn span(&self) -> Option<&Span> {
        self.repositories.first().map(|it| &it.span)
    }
}

/// The host's `architecture` fact, else the first that its repositories list, else the default.
fn architecture(
    host: &Classified,
    repositories: &[Repository],
    first: &Repository,
) -> Result<String, Diagnostic> {
    let mut listed = repositories
        .iter()
        .filter_map(|it| it.architectures.first());
    let name = match (host.identity.facts.get("architecture"), listed.next()) {
        (Some(fact), _) => fact.as_str().unwrap_or_default(),
        (None, None) => ARCHITECTURES[0].0,
        (None, Some(name)) if listed.all(|other| other == name) => name,
        (None, Some(_)) => {
            let problem = Diagnostic::error("the repositories start with different architectures");
            return Err(problem
                .at(&first.span)
                .help("give the host its own, such as `facts: {architecture: arm64}`"));
        }
    };
    check_name("`architecture` fact", name, "", &first.span)?;
    let known = ARCHITECTURES.iter().find(|it| it.0 == name || it.1 == name);
    let name = known.map_or(name, |(deb, rpm)| match first.origin.kind() {
        ArchiveKind::Deb => deb,
        ArchiveKind::Rpm => rpm,
    });
    Ok(name.to_owned())
}
