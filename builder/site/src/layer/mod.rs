//! A layer: declarations, and a folder of files and scripts that is read when it is first needed.

mod data;
mod file;
mod scripts;
mod tree;

pub use tree::Naming;

pub(crate) use data::LayerData;
pub use file::{FileContent, SiteFile, within_site};
pub(crate) use file::{is_junk_file, unreadable};
pub use scripts::HOOKS;
pub(crate) use scripts::ScriptFile;
pub use tree::{FileTree, PlacedFile, Suffixes};

use crate::checkout::Checkout;
use crate::declare::LayerFile;
use imprint_data::diagnostic::{Diagnostic, Diagnostics, SourceFile};
use imprint_data::fingerprint::Fingerprint;
use imprint_data::typed::{Input, References, deserialize_valid_parts};
use imprint_data::yaml::{self, Dialect};
use imprint_format::Digest;
use std::path::Path;
use std::sync::{Arc, OnceLock};

/// What a layer is for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LayerKind {
    Role(Arc<str>),
    Os,
    /// It is for one host alone.
    Host,
    Other,
}

/// One level of a host's configuration, such as `common`, a role or the host's own.
pub struct Layer {
    /// Such as `roles/web`. It is a relative path, and unique among a host's layers.
    pub name: Arc<str>,
    pub kind: LayerKind,
    /// It belongs to one environment, and not to the host as a whole.
    pub per_environment: bool,
    pub declared: LayerFile,
    pub data: LayerData,
    /// What is wrong with the declarations. [`Contents::problems`] has the rest.
    pub problems: Diagnostics,
    /// The problems may hide roles that the layer gives or takes.
    pub roles_uncertain: bool,
    source: Option<Arc<SourceFile>>,
    folder: Option<Folder>,
    contents: OnceLock<Box<Contents>>,
    digest: OnceLock<Result<Digest, Diagnostic>>,
}

/// Where a layer's `root/`, `scripts/` and sources are.
pub struct Folder {
    pub site: Arc<Path>,
    pub checkout: Arc<Checkout>,
    pub path: String,
    /// Every file in `root/` must end in `.whole` or `.part`.
    pub endings_required: bool,
}

/// What a layer's folder holds.
#[derive(Default)]
pub struct Contents {
    pub tree: FileTree,
    /// What `root/` holds, sorted by path.
    pub root: Vec<PlacedFile>,
    /// What git ignores in `root/`. Such a file is shipped only if `files` declares its path.
    pub ignored: Vec<PlacedFile>,
    pub scripts: Vec<ScriptFile>,
    pub problems: Diagnostics,
}

impl Layer {
    /// Parses a layer. `source` is its YAML file, if it has one.
    pub fn read(
        name: &str,
        kind: LayerKind,
        source: Result<Option<Arc<SourceFile>>, Diagnostic>,
        folder: Option<Folder>,
    ) -> Self {
        let mut problems = Diagnostics::new();
        let source = problems.ok_or_report(source).flatten();
        let node = source
            .as_ref()
            .and_then(|source| problems.ok_or_report(yaml::parse(source, Dialect::Native)));
        let declared = node.and_then(|node| {
            deserialize_valid_parts(&Input::Yaml(node), References::Literal, &[], &mut problems)
        });
        let unread = declared.is_none() && problems.has_errors();
        let mut declared: LayerFile = declared.unwrap_or_default();
        problems.append(std::mem::take(&mut declared.assign.problems));
        problems.append(std::mem::take(&mut declared.exclude.problems));
        problems.extend(misplaced_keys(&declared, &kind));
        let roles_uncertain = problems.has_errors();
        problems.append(declared.take_problems());
        let mut data = LayerData::compile(&declared, &mut problems);
        data.incomplete |= unread;

        Self {
            name: name.into(),
            kind,
            per_environment: false,
            declared,
            data,
            problems,
            roles_uncertain,
            source,
            folder,
            contents: OnceLock::new(),
            digest: OnceLock::new(),
        }
    }

