//! Files, folders and crontabs, which become statements about paths, and their validators.

use super::Lowering;
use crate::render::{PathKind, Statement};
use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use imprint_data::typed::Spanned;
use imprint_format::HostPath;
use imprint_format::action::Validator;
use imprint_site::declare::{self, SectionOf};
use imprint_site::declare::{Dir, File};
use imprint_site::layer::Layer;
use imprint_site::resolve::Values;
use indexmap::IndexMap;
use std::sync::Arc;

/// The `dirs` and then the `files` of one layer.
pub(crate) fn declared_paths(
    layer: &Arc<Layer>,
    dirs: SectionOf<Dir>,
    files: SectionOf<File>,
    values: &Values,
    problems: &mut Diagnostics,
) -> Vec<Statement> {
    let dirs = dirs(&layer.declared).evaluate(values, problems);
    let files = files(&layer.declared).evaluate(values, problems);
    let dirs = dirs
        .iter()
        .map(|it| Statement::new(layer, it, &it.name, PathKind::Dir(it.body.clone())));
    let files = files
        .iter()
        .map(|it| Statement::new(layer, it, &it.name, PathKind::File(it.body.clone())));
    dirs.chain(files)
        .filter_map(|statement| problems.ok_or_report(statement))
        .collect()
}

impl Lowering<'_> {
    pub(super) fn paths(&mut self, dirs: SectionOf<Dir>, files: SectionOf<File>) -> Vec<Statement> {
        let context = self.context;
        let layers = context.scope().active_layers();
        layers
            .flat_map(|layer| declared_paths(layer, dirs, files, &context.values, self.problems))
            .collect()
    }

    pub(super) fn crontabs(&mut self, section: SectionOf<declare::Crontab>) -> Vec<Statement> {
        let prefix = self
            .context
            .scope()
            .environment
            .as_deref()
            .unwrap_or("imprint");
        let statements = self.lower_each(section, |_, it| {
            let declare::Crontab { source, absent } = it.body;
            if absent == Some(true) {
                return Ok(None);
            }
            let span = &it.last.span;
            let name = format!("{prefix}-{}", it.last.name);
            if name.contains('/') {
                return Err(Diagnostic::error("a crontab's name cannot have a slash").at(span));
            }
            let source = source.unwrap_or_else(|| Spanned {
                value: format!("cron.{}", it.last.name),
                span: span.clone(),
            });
            let crontab = PathKind::Crontab(File::from_source(source).into());
            Statement::new(&it.layer, &it.last, &format!("/etc/cron.d/{name}"), crontab).map(Some)
        });
        statements.into_iter().flatten().collect()
    }

    /// The last validator declared for each path that is not removed later.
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
            let run = self.validator_command(run);
            Some(Validator {
                layer: layer.name.clone(),
                path: path.clone(),
                run: self.problems.ok_or_report(run)?,
            })
        };
        by_path.into_iter().filter_map(lower).collect()
    }
}
