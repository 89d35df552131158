//! Sets up the template engine, and finds and loads templates for it.

use super::objects::{self, Render};
use super::rewrite::{Refusal, Rewrite};
use super::trace::{GLOBALS, ReadKind};
use super::{Destination, crontab, filters, macros, print, python};
use crate::memory_limit::without_limit;
use imprint_data::diagnostic::{Diagnostic, SourceFile};
use imprint_site::layer::within_site;
use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, Error, State, UndefinedBehavior, Value};
use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

/// Enough to list 100,000 hosts several times over.
pub(super) const MAX_INSTRUCTIONS: u64 = 20_000_000;

/// Goes in front of the name of a template that no layer has, so that the loader cannot find it
/// either. No path has a NUL.
pub(super) const NOT_FOUND: char = '\0';

/// An engine that loads templates from the site at `root`.
pub(super) fn new(root: Arc<Path>, destination: Destination) -> Environment<'static> {
    let mut engine = Environment::new();
    engine.set_debug(false);
    engine.set_undefined_behavior(UndefinedBehavior::Strict);
    // With escaping on, the engine marks as safe what a macro or block has printed already.
    engine.set_auto_escape_callback(move |_| match destination {
        Destination::Text => AutoEscape::None,
        Destination::Crontab => AutoEscape::Custom("crontab".into()),
    });
    engine.set_fuel(Some(MAX_INSTRUCTIONS));
    engine.set_syntax(syntax());
    engine.set_unknown_method_callback(python::call_method);
    engine.set_formatter(|out, state, value| {
        if value.is_integer() {
            return Ok(write!(out, "{value}")?);
        }
        let text = print::text(state, value)?;
        match state.auto_escape() {
            AutoEscape::Custom(_) if !value.is_safe() => Ok(out.write_str(&crontab::mark(&text)?)?),
            AutoEscape::None | AutoEscape::Custom(_) => Ok(out.write_str(&text)?),
            _ => {
                let text = print::text_value(state, value)?;
                minijinja::escape_formatter(out, state, &text)
            }
        }
    });
    engine.add_function("hosts", objects::hosts);
    // For a parameter whose name is not an identifier, as most of Hiera's are not.
    engine.add_function("lookup", |state: &State, name: &str| {
        state.lookup(name).unwrap_or_default()
    });
    engine.add_filter("_extended", extended);
    // It would print every value, secrets and all.
    engine.remove_global("debug");
    filters::add_to(&mut engine);
    macros::add_to(&mut engine);
    engine.set_path_join_callback(|name, from| Cow::Owned(without_limit(|| locate(name, from))));
    engine.set_loader(move |name: &str| {
        let source = (!name.starts_with(NOT_FOUND)).then(|| load(&root, name));
        source.transpose().map_err(Render::fail)
    });
    engine
}

pub(super) fn syntax() -> SyntaxConfig {
    let syntax = SyntaxConfig::builder().keep_trailing_newline(true).build();
    syntax.expect("the default delimiters are valid")
}

/// The text that the engine is to run for the template `name`.
pub(super) fn load(root: &Path, name: &str) -> Result<String, Diagnostic> {
    let source = read_template(root, name)?;
    let rewrite = Rewrite::of(source.text())
        .map_err(|Refusal { offset, problem }| problem.at(&source.span(offset..offset)))?;
    Ok(rewrite.text())
}

/// Refuses a template that extends itself, as one does that is meant to extend what it replaces.
/// The engine would go round until its steps run out.
fn extended(state: &State<'_, '_>, name: &Value) -> Result<Value, Error> {
    let found = name
        .as_str()
        .map(|name| without_limit(|| locate(name, state.name())));
    if found.as_deref() == Some(state.name()) {
        let problem = Diagnostic::error("this template extends itself")
            .help("the most specific layer's file of that name is taken, so give the other template a name of its own");
        return Err(Render::fail_plainly(problem));
    }
    Ok(name.clone())
}

/// The path within the site of the template that `from` includes as `name`.
fn locate(name: &str, from: &str) -> String {
    let found = Render::with(|render| {
        render
            .trace
            .record(ReadKind::Include, GLOBALS, &format!("{name}\n{from}"));
        let file = render.context.included(name, from, render.role.as_ref())?;
        if !render.included.iter().any(|it| it.id == file.id) {
            render.included.push(file.clone());
        }
        Some((
            file.name.to_string(),
            render.templates.clone(),
            render.destination,
        ))
    });
    let Some((path, templates, destination)) = found.flatten() else {
        return format!("{NOT_FOUND}{name}");
    };
    // The engine locks its cache to add a template, which must not happen under the memory limit.
    // It meets any error again when it loads the template itself.
    drop(templates.engine(destination).get_template(&path));
    path
}

pub(super) fn read_template(root: &Path, name: &str) -> Result<Arc<SourceFile>, Diagnostic> {
    within_site(root, name)?;
    Ok(SourceFile::new(
        name,
        SourceFile::read(root, name)?.text().replace("\r\n", "\n"),
    ))
}