    /// Builds a layer for a layout with a syntax of its own. `declared` finds its sources in
    /// `contents`, and `origin` must change whenever `declared` does.
    pub fn from_parts(
        name: &str,
        kind: LayerKind,
        declared: LayerFile,
        contents: Contents,
        origin: Digest,
    ) -> Self {
        let mut layer = Self::read(name, kind, Ok(None), None);
        layer.data = LayerData::compile(&declared, &mut layer.problems);
        layer.declared = declared;
        layer.source = Some(SourceFile::new(name, origin.to_string()));
        layer.contents = Box::new(contents).into();
        layer
    }

    /// The role that it belongs to, if any.
    pub fn role(&self) -> Option<&Arc<str>> {
        match &self.kind {
            LayerKind::Role(role) => Some(role),
            _ => None,
        }
    }

    /// The path of its YAML file within the site.
    pub fn file_name(&self) -> Option<&str> {
        self.source.as_deref().map(SourceFile::path)
    }

    /// Its files and scripts. The first call reads its folder.
    pub fn contents(&self) -> &Contents {
        self.contents.get_or_init(|| {
            self.folder
                .as_ref()
                .map(|folder| self.read_folder(folder))
                .unwrap_or_default()
                .into()
        })
    }

    /// Whether it is of a FLACM tree, where any later whole file may replace a part.
    pub fn follows_flacm(&self) -> bool {
        self.folder.as_ref().is_some_and(|it| it.endings_required)
    }

    fn read_folder(&self, folder: &Folder) -> Contents {
        let mut problems = Diagnostics::new();
        // These folders hold layers of their own, whose changes must not count as this layer's.
        let skipped: &[&str] = if self.role().is_some() {
            &[]
        } else {
            &["roles", "hosts"]
        };
        let mut tree = FileTree::read(&folder.site, &folder.path, skipped, &mut problems);
        let ignored = folder.split_off_ignored(&mut tree, &mut problems);
        let naming = if self.follows_flacm() {
            Naming::Flacm
        } else {
            Naming::BySuffix
        };
        let root = tree.place("root", None, naming, &mut problems);
        for PlacedFile { file, suffixes, .. } in root.iter().filter(|_| folder.endings_required) {
            if matches!(file.body, FileContent::Disk { .. }) && !suffixes.whole && !suffixes.part {
                let problem = Diagnostic::error("a file in root/ must end in `.whole` or `.part`")
                    .in_file(&*file.name);
                problems
                    .push(problem.help("`.whole` replaces the file, and `.part` adds to its end"));
            }
        }
        let scripts = scripts::find(&folder.site, &tree, self.role().is_some(), &mut problems);
        let ignored_root = ignored.place("root", None, Naming::BySuffix, &mut Diagnostics::new());
        // A `source` may still name them.
        tree.files.extend(ignored.files);
        Contents {
            tree,
            root,
            ignored: ignored_root,
            scripts,
            problems,
        }
    }

    /// A hash of all that the layer can give to a host.
    pub fn digest(&self) -> Result<Digest, Diagnostic> {
        let compute = || {
            let mut fingerprint = Fingerprint::new();
            fingerprint
                .text(&self.name)
                .text(self.source.as_ref().map_or("", |source| source.text()));
            let contents = self.contents();
            if contents.problems.has_errors() {
                return Err(Diagnostic::error("the layer has errors").in_file(&*self.name));
            }
            // The tree does not say which of its files git ignores, and these two do.
            for placed in &contents.ignored {
                fingerprint.tag(b'i').text(&placed.file.name);
            }
            for script in &contents.scripts {
                fingerprint.tag(b's').text(&script.name);
            }
            for name in contents.tree.unread_extras.keys() {
                fingerprint.tag(b'u').text(name);
            }
            self.hash_files(&mut fingerprint, None)?;
            Ok(fingerprint.finish())
        };
        self.digest.get_or_init(compute).clone()
    }

