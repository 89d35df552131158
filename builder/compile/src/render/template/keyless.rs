//! Templates that run on placeholders, as they do for `check` and `diff`.
//!
//! A template that only prints a secret runs as it would with the key. One that looks into a secret
//! may fail, or take another branch, where a build would not.

use super::errors::is_missing_parameter;
use super::objects::Render;
use crate::render::reveal::{has_placeholder, placeholder_for};
use imprint_data::diagnostic::Diagnostic;
use minijinja::{Error, ErrorKind, Value};

/// What a failure on placeholders says about the template.
pub(super) enum Verdict {
    /// It would fail with the key too.
    Mistake,
    /// The placeholder is the likely cause.
    Expected,
    /// It may be either, so it is a warning.
    Doubtful,
}

fn is_placeholder_text(value: &Value) -> bool {
    value.as_str().is_some_and(has_placeholder)
}

fn has_read_placeholder() -> bool {
    Render::with(|render| render.has_read_placeholder()) == Some(true)
}

/// Notes that what the template does next may depend on the text of `value`.
pub(super) fn note_inspected(value: &Value) {
    if has_read_placeholder() && is_placeholder_text(value) {
        Render::with(|render| render.inspected_secret = true);
    }
}

/// Notes a filter or method that made `result` of `inputs`, unless it handed the placeholder on.
pub(super) fn note_call<'a>(
    inputs: impl IntoIterator<Item = &'a Value>,
    result: &Result<Value, Error>,
) {
    if has_read_placeholder() && !result.as_ref().is_ok_and(is_placeholder_text) {
        inputs.into_iter().for_each(note_inspected);
    }
}

/// Another placeholder, to stand for what the encoding `filter` makes of text with a secret in it.
pub(super) fn encoded(filter: &str, text: &str) -> Option<Value> {
    (has_read_placeholder() && has_placeholder(text))
        .then(|| placeholder_for(format!("{filter} {text}").as_bytes()).into())
}

pub(super) fn judge(render: &Render, error: &Error) -> Verdict {
    if !render.has_read_placeholder() {
        return Verdict::Mistake;
    }
    let missed = render.missed.as_ref().map(|it| render.trace.path(it.0));
    let missed_by_secret = missed.iter().flatten().any(|name| has_placeholder(name));
    let is_about_no_value = match (&render.failure, error.kind()) {
        (Some(failure), _) if failure.problem.path().is_some() => return Verdict::Mistake,
        (Some(failure), _) => !failure.quotes_values,
        (_, ErrorKind::SyntaxError | ErrorKind::OutOfFuel | ErrorKind::WriteFailure) => {
            return Verdict::Mistake;
        }
        (_, ErrorKind::UnknownFilter | ErrorKind::UnknownTest | ErrorKind::UnknownFunction) => true,
        (_, ErrorKind::UndefinedError) => {
            render.lacked.is_some() || is_missing_parameter(render, error)
        }
        _ => false,
    };
    match (
        is_about_no_value,
        render.inspected_secret || missed_by_secret,
    ) {
        (true, false) => Verdict::Mistake,
        (false, true) => Verdict::Expected,
        (true, true) | (false, false) => Verdict::Doubtful,
    }
}

pub(super) fn as_warning(problem: Diagnostic) -> Diagnostic {
    let note = "this may depend on the text of a secret, which only a build reads";
    problem.into_warning().note(note)
}
