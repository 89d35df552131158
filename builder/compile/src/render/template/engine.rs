//! Sets up the template engine, and finds and loads templates for it.

use super::filters;
use super::objects::{self, Render};
use super::trace::{GLOBALS, ReadKind};
use crate::memory_limit::without_limit;
use imprint_data::diagnostic::{Diagnostic, SourceFile};
use imprint_site::layer::within_site;
use minijinja::{AutoEscape, Environment, Error, UndefinedBehavior};
use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

/// Enough to list 100,000 hosts several times over.
pub(super) const MAX_INSTRUCTIONS: u64 = 20_000_000;

/// Goes in front of the name of a template that no layer has, so that the loader cannot find it
/// either. No path has a NUL.
pub(super) const NOT_FOUND: char = '\0';

/// An engine that loads templates from the site at `root`.
pub(super) fn new(root: Arc<Path>) -> Environment<'static> {
    let mut engine = Environment::new();
    engine.set_debug(false);
    engine.set_undefined_behavior(UndefinedBehavior::Strict);
    engine.set_auto_escape_callback(|_| AutoEscape::None);
    engine.set_fuel(Some(MAX_INSTRUCTIONS));
    let syntax = minijinja::syntax::SyntaxConfig::builder()
        .keep_trailing_newline(true)
        .build();
    engine.set_syntax(syntax.expect("the default delimiters are valid"));
    engine.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    engine.set_formatter(|out, state, value| match filters::display_text(value) {
        Some(text) => Ok(out.write_str(text)?),
        None => minijinja::escape_formatter(out, state, value),
    });
    engine.add_function("hosts", objects::hosts);
    // For a parameter whose name is not an identifier, as most of Hiera's are not.
    engine.add_function("lookup", |state: &minijinja::State, name: &str| {
        state.lookup(name).unwrap_or_default()
    });
    // It would print every value, secrets and all.
    engine.remove_global("debug");
    filters::add_to(&mut engine);
    engine.set_path_join_callback(|name, from| Cow::Owned(without_limit(|| locate(name, from))));
    engine.set_loader(move |name: &str| {
        let source = (!name.starts_with(NOT_FOUND))
            .then(|| read_template(&root, name))
            .transpose();
        Ok::<_, Error>(
            source
                .map_err(Render::fail)?
                .map(|source| source.text().to_owned()),
        )
    });
    engine
}

/// The path within the site of the template that `from` includes as `name`.
fn locate(name: &str, from: &str) -> String {
    let found = Render::with(|render| {
        render
            .trace
            .record(ReadKind::Include, GLOBALS, &format!("{name}\n{from}"));
        render
            .context
            .included(name, from, render.role.as_ref())
            .map(|file| (file.name.to_string(), render.templates.clone()))
    });
    let Some((path, templates)) = found.flatten() else {
        return format!("{NOT_FOUND}{name}");
    };
    // The engine locks its cache to add a template, which must not happen under the memory limit.
    // It meets any error again when it loads the template itself.
    drop(templates.engine.get_template(&path));
    path
}

pub(super) fn read_template(root: &Path, name: &str) -> Result<Arc<SourceFile>, Diagnostic> {
    within_site(root, name)?;
    Ok(SourceFile::new(
        name,
        SourceFile::read(root, name)?.text().replace("\r\n", "\n"),
    ))
}
