//! Package repositories, which become early files that configure apt or dnf.

use super::{Lowering, Merged};
use crate::arguments::check_name;
use crate::lock::{Origin, Repository, SigningKeys};
use crate::render::{PathKind, Statement, sources};
use imprint_data::diagnostic::{Diagnostic, Span};
use imprint_data::typed::{Data, Mode, Shell, ShellPiece, Spanned};
use imprint_data::value::Value;
use imprint_format::catalogue::ArchiveKind;
use imprint_site::declare::{self, File, SectionOf};

/// apt stops reading any source if two give one suite different keys. With a lock nothing else would
/// notice, and the host's own security updates would end. Another tree's apt cannot be asked.
const NO_CONFLICT: &str =
    r#"[ -n "$IMPRINT_ROOT" ] || ! LC_ALL=C apt-get indextargets 2>&1 | grep 'Conflicting values'"#;

impl Lowering<'_> {
    /// Also adds their files to `statements`.
    pub(super) fn repositories(
        &mut self,
        section: SectionOf<declare::Repository>,
        statements: &mut Vec<Statement>,
    ) -> Vec<Repository> {
        let repositories = self.lower_each(section, |lowering, merged| {
            if merged.body.absent == Some(true) {
                return Ok(None);
            }
            let repository = lowering.repository(&merged)?;
            statements.extend(files(&repository, &merged)?);
            Ok(Some(repository))
        });
        repositories.into_iter().flatten().collect()
    }

    fn repository(&self, merged: &Merged<declare::Repository>) -> Result<Repository, Diagnostic> {
        let declare::Repository {
            url,
            suites,
            components,
            architectures,
            key,
            trusted,
            check_valid_until,
            absent: _,
        } = &merged.body;
        let span = &merged.last.span;
        let name = merged.last.name.to_string();
        check_name("repository name", &name, "", span)?;
        let url = url
            .as_ref()
            .ok_or_else(|| Diagnostic::error("a repository needs a `url`").at(span))?;
        Origin::check_url(url).map_err(|why| Diagnostic::error(why).at(&url.span))?;
        let open_keys = |source| {
            let root = &self.renderer.site.root;
            let file = sources::file(root, self.context.scope(), merged.layer.role(), source)?;
            SigningKeys::open(file).map_err(|problem| problem.at(&source.span))
        };
        let repository = Repository {
            name,
            origin: Origin {
                url: url.value.clone(),
                suites: words("suite", "/+~", suites.as_deref())?,
                components: words("component", "/+", components.as_deref())?,
            },
            architectures: words("architecture", "", architectures.as_deref())?,
            keys: key.as_ref().map(open_keys).transpose()?,
            trusted: *trusted == Some(true),
            may_be_expired: *check_valid_until == Some(false),
            span: span.clone(),
        };
        let os = self.context.host.identity.os.as_deref();
        match mistake(&repository, os) {
            Some(message) => Err(Diagnostic::error(message).at(span)),
            None => Ok(repository),
        }
    }
}

/// Each must stay one word of one line in the file that it is written to.
fn words(
    what: &str,
    also_allowed: &str,
    list: Option<&[Spanned<String>]>,
) -> Result<Vec<String>, Diagnostic> {
    let word = |word: &Spanned<String>| {
        // A flat repository's suite is a path, and most often `./`.
        let checked = word.strip_prefix('.').filter(|it| it.starts_with('/'));
        check_name(what, checked.unwrap_or(word), also_allowed, &word.span)?;
        Ok(word.value.clone())
    };
    list.into_iter().flatten().map(word).collect()
}

fn mistake(repository: &Repository, os: Option<&str>) -> Option<&'static str> {
    let Origin {
        suites, components, ..
    } = &repository.origin;
    let family = os.and_then(|os| os.split('/').next());
    let is_flat = |suite: &String| suite.ends_with('/');
    let is_meant_for_apt = matches!(family, Some("debian" | "ubuntu"))
        || !components.is_empty()
        || !repository.architectures.is_empty()
        || repository.may_be_expired;
    let keys = repository.keys.as_ref();
    if keys.is_none() && !repository.trusted {
        return Some("a repository needs a `key`, or `trusted: true` if it is not signed");
    }
    match repository.origin.kind() {
        ArchiveKind::Rpm if is_meant_for_apt => Some("a repository for apt needs `suites`"),
        ArchiveKind::Rpm if keys.is_some_and(|it| !it.is_armored) => {
            Some("dnf needs its `key` as text; write it with `gpg --export --armor`")
        }
        ArchiveKind::Deb if keys.is_some() && repository.trusted => {
            Some("with `trusted: true` apt would not insist on the `key`; keep one of the two")
        }
        ArchiveKind::Deb if components.is_empty() && !suites.iter().all(is_flat) => {
            Some("a suite needs `components`, unless it is a path that ends in a slash")
        }
        ArchiveKind::Deb if !components.is_empty() && suites.iter().any(is_flat) => {
            Some("a suite that ends in a slash is a flat repository, which has no `components`")
        }
        ArchiveKind::Deb | ArchiveKind::Rpm => None,
    }
}

fn files(
    repository: &Repository,
    merged: &Merged<declare::Repository>,
) -> Result<Vec<Statement>, Diagnostic> {
    let name = &repository.name;
    let (path, key_folder) = match repository.origin.kind() {
        ArchiveKind::Deb => (
            format!("/etc/apt/sources.list.d/{name}.sources"),
            "/etc/apt/keyrings",
        ),
        ArchiveKind::Rpm => (format!("/etc/yum.repos.d/{name}.repo"), "/etc/pki/rpm-gpg"),
    };
    let key_path = repository.key_path(key_folder);
    let text = repository.configuration(key_path.as_deref());
    let key_file = merged.body.key.clone().map(|source| File {
        verbatim: Some(true),
        ..File::from_source(source)
    });
    let statement = |(path, file): (String, File)| {
        let file = File {
            early: Some(true),
            // apt reads its keys as a user of its own.
            mode: Some(Mode(0o644)),
            ..file
        };
        Statement::new(
            &merged.layer,
            &merged.last,
            &path,
            PathKind::File(file.into()),
        )
    };
    let mut source = file_with(text, &repository.span);
    source.validate = (repository.origin.kind() == ArchiveKind::Deb).then(|| Shell {
        pieces: vec![ShellPiece::Text(NO_CONFLICT.to_owned())],
        span: repository.span.clone(),
    });
    std::iter::once((path, source))
        .chain(key_path.zip(key_file))
        .map(statement)
        .collect()
}

fn file_with(text: String, span: &Span) -> File {
    File {
        content: Some(Data {
            pieces: Vec::new(),
            value: Value::String(text.into()),
            span: span.clone(),
        }),
        ..File::default()
    }
}
