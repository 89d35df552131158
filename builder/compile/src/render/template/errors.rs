//! Turns the template engine's errors into diagnostics.

use super::engine::{MAX_INSTRUCTIONS, NOT_FOUND, read_template};
use super::objects::{Failure, Render};
use super::rewrite::Rewrite;
use crate::render::item::MAX_TEXT_BYTES;
use imprint_data::diagnostic::{Diagnostic, Span, nearest};
use imprint_site::layer::SiteFile;
use minijinja::{Error, ErrorKind};
use std::path::Path;

/// Whether an error may quote the template.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum TemplateText {
    Public,
    /// It was decrypted from a `.age` file.
    Secret,
}

/// The diagnostic for `error`. It leaves out any detail that could give a secret away.
pub(crate) fn explain(
    root: &Path,
    file: &SiteFile,
    error: &Error,
    render: Option<&Render>,
    text: TemplateText,
) -> Diagnostic {
    let hidden = text == TemplateText::Secret;
    let error = innermost(error);
    let span = place(root, error).filter(|_| !hidden);
    let saw_secret = hidden || render.is_some_and(|render| !render.secrets.is_empty());
    let problem = match (
        render.and_then(|render| render.failure.clone()),
        error.kind(),
    ) {
        (Some(Failure { problem, .. }), _) if problem.path().is_some() => return problem,
        (
            Some(Failure {
                problem,
                quotes_values,
            }),
            _,
        ) if !(saw_secret && quotes_values) => problem,
        (_, ErrorKind::UndefinedError) => render
            .and_then(|it| undefined(it, span.as_ref()?))
            .unwrap_or_else(|| undefined_elsewhere(render.filter(|_| !saw_secret))),
        (_, ErrorKind::OutOfFuel) => Diagnostic::error(format!(
            "the template takes more than the limit of {MAX_INSTRUCTIONS} steps"
        )),
        (_, ErrorKind::WriteFailure) => Diagnostic::error(format!(
            "the template gives more than the limit of {} MiB",
            MAX_TEXT_BYTES >> 20
        )),
        (_, kind) if saw_secret => Diagnostic::error(kind.to_string())
            .note("the details are left out, since the template read a secret"),
        (_, kind) => Diagnostic::error(error.detail().map_or_else(
            || kind.to_string(),
            |detail| format!("{kind}: {}", detail.replace(NOT_FOUND, "")),
        )),
    };
    problem.in_file(&*file.name).at(span.as_ref())
}

/// An error in an included template is wrapped in one about the `include`.
pub(super) fn innermost(error: &Error) -> &Error {
    let chain = std::iter::successors(Some(error), |&error| {
        std::error::Error::source(error)?.downcast_ref()
    });
    chain.last().unwrap_or(error)
}

fn place(root: &Path, error: &Error) -> Option<Span> {
    let source = read_template(root, error.name()?).ok()?;
    let rewrite = Rewrite::of(source.text()).ok()?;
    let original = |offset| source.text().floor_char_boundary(rewrite.original(offset));
    error
        .range()
        .map(|range| source.span(original(range.start)..original(range.end)))
        .or(error.line().map(|line| source.line_span(line)))
}

/// Whether `error` is about a parameter that the host lacks.
pub(super) fn is_missing_parameter(render: &Render, error: &Error) -> bool {
    let span = place(&render.templates.site.root, error);
    span.is_some_and(|span| undefined(render, &span).is_some())
}

/// Names the parameter, if the last one that was missed is on the line that failed.
fn undefined(render: &Render, span: &Span) -> Option<Diagnostic> {
    let (node, among) = render.missed.as_ref()?;
    let mut path = render.trace.path(*node);
    let key = path.join(":");
    let name = path.pop().filter(|name| {
        span.source().line_span(span.line()).text().contains(name) && *name != "hosts"
    })?;
    let problem = Diagnostic::error(format!("no parameter `{key}`"));
    Some(
        match among.as_map().and_then(|map| nearest(name, map.keys())) {
            Some(meant) => problem.label(format!(
                "did you mean `{}`?",
                [&path[..], &[meant]].concat().join(".")
            )),
            None => problem,
        },
    )
}

fn undefined_elsewhere(render: Option<&Render>) -> Diagnostic {
    let problem = Diagnostic::error("this value is not defined");
    match render.and_then(|render| render.lacked.as_ref()) {
        Some((host, name)) => problem
            .note(format!("host {host} has no `{name}`"))
            .note("`hosts()` gives all that a host has but its secrets"),
        None => problem,
    }
}

pub(super) fn invalid(why: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, why.to_string())
}
