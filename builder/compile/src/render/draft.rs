//! What the layers declare about one path, built up from the most general to the most specific.

use super::Statement;
use imprint_data::diagnostic::{Diagnostic, Span};
use imprint_data::typed::Mode;
use imprint_format::HostPath;
use imprint_format::entry::{Entry, EntryKind};
use imprint_site::classify::HostScope;
use imprint_site::layer::{Layer, SiteFile, Suffixes};
use std::sync::Arc;

/// One path's entry, and how the layers arrived at it.
pub struct PathDraft {
    pub entry: Entry,
    /// What its bytes are made of: the last whole file, and the parts after it.
    pub parts: Vec<Part>,
    /// Every layer's contribution, in order.
    pub history: Vec<Contribution>,
    pub is_crontab: bool,
    /// Where the entry's mode is stated, if that lets everyone read.
    pub open_mode: Option<OpenMode>,
}

/// A stated mode that lets everyone read.
#[derive(Clone)]
pub struct OpenMode {
    pub layer: Arc<Layer>,
    pub span: Span,
    /// How many of the file's parts it was stated for. A later one may not be a secret.
    pub parts: usize,
}

/// One piece of a file's content.
#[derive(Clone)]
pub struct Part {
    /// Without one, the bytes are the `content` of the statement.
    pub file: Option<Arc<SiteFile>>,
    pub suffixes: Suffixes,
    /// The position of the statement whose `content` or `item` it needs.
    pub statement: Option<usize>,
    pub role: Option<Arc<str>>,
}

/// What one layer did to a path.
pub struct Contribution {
    pub layer: Arc<Layer>,
    pub effect: Effect,
    pub file: Option<Arc<SiteFile>>,
    /// The declaration, unless it is a file of `root/`.
    pub span: Option<Span>,
    /// A later layer replaced it.
    pub replaced: bool,
    /// The content or link target that a declaration gives, to tell whether two give the same.
    pub stated: Option<imprint_data::value::Value>,
}

/// The kinds of contribution.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    Whole,
    Part,
    Symlink,
    Directory,
    Absent,
    /// Only an owner, a mode or the like.
    Attributes,
}

impl Effect {
    fn replaces(self) -> bool {
        !matches!(self, Self::Part | Self::Attributes)
    }
}

impl Contribution {
    /// A contribution that nothing has replaced yet.
    pub fn new(
        layer: &Arc<Layer>,
        effect: Effect,
        file: Option<&Arc<SiteFile>>,
        span: Option<&Span>,
    ) -> Self {
        Self {
            layer: layer.clone(),
            effect,
            file: file.cloned(),
            span: span.cloned(),
            replaced: false,
            stated: None,
        }
    }

    /// `FILE:LINE` of the declaration, else the file.
    pub fn place(&self) -> String {
        match (&self.span, &self.file) {
            (Some(span), _) => span.place(),
            (None, Some(file)) => file.name.to_string(),
            (None, None) => self.layer.name.to_string(),
        }
    }

    pub(crate) fn locate(&self, problem: Diagnostic) -> Diagnostic {
        problem.in_file(self.place()).at(self.span.as_ref())
    }

    fn gives_the_same_as(&self, other: &Self) -> bool {
        let digest = |it: &Self| {
            it.file
                .as_ref()
                .filter(|_| it.effect != Effect::Directory)
                .map(|file| file.digest().ok())
        };
        self.effect == other.effect && self.stated == other.stated && digest(self) == digest(other)
    }
}

impl PathDraft {
    /// An empty draft. Until a layer gives a whole file, its parts are appended to the host's own
    /// file.
    pub fn new(path: HostPath) -> Self {
        Self {
            entry: Entry::new(path, EntryKind::Append),
            parts: Vec::new(),
            history: Vec::new(),
            is_crontab: false,
            open_mode: None,
        }
    }

    /// Notes that `statement` gives `mode`, for the first so many `parts`.
    pub(crate) fn note_mode(&mut self, mode: Option<Mode>, statement: &Statement, parts: usize) {
        if let Some(mode) = mode {
            self.open_mode = (mode.0 & 0o004 != 0).then(|| OpenMode {
                layer: statement.layer.clone(),
                span: statement.span.clone(),
                parts,
            });
        }
    }

