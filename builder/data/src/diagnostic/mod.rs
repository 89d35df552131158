//! Errors and warnings that say where the problem is, what causes it and how to fix it.

mod collection;
mod render;
mod span;

use std::fmt;

pub use collection::Diagnostics;
pub use span::{MAX_SOURCE_BYTES, SourceFile, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Severity {
    Error,
    Warning,
}

/// One problem. Its message leaves out the host, so that [`Diagnostics`] can group it across hosts.
#[derive(Clone, Debug)]
pub struct Diagnostic(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    severity: Severity,
    message: String,
    place: Place,
    label: Option<String>,
    related: Vec<(Span, String)>,
    notes: Vec<String>,
    help: Option<String>,
}

#[derive(Clone, Debug)]
enum Place {
    Nowhere,
    File(String),
    Span(Span),
}

impl Diagnostic {
    /// A problem that fails the run. It has no place yet.
    pub fn error(message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            severity: Severity::Error,
            message: message.into(),
            place: Place::Nowhere,
            label: None,
            related: Vec::new(),
            notes: Vec::new(),
            help: None,
        }))
    }

    /// A problem that is only reported.
    pub fn warning(message: impl Into<String>) -> Self {
        Self::error(message).into_warning()
    }

    /// The same problem as a warning.
    pub fn into_warning(mut self) -> Self {
        self.0.severity = Severity::Warning;
        self
    }

    /// Points at the cause. Takes a `&Span` or an `Option<&Span>`.
    pub fn at<'a>(mut self, span: impl Into<Option<&'a Span>>) -> Self {
        if let Some(span) = span.into() {
            self.0.place = Place::Span(span.clone());
        }
        self
    }

    /// Names a file or folder, for a problem that has no line.
    pub fn in_file(mut self, path: impl Into<String>) -> Self {
        self.0.place = Place::File(path.into());
        self
    }

    /// Sets the text shown beside the underlined cause.
    pub fn label(mut self, label: impl Into<String>) -> Self {
        self.0.label = Some(label.into());
        self
    }

    /// Shows a further place that has a part in the problem.
    pub fn also<'a>(mut self, span: impl Into<Option<&'a Span>>, label: impl Into<String>) -> Self {
        self.0
            .related
            .extend(span.into().map(|span| (span.clone(), label.into())));
        self
    }

    /// Adds a line of explanation.
    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.0.notes.push(note.into());
        self
    }

    /// Says how to fix it.
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    /// Labels the cause with the nearest of `candidates`, if one is near.
    pub fn suggest<S: AsRef<str>>(
        self,
        name: &str,
        candidates: impl IntoIterator<Item = S>,
    ) -> Self {
        match nearest(name, candidates) {
            Some(meant) => self.label(format!("did you mean `{}`?", meant.as_ref())),
            None => self,
        }
    }

    /// The error for a role that is not among `known`, with the nearest one as a hint.
    pub fn unknown_role<S: AsRef<str>>(role: &str, known: impl IntoIterator<Item = S>) -> Self {
        Self::error(format!("unknown role `{role}`")).suggest(role, known)
    }

    pub(crate) fn severity(&self) -> Severity {
        self.0.severity
    }

    pub(crate) fn is_error(&self) -> bool {
        self.0.severity == Severity::Error
    }

    /// The first line, without the place.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Where it points, if it has a line.
    pub fn span(&self) -> Option<&Span> {
        match &self.0.place {
            Place::Span(span) => Some(span),
            Place::Nowhere | Place::File(_) => None,
        }
    }

    /// The file that it is in, if it has one.
    pub fn path(&self) -> Option<&str> {
        match &self.0.place {
            Place::Nowhere => None,
            Place::File(path) => Some(path),
            Place::Span(span) => Some(span.path()),
        }
    }
}

/// One line. [`Diagnostics::render`] gives the full form.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0.place {
            Place::Nowhere => {}
            Place::File(path) => write!(f, "{path}: ")?,
            Place::Span(span) => write!(f, "{span}: ")?,
        }
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Diagnostic {}

/// The candidate that `name` is most likely a typo for.
pub fn nearest<S: AsRef<str>>(name: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    const LONGEST_NAME: usize = 256;
    if name.len() > LONGEST_NAME {
        return None;
    }
    let name = name.to_lowercase();
    let tolerance = (name.len() / 3).max(1);
    candidates
        .into_iter()
        .filter(|candidate| candidate.as_ref().len().abs_diff(name.len()) <= tolerance)
        .map(|candidate| {
            (
                strsim::osa_distance(&name, &candidate.as_ref().to_lowercase()),
                candidate,
            )
        })
        .filter(|(distance, _)| *distance <= tolerance)
        .min_by(|a, b| (a.0, a.1.as_ref()).cmp(&(b.0, b.1.as_ref())))
        .map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nearest_finds_typos_but_not_unrelated_names() {
        assert_eq!(nearest("prot", ["url", "port"]), Some("port"));
        assert_eq!(nearest("WEB", ["db", "web"]), Some("web"));
        assert_eq!(nearest("timeout", ["url", "port"]), None);
    }

    #[test]
    fn one_error_on_many_hosts_is_reported_once() {
        let source = SourceFile::new("web.yml", "a: 1\nb: ${prot}\n");
        let mut all = Diagnostics::new();
        for n in (0..500).rev() {
            let error = Diagnostic::error("no parameter `prot`").at(&source.span(8..15));
            all.push_for(&format!("web{n:03}"), error.suggest("prot", ["port"]));
        }
        let text = all.to_string();
        assert_eq!(text.matches("error:").count(), 1, "{text}");
        for expected in [
            "host web000",
            "web.yml:2:4",
            "did you mean `port`?",
            "on 499 more hosts",
        ] {
            assert!(text.contains(expected), "{text}");
        }
    }
}
