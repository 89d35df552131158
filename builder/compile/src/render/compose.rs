//! Lays the files of `root/` and the declared ones over each other, layer by layer.

use super::draft::{Contribution, Effect, Part, PathDraft};
use super::sources;
use super::{PathKind, Statement};
use crate::arguments::check_account_name;
use imprint_data::diagnostic::{Diagnostic, Diagnostics, Span};
use imprint_data::typed::Mode;
use imprint_format::HostPath;
use imprint_format::entry::{Entry, EntryKind};
use imprint_site::classify::HostScope;
use imprint_site::declare::{Dir, File};
use imprint_site::layer::Naming;
use imprint_site::layer::{FileContent, Layer, PlacedFile, SiteFile, Suffixes};
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

pub(crate) type PathDrafts = BTreeMap<HostPath, PathDraft>;

pub(crate) fn compose(
    root: &Path,
    scope: &HostScope,
    statements: &[Statement],
    problems: &mut Diagnostics,
) -> PathDrafts {
    let mut composer = Composer {
        root,
        scope,
        drafts: PathDrafts::new(),
        problems,
    };
    for layer in scope.active_layers() {
        for placed in &layer.contents().root {
            composer.place(layer, placed, None);
        }
        let is_declared = |placed: &&PlacedFile| {
            let mut about_it = statements.iter().filter(|it| it.path == placed.path);
            about_it.any(|it| it.file().is_some())
        };
        for placed in layer.contents().ignored.iter().filter(is_declared) {
            composer.place(layer, placed, None);
        }
        for (position, statement) in statements
            .iter()
            .enumerate()
            .filter(|(_, it)| Arc::ptr_eq(&it.layer, layer))
        {
            let stated = match &statement.subject {
                PathKind::File(file) | PathKind::Crontab(file) | PathKind::Program(file) => {
                    composer.file(position, statement, file)
                }
                PathKind::Dir(dir) => composer.dir(position, statement, dir),
            };
            composer.problems.ok_or_report(stated);
        }
    }
    composer.drafts
}

struct Composer<'a> {
    root: &'a Path,
    scope: &'a HostScope,
    drafts: PathDrafts,
    problems: &'a mut Diagnostics,
}