    /// Adds to the history, and leaves the content as it is.
    pub fn record(&mut self, contribution: Contribution) {
        if !self.entry.layers.contains(&contribution.layer.name) {
            self.entry.layers.push(contribution.layer.name.clone());
        }
        self.history.push(contribution);
    }

    /// Replaces the content. A folder over a folder changes nothing.
    pub fn replace(&mut self, kind: EntryKind, part: Option<Part>, contribution: Contribution) {
        if kind.is_directory() && self.entry.kind.is_directory() {
            return self.record(contribution);
        }
        self.history
            .iter_mut()
            .filter(|it| it.effect != Effect::Attributes)
            .for_each(|it| it.replaced = true);
        self.entry.executable = part
            .iter()
            .flat_map(|part| &part.file)
            .any(|file| file.executable);
        self.entry.kind = kind;
        self.parts = part.into_iter().collect();
        if let Some(mode) = &mut self.open_mode {
            mode.parts = 0;
        }
        self.record(contribution);
    }

    /// Adds a part. It fails on a link or folder.
    pub fn append(&mut self, part: Part, contribution: Contribution) -> Result<(), Diagnostic> {
        match self.entry.kind {
            EntryKind::File | EntryKind::Append => {}
            EntryKind::Absent => self.entry.kind = EntryKind::File,
            _ => {
                let message = format!(
                    "cannot append to {}, which an earlier layer makes a link or folder",
                    self.entry.path
                );
                return Err(contribution.locate(Diagnostic::error(message)));
            }
        }
        self.parts.push(part);
        self.record(contribution);
        Ok(())
    }

    /// The last contribution that says what the path holds.
    pub(crate) fn provider(&self) -> Option<&Contribution> {
        self.history
            .iter()
            .rfind(|it| it.effect != Effect::Attributes)
    }

    /// The error if a part is replaced, but not by a layer that may override the part's own.
    pub(crate) fn dropped_part(&self, scope: &HostScope) -> Option<Diagnostic> {
        let mut parts = self.history.iter().enumerate().filter(|(_, it)| {
            it.effect == Effect::Part && it.replaced && !it.layer.follows_flacm()
        });
        let (part, whole) = parts.find_map(|(position, part)| {
            let is_accident = |whole: &Contribution| {
                let roles = part.layer.role().zip(whole.layer.role());
                (whole.effect == Effect::Whole && Arc::ptr_eq(&part.layer, &whole.layer))
                    || roles.is_some_and(|(one, other)| !scope.related(one, other))
            };
            let mut later = self.history[position..]
                .iter()
                .filter(|it| it.effect.replaces());
            let whole = later.clone().next()?;
            later.all(is_accident).then_some((part, whole))
        })?;
        let help = match part.layer.role().zip(whole.layer.role()) {
            Some((one, other)) if one != other => format!(
                "to add the part, give `{one}` `has: [{other}]`; to drop it, give `{other}` `has: [{one}]`"
            ),
            _ => "move the part's text into the whole file, or remove the part".to_owned(),
        };
        let message = format!(
            "this part would be dropped, since {} replaces {}",
            whole.place(),
            self.entry.path
        );
        Some(part.locate(Diagnostic::error(message)).help(help))
    }

    /// The error if two unrelated roles give the path differently. Which one wins must not depend
    /// on the order in which a host lists them.
    pub(crate) fn conflict(&self, scope: &HostScope) -> Option<Diagnostic> {
        let wholes = || self.history.iter().filter(|it| it.effect.replaces());
        let winner = wholes().next_back()?;
        let role = winner.layer.role()?;
        let related = |one: &Arc<str>, other: &Contribution| {
            other
                .layer
                .role()
                .is_none_or(|other| scope.related(one, other))
        };
        let (other, loser) = wholes().enumerate().find_map(|(position, earlier)| {
            let other = earlier.layer.role()?;
            let settled = wholes()
                .skip(position + 1)
                .any(|later| related(other, later));
            (!settled && !std::ptr::eq(earlier, winner) && !earlier.gives_the_same_as(winner))
                .then_some((other, earlier))
        })?;
        let problem = Diagnostic::error(format!(
            "roles `{other}` and `{role}` both give {}, differently",
            self.entry.path
        ));
        let help = "make one a `.part`, let one role include the other with `has`, or give the file in a more specific layer";
        Some(
            winner
                .locate(problem)
                .note(format!("the other is {}", loser.place()))
                .help(help),
        )
    }
}
