//! What a layer declares about one path.

use crate::arguments::host_path;
use imprint_data::diagnostic::{Diagnostic, Span};
use imprint_data::fingerprint::Fingerprint;
use imprint_data::typed::{Data, Spanned};
use imprint_data::value::Value;
use imprint_format::HostPath;
use imprint_site::declare::{Dir, File, Named};
use imprint_site::layer::Layer;
use std::hash::Hash;
use std::sync::Arc;

pub(crate) struct Statement {
    pub layer: Arc<Layer>,
    pub span: Span,
    pub path: HostPath,
    pub subject: PathKind,
    pub item: Option<Value>,
    pub replaces: bool,
    pub per_host: bool,
}

pub(crate) enum PathKind {
    File(Arc<File>),
    /// Always a template.
    Crontab(Arc<File>),
    /// Always executable.
    Program(Arc<File>),
    Dir(Arc<Dir>),
}

impl Statement {
    pub(crate) fn new<T>(
        layer: &Arc<Layer>,
        named: &Named<T>,
        path: &str,
        subject: PathKind,
    ) -> Result<Self, Diagnostic> {
        let Named {
            name: _,
            body: _,
            span,
            item,
            replaces,
            per_host,
        } = named;
        let path = host_path(path, span)?;
        Ok(Self {
            layer: layer.clone(),
            span: span.clone(),
            path,
            subject,
            item: item.clone(),
            replaces: *replaces,
            per_host: *per_host,
        })
    }

    pub(crate) fn file(&self) -> Option<&File> {
        match &self.subject {
            PathKind::File(file) | PathKind::Crontab(file) | PathKind::Program(file) => Some(file),
            PathKind::Dir(_) => None,
        }
    }

    pub(crate) fn content(&self) -> Option<&Data> {
        self.file()?.content.as_ref()
    }

    /// Hashes all that affects a file plan, which leaves out the values of `content` and `item`.
    pub(crate) fn hash_into(&self, fingerprint: &mut Fingerprint) {
        fn text(source: &Option<Spanned<String>>) -> Option<&String> {
            source.as_deref()
        }
        (
            &self.path,
            self.span.range(),
            std::mem::discriminant(&self.subject),
        )
            .hash(fingerprint);
        match &self.subject {
            PathKind::File(file) | PathKind::Crontab(file) | PathKind::Program(file) => {
                // A validator is an action of its own, and no part of the plan.
                let File {
                    source,
                    content,
                    link,
                    append,
                    verbatim,
                    absent,
                    mode,
                    owner,
                    group,
                    validate: _,
                    early,
                    keep,
                } = &**file;
                (
                    text(source),
                    content.is_some(),
                    link,
                    append,
                    verbatim,
                    absent,
                )
                    .hash(fingerprint);
                (mode, owner, group, early, keep).hash(fingerprint);
            }
            PathKind::Dir(dir) => {
                let Dir {
                    source,
                    verbatim,
                    mode,
                    file_mode,
                    owner,
                    group,
                    atomic,
                    early,
                    keep,
                } = &**dir;
                (
                    text(source),
                    verbatim,
                    mode,
                    file_mode,
                    owner,
                    group,
                    atomic,
                    early,
                    keep,
                )
                    .hash(fingerprint);
            }
        }
    }
}
