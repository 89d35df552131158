//! Draws a problem with the lines that caused it.

use annotate_snippets::{Annotation, AnnotationKind, Level, Origin, Renderer, Snippet};

use super::collection::Problem;
use super::{Place, Severity, Span};
use crate::text::{escaped, escaped_lines};

pub(super) fn problem(problem: &Problem) -> String {
    let details = &problem.diagnostic.0;
    let (level, noun) = match details.severity {
        Severity::Error => (Level::ERROR, "error"),
        Severity::Warning => (Level::WARNING, "warning"),
    };
    let title = match problem.hosts.first() {
        Some(host) => format!("host {host}: {}", details.message),
        None => details.message.clone(),
    };
    let mut group =
        annotate_snippets::Group::with_title(level.primary_title(escaped_lines(&title)));
    let mut label = details.label.as_deref();
    match &details.place {
        Place::Nowhere => {}
        Place::File(path) => group = group.element(Origin::path(escaped(path))),
        Place::Span(span) => {
            group = group.element(snippet(span, AnnotationKind::Primary, label.take()))
        }
    }
    let related = details.related.iter();
    group = group
        .elements(related.map(|(span, label)| snippet(span, AnnotationKind::Context, Some(label))))
        .elements(
            details
                .notes
                .iter()
                .map(|note| Level::NOTE.message(escaped_lines(note))),
        )
        .elements(
            label
                .into_iter()
                .chain(details.help.as_deref())
                .map(|help| Level::HELP.message(escaped_lines(help))),
        );
    if let others @ 1.. = problem.host_count().saturating_sub(1) {
        let hosts = if others == 1 { "host" } else { "hosts" };
        let text = format!("the same {noun} on {others} more {hosts}");
        group = group.element(Level::NOTE.no_name().message(text));
    }
    Renderer::styled().render(&[group])
}

/// Only the span's first line is drawn: a whole block says no more, and may be huge.
fn snippet<'a>(
    span: &'a Span,
    kind: AnnotationKind,
    label: Option<&'a str>,
) -> Snippet<'a, Annotation<'a>> {
    let (before, rest) = span.source().text().split_at(span.range().start);
    let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
    let on_line = rest.lines().next().unwrap_or_default().len();
    let start = before.len();
    let end = start + span.range().len().min(on_line);
    let [before, marked, after] = [line_start..start, start..end, end..start + on_line]
        .map(|part| escaped(&span.source().quote(part)));
    let range = before.len()..before.len() + marked.len();
    Snippet::source([before, marked, after].concat())
        .path(escaped(span.path()))
        .line_start(span.line())
        .annotation(kind.span(range).label(label.map(escaped_lines)))
}