    /// Hashes the files of its folder, but for the one whose path in the site is `except`. A link
    /// counts with what it points to, even in `root/`, since a template or `source` can follow it.
    pub fn hash_files(
        &self,
        fingerprint: &mut Fingerprint,
        except: Option<&str>,
    ) -> Result<(), Diagnostic> {
        let tree = &self.contents().tree;
        let all = tree.files.iter().chain(&tree.extras);
        for (name, file) in all.filter(|(_, file)| Some(&*file.name) != except) {
            fingerprint
                .text(name)
                .digest(file.digest()?)
                .flag(file.executable);
            if let (FileContent::Symlink(_), Some(folder)) = (&file.body, &self.folder)
                && let Ok(target) = file.followed(&folder.site)
            {
                fingerprint.digest(target.digest()?).flag(target.executable);
            }
        }
        Ok(())
    }
}

impl Folder {
    /// Takes what git ignores in `root/` and `scripts/` out of `tree`.
    fn split_off_ignored(&self, tree: &mut FileTree, problems: &mut Diagnostics) -> FileTree {
        if self.checkout.ignored().next().is_none() {
            return FileTree::default();
        }
        // The layer's folder and those directly in it may be links, and git knows only real paths.
        let real = |name: &str| within_site(&self.site, &format!("{}/{name}", self.path)).ok();
        let folders = ["root", "scripts"].map(|name| (name, real(name)));
        let ignored = tree.split_off_ignored(|name| {
            folders.iter().any(|(top, real)| {
                let rest = Path::new(name).strip_prefix(top).ok();
                let path = real.as_ref().zip(rest).map(|(real, rest)| real.join(rest));
                path.is_some_and(|path| self.checkout.ignores(&path))
            })
        });
        if !ignored.files.is_empty() && real("").is_some_and(|it| self.checkout.ignores(&it)) {
            let problem = Diagnostic::warning(
                "git ignores all of this layer, so its files and scripts are not shipped",
            );
            problems.push(
                problem
                    .in_file(&*self.path)
                    .help("`git add --force` it, or make it a submodule"),
            );
        }
        ignored
    }
}

/// Keys that would be ignored in this kind of layer.
fn misplaced_keys(declared: &LayerFile, kind: &LayerKind) -> Vec<Diagnostic> {
    let host = *kind == LayerKind::Host;
    let role = matches!(kind, LayerKind::Role(_));
    let hosts_only = "only a host can have it";
    let use_has = "a role includes other roles with `has`";
    let keys = [
        (
            "os",
            declared.os.as_ref().map(|it| &it.span),
            host,
            hosts_only,
        ),
        (
            "environment",
            declared.environment.as_ref().map(|it| &it.span),
            host,
            hosts_only,
        ),
        (
            "domain",
            declared.domain.as_ref().map(|it| &it.span),
            host,
            hosts_only,
        ),
        (
            "facts",
            declared.facts.as_ref().map(|it| &it.0.span),
            host,
            hosts_only,
        ),
        (
            "renamed_from",
            declared.renamed_from.first().map(|it| &it.span),
            role,
            "only a role or a step can have it",
        ),
        (
            "with",
            declared.with.first().map(|it| &it.span),
            host,
            hosts_only,
        ),
        (
            "roles",
            declared.roles.first().map(|it| &it.span),
            !role,
            use_has,
        ),
        (
            "assign",
            declared.assign.all.first().map(|it| &it.role.span),
            !role,
            use_has,
        ),
        (
            "has",
            declared.has.first().map(|it| &it.span),
            role || *kind == LayerKind::Os,
            "give roles with `roles`",
        ),
        (
            "max_unavailable",
            declared.max_unavailable.as_ref().map(|it| &it.span),
            role,
            "only a role can have it",
        ),
    ];
    let misplaced = keys
        .into_iter()
        .filter(|(_, span, allowed, _)| span.is_some() && !allowed);
    misplaced
        .map(|(key, span, _, help)| {
            Diagnostic::error(format!("`{key}` has no meaning in this layer"))
                .at(span)
                .help(help)
        })
        .collect()
}
