//! What a layer declares about one path.

use super::Lowering;
use imprint_data::diagnostic::{Diagnostic, Span};
use imprint_data::fingerprint::Fingerprint;
use imprint_data::typed::{Data, Spanned};
use imprint_data::value::Value;
use imprint_format::HostPath;
use imprint_format::action::Validator;
use imprint_site::declare::{Dir, File, Named};
use imprint_site::layer::Layer;
use indexmap::IndexMap;
use std::hash::Hash;
use std::sync::Arc;

pub struct Statement {
    pub layer: Arc<Layer>,
    pub span: Span,
    pub path: HostPath,
    pub subject: Subject,
    pub(crate) item: Option<Value>,
    pub(crate) replaces: bool,
    pub(crate) per_host: bool,
}

pub enum Subject {
    File(Arc<File>),
    /// Always a template.
    Crontab(Arc<File>),
    /// Always executable.
    Program(Arc<File>),
    Dir(Arc<Dir>),
}

impl Statement {
    pub(super) fn new<T>(
        layer: &Arc<Layer>,
        named: &Named<T>,
        path: &str,
        subject: Subject,
    ) -> Result<Self, Diagnostic> {
        let Named {
            span,
            item,
            replaces,
            per_host,
            ..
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
            Subject::File(file) | Subject::Crontab(file) | Subject::Program(file) => Some(file),
            Subject::Dir(_) => None,
        }
    }

    pub(crate) fn content(&self) -> Option<&Data> {
        self.file()?.content.as_ref()
    }

    /// All that bears on a plan, which leaves out the values of `content` and `item`.
    pub(crate) fn identify(&self, print: &mut Fingerprint) {
        fn text(source: &Option<Spanned<String>>) -> Option<&String> {
            source.as_deref()
        }
        (
            &self.path,
            self.span.range(),
            std::mem::discriminant(&self.subject),
        )
            .hash(print);
        match &self.subject {
            Subject::File(it) | Subject::Crontab(it) | Subject::Program(it) => {
                (
                    text(&it.source),
                    it.content.is_some(),
                    &it.link,
                    it.append,
                    it.verbatim,
                    it.absent,
                )
                    .hash(print);
                (it.mode, &it.owner, &it.group, it.early, it.keep).hash(print);
            }
            Subject::Dir(it) => {
                (
                    text(&it.source),
                    it.verbatim,
                    it.mode,
                    it.file_mode,
                    &it.owner,
                    &it.group,
                    it.atomic,
                    it.early,
                    it.keep,
                )
                    .hash(print);
            }
        }
    }
}

/// A folder may be written with a slash at its end.
pub(crate) fn host_path(text: &str, span: &Span) -> Result<HostPath, Diagnostic> {
    let trimmed = text
        .strip_suffix('/')
        .filter(|it| !it.is_empty())
        .unwrap_or(text);
    trimmed
        .parse()
        .map_err(|why: imprint_format::FormatError| Diagnostic::error(why.to_string()).at(span))
}

/// The `dirs` and then the `files` of one layer.
pub(crate) fn declared_paths(
    layer: &Arc<Layer>,
    values: &imprint_site::resolve::Values,
    problems: &mut imprint_data::diagnostic::Diagnostics,
) -> Vec<Statement> {
    let dirs = layer.declared.dirs.evaluate(values, problems);
    let files = layer.declared.files.evaluate(values, problems);
    let dirs = dirs
        .iter()
        .map(|it| Statement::new(layer, it, &it.name, Subject::Dir(it.body.clone())));
    let files = files
        .iter()
        .map(|it| Statement::new(layer, it, &it.name, Subject::File(it.body.clone())));
    dirs.chain(files)
        .filter_map(|statement| problems.keep(statement))
        .collect()
}

impl Lowering<'_> {
    pub(super) fn statements(&mut self) -> Vec<Statement> {
        let (context, mut all) = (self.context, Vec::new());
        for layer in context.scope().active_layers() {
            all.extend(declared_paths(layer, &context.values, self.problems));
        }
        all.extend(self.crontabs());
        all
    }

    fn crontabs(&mut self) -> Vec<Statement> {
        let prefix = self
            .context
            .scope()
            .environment
            .as_deref()
            .unwrap_or("imprint");
        let merged = self.merge(|declared| &declared.crontabs, |_, name| name.clone());
        let present = merged.values().filter(|it| it.body.absent != Some(true));
        let statements = present.map(|it| {
            let default = || Spanned {
                value: format!("cron.{}", it.last.name),
                span: it.last.span.clone(),
            };
            let file = File {
                source: it.body.source.clone().or_else(|| Some(default())),
                ..File::default()
            };
            let name = format!("{prefix}-{}", it.last.name);
            if name.contains('/') {
                return Err(
                    Diagnostic::error("a crontab's name cannot have a slash").at(&it.last.span)
                );
            }
            Statement::new(
                &it.layer,
                &it.last,
                &format!("/etc/cron.d/{name}"),
                Subject::Crontab(file.into()),
            )
        });
        statements
            .filter_map(|statement| self.problems.keep(statement))
            .collect()
    }

    /// The last one declared for each path that is still to be there.
    pub(super) fn validators(&mut self, statements: &[Statement]) -> Vec<Validator> {
        let mut by_path = IndexMap::new();
        for statement in statements {
            let Some(file) = statement.file() else {
                continue;
            };
            if statement.replaces || file.absent == Some(true) {
                by_path.shift_remove(&statement.path);
            }
            by_path.extend(
                file.validate
                    .as_ref()
                    .map(|run| (&statement.path, (&statement.layer, run))),
            );
        }
        let lower = |(path, (layer, run)): (&HostPath, (&Arc<Layer>, _))| {
            let run = self.command(run, true);
            Some(Validator {
                layer: layer.name.clone(),
                path: path.clone(),
                run: self.problems.keep(run)?,
            })
        };
        by_path.into_iter().filter_map(lower).collect()
    }
}