impl Composer<'_> {
    fn draft(&mut self, path: &HostPath) -> &mut PathDraft {
        self.drafts
            .entry(path.clone())
            .or_insert_with(|| PathDraft::new(path.clone()))
    }

    /// `declared` is the position and place of the `dirs` statement that the file comes by.
    fn place(&mut self, layer: &Arc<Layer>, placed: &PlacedFile, declared: Option<(usize, &Span)>) {
        let PlacedFile {
            path,
            file,
            suffixes,
        } = placed;
        let by = |effect| Contribution::new(layer, effect, Some(file), declared.map(|it| it.1));
        let statement = declared.map(|it| it.0);
        let part = || Part {
            file: Some(file.clone()),
            suffixes: *suffixes,
            statement,
            role: layer.role().cloned(),
        };
        let draft = self.draft(path);
        match &file.body {
            FileContent::Symlink(target) => draft.replace(
                EntryKind::Symlink(target.clone()),
                None,
                by(Effect::Symlink),
            ),
            FileContent::Folder => draft.replace(EntryKind::Directory, None, by(Effect::Directory)),
            _ if suffixes.part => {
                let appended = draft.append(part(), by(Effect::Part));
                self.problems.ok_or_report(appended);
            }
            _ => draft.replace(EntryKind::File, Some(part()), by(Effect::Whole)),
        }
    }

    fn file(
        &mut self,
        position: usize,
        statement: &Statement,
        file: &File,
    ) -> Result<(), Diagnostic> {
        let Statement { layer, span, .. } = statement;
        // A validator is an action of its own.
        let File {
            ref source,
            ref content,
            ref link,
            append,
            verbatim,
            absent,
            mode,
            ref owner,
            ref group,
            validate: _,
            early,
            keep,
        } = *file;
        let absent = absent == Some(true);
        if [absent, link.is_some(), source.is_some(), content.is_some()]
            .iter()
            .filter(|it| **it)
            .count()
            > 1
        {
            return Err(Diagnostic::error(
                "a file has only one of `source`, `content`, `link` and `absent`",
            )
            .at(span));
        }
        let source = source
            .as_ref()
            .map(|name| sources::file(self.root, self.scope, layer.role(), name))
            .transpose()?;
        let mut suffixes = match &source {
            Some(source) if verbatim != Some(true) => Suffixes::of(&source.name).1,
            _ => Suffixes::default(),
        };
        let is_crontab = matches!(statement.subject, PathKind::Crontab(_));
        suffixes.template |= is_crontab;
        suffixes.part = append.unwrap_or(suffixes.part);
        // Hosts with different values share a plan, so `content` is compared as it was written,
        // with its references unresolved.
        let stated = match (&statement.item, content) {
            (Some(_), _) => Some(span.to_string().into()),
            (None, Some(content)) if statement.per_host => Some(content.span.text().into()),
            (None, Some(content)) => Some(content.value.clone()),
            (None, None) => link.clone().map(Into::into),
        };
        let by = |effect| Contribution {
            stated: stated.clone(),
            ..Contribution::new(layer, effect, source.as_ref(), Some(span))
        };
        let part = Part {
            file: source.clone(),
            suffixes,
            statement: Some(position),
            role: layer.role().cloned(),
        };
        // The layer that states the mode has not seen a template that a later one puts in its place.
        let is_unforeseen = source
            .as_ref()
            .is_some_and(|source| !suffixes.encrypted && comes_after(self.scope, source, layer));
        let draft = self.fresh_draft(statement);
        match link {
            _ if absent => draft.replace(EntryKind::Absent, None, by(Effect::Absent)),
            Some(target) if target.is_empty() || target.contains('\0') => {
                return Err(Diagnostic::error("a link's target cannot be empty").at(span));
            }
            Some(target) => draft.replace(
                EntryKind::Symlink(target.clone()),
                None,
                by(Effect::Symlink),
            ),
            None if source.is_none() && content.is_none() => draft.record(by(Effect::Attributes)),
            None if suffixes.part => draft.append(part, by(Effect::Part))?,
            None => draft.replace(EntryKind::File, Some(part), by(Effect::Whole)),
        }
        let foreseen = draft.parts.len().saturating_sub(is_unforeseen.into());
        draft.note_mode(mode, statement, foreseen);
        draft.is_crontab |= is_crontab;
        draft.entry.executable |= matches!(statement.subject, PathKind::Program(_));
        Attributes::new(mode, owner, group, early, keep)
            .check(span)?
            .apply(&mut draft.entry);
        Ok(())
    }

    fn dir(&mut self, position: usize, statement: &Statement, dir: &Dir) -> Result<(), Diagnostic> {
        let Statement {
            layer, span, path, ..
        } = statement;
        let Dir {
            ref source,
            verbatim,
            mode,
            file_mode,
            ref owner,
            ref group,
            atomic,
            early,
            keep,
        } = *dir;
        let attributes = Attributes::new(mode, owner, group, early, keep).check(span)?;
        let folder = || Contribution::new(layer, Effect::Directory, None, Some(span));
        let draft = self.fresh_draft(statement);
        draft.replace(EntryKind::Directory, None, folder());
        attributes.apply(&mut draft.entry);
        draft.note_mode(mode, statement, 0);
        if let Some(atomic) = atomic {
            draft.entry.kind = if atomic {
                EntryKind::AtomicDirectory
            } else {
                EntryKind::Directory
            };
        }
        let Some(source) = source else {
            return Ok(());
        };
        let (tree, source) = sources::folder(self.scope, layer.role(), source)?;
        let mut folders = std::collections::BTreeSet::new();
        let naming = if verbatim == Some(true) {
            Naming::Verbatim
        } else {
            Naming::BySuffix
        };
        for placed in tree.place(source, Some(path), naming, self.problems) {
            self.place(layer, &placed, Some((position, span)));
            let draft = self.draft(&placed.path);
            let mode = if draft.entry.kind.is_directory() {
                mode
            } else {
                file_mode
            };
            Attributes { mode, ..attributes }.apply(&mut draft.entry);
            // It is stated for the folder's files at large, and for no secret among them.
            draft.note_mode(mode, statement, 0);
            let between = std::iter::successors(placed.path.parent(), HostPath::parent);
            folders.extend(between.take_while(|above| above != path));
        }
        for path in folders {
            let draft = self.draft(&path);
            // One that is declared in its own right keeps its own owner and mode.
            if !draft.entry.kind.is_directory() {
                draft.replace(EntryKind::Directory, None, folder());
                attributes.apply(&mut draft.entry);
                draft.note_mode(mode, statement, 0);
            }
        }
        Ok(())
    }

    /// `~PATH` forgets the owner, mode and flags that earlier layers gave.
    fn fresh_draft(&mut self, statement: &Statement) -> &mut PathDraft {
        let draft = self.draft(&statement.path);
        if statement.replaces {
            let Entry {
                path,
                kind,
                layers,
                executable,
                ..
            } = draft.entry.clone();
            draft.entry = Entry {
                layers,
                executable,
                ..Entry::new(path, kind)
            };
            draft.open_mode = None;
        }
        draft
    }
}

/// Whether `file` lies in a layer that is more specific than `layer`.
pub(super) fn comes_after(scope: &HostScope, file: &Arc<SiteFile>, layer: &Arc<Layer>) -> bool {
    let layers = scope.layers.iter();
    let mut later = layers.skip_while(|it| !Arc::ptr_eq(it, layer)).skip(1);
    later.any(|it| {
        let within = file.name.strip_prefix(&*it.name);
        within
            .and_then(|name| it.contents().tree.files.get(name.strip_prefix('/')?))
            .is_some_and(|own| Arc::ptr_eq(own, file))
    })
}

#[derive(Clone, Copy)]
struct Attributes<'a> {
    mode: Option<Mode>,
    owner: Option<&'a str>,
    group: Option<&'a str>,
    early: Option<bool>,
    keep: Option<bool>,
}

impl<'a> Attributes<'a> {
    fn new(
        mode: Option<Mode>,
        owner: &'a Option<String>,
        group: &'a Option<String>,
        early: Option<bool>,
        keep: Option<bool>,
    ) -> Self {
        let pair = owner.as_deref().and_then(|owner| owner.split_once(':'));
        let owner = pair
            .map(|it| it.0)
            .or(owner.as_deref())
            .filter(|name| !name.is_empty());
        Self {
            mode,
            owner,
            group: group
                .as_deref()
                .or(pair.map(|it| it.1))
                .filter(|name| !name.is_empty()),
            early,
            keep,
        }
    }

    fn check(self, span: &Span) -> Result<Self, Diagnostic> {
        let mut names = self.owner.into_iter().chain(self.group);
        names
            .try_for_each(|name| check_account_name(name, span))
            .map(|()| self)
    }

    fn apply(self, entry: &mut Entry) {
        entry.mode = self.mode.map(|mode| mode.0).or(entry.mode);
        entry.owner = self.owner.map(Arc::from).or(entry.owner.take());
        entry.group = self.group.map(Arc::from).or(entry.group.take());
        entry.early = self.early.unwrap_or(entry.early);
        entry.keep = self.keep.unwrap_or(entry.keep);
    }
}
