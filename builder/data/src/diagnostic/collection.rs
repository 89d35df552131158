//! The problems of a whole run, grouped across hosts and bounded in size.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Serialize, Serializer};

use super::{Diagnostic, Severity, Span, render};

/// Beyond these limits, problems and hosts are only counted. Those that sort first are kept, so the
/// report is the same whichever thread finds what.
const MAX_PROBLEMS: usize = 500;
const MAX_NAMED_HOSTS: usize = 100;

/// Errors and warnings, in the order of their files and lines. Serialises as a list.
#[derive(Clone, Debug, Default)]
pub struct Diagnostics {
    problems: BTreeMap<Identity, Problem>,
    left_out: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Identity {
    severity: Severity,
    path: Option<String>,
    offset: Option<usize>,
    message: String,
}

#[derive(Clone, Debug)]
pub(super) struct Problem {
    pub diagnostic: Diagnostic,
    pub hosts: BTreeSet<String>,
    unnamed_hosts: usize,
}

impl Problem {
    pub(crate) fn host_count(&self) -> usize {
        self.hosts.len() + self.unnamed_hosts
    }

    fn merge(&mut self, other: Problem) {
        // The details that are shown belong to the host that is named.
        if other.hosts.first() < self.hosts.first() {
            self.diagnostic = other.diagnostic;
        }
        self.unnamed_hosts += other.unnamed_hosts;
        self.hosts.extend(other.hosts);
        while self.hosts.len() > MAX_NAMED_HOSTS {
            self.hosts.pop_last();
            self.unnamed_hosts += 1;
        }
    }
}

impl Diagnostics {
    /// No problems.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a problem, or merges it with an equal one.
    pub fn push(&mut self, diagnostic: Diagnostic) {
        self.insert(Problem {
            diagnostic,
            hosts: BTreeSet::new(),
            unnamed_hosts: 0,
        });
    }

    /// Adds a problem of one host.
    pub fn push_for(&mut self, host: &str, diagnostic: Diagnostic) {
        self.insert(Problem {
            diagnostic,
            hosts: [host.to_owned()].into(),
            unnamed_hosts: 0,
        });
    }

    /// Attributes to `host` every problem that has no host yet.
    pub fn for_host(mut self, host: &str) -> Self {
        for problem in self
            .problems
            .values_mut()
            .filter(|problem| problem.hosts.is_empty())
        {
            problem.hosts.insert(host.to_owned());
        }
        self
    }

    /// Adds all the problems of `other`.
    pub fn append(&mut self, other: impl Into<Diagnostics>) {
        let other = other.into();
        self.left_out += other.left_out;
        other
            .problems
            .into_values()
            .for_each(|problem| self.insert(problem));
    }

    /// Like `Result::ok`, but adds the error to these problems.
    pub fn ok_or_report<T>(&mut self, result: Result<T, impl Into<Diagnostics>>) -> Option<T> {
        result.map_err(|problems| self.append(problems)).ok()
    }

    /// `value`, unless there is an error. Warnings alone are dropped.
    pub fn into_result<T>(self, value: T) -> Result<T, Self> {
        if self.has_errors() {
            Err(self)
        } else {
            Ok(value)
        }
    }

    /// Whether there is neither an error nor a warning.
    pub fn is_empty(&self) -> bool {
        self.problems.is_empty()
    }

    /// Whether any problem is more than a warning.
    pub fn has_errors(&self) -> bool {
        self.iter().next().is_some_and(Diagnostic::is_error)
    }

    /// Each distinct problem once, errors first.
    pub fn iter(&self) -> impl Iterator<Item = &Diagnostic> {
        self.problems.values().map(|problem| &problem.diagnostic)
    }

    /// The report with ANSI colours, to print through `anstream`. `Display` gives it plain.
    pub fn render(&self) -> String {
        let mut blocks: Vec<String> = self.problems.values().map(render::problem).collect();
        if self.left_out > 0 {
            blocks.push(format!("{} more problems are not shown", self.left_out));
        }
        blocks.join("\n\n")
    }

    fn insert(&mut self, problem: Problem) {
        let diagnostic = &problem.diagnostic;
        let identity = Identity {
            severity: diagnostic.severity(),
            path: diagnostic.path().map(str::to_owned),
            offset: diagnostic.span().map(|span| span.range().start),
            message: diagnostic.message().to_owned(),
        };
        match self.problems.get_mut(&identity) {
            Some(known) => known.merge(problem),
            None => drop(self.problems.insert(identity, problem)),
        }
        if self.problems.len() > MAX_PROBLEMS
            && let Some((_, last)) = self.problems.pop_last()
        {
            self.left_out += last.host_count().max(1);
        }
    }
}

impl From<Diagnostic> for Diagnostics {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::from_iter([diagnostic])
    }
}

impl Extend<Diagnostic> for Diagnostics {
    fn extend<I: IntoIterator<Item = Diagnostic>>(&mut self, diagnostics: I) {
        diagnostics
            .into_iter()
            .for_each(|diagnostic| self.push(diagnostic));
    }
}

impl FromIterator<Diagnostic> for Diagnostics {
    fn from_iter<I: IntoIterator<Item = Diagnostic>>(diagnostics: I) -> Self {
        let mut all = Self::new();
        all.extend(diagnostics);
        all
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        anstream::adapter::strip_str(&self.render()).fmt(f)
    }
}

impl std::error::Error for Diagnostics {}

impl Serialize for Diagnostics {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Entry<'a> {
            severity: Severity,
            message: &'a str,
            file: Option<&'a str>,
            line: Option<usize>,
            column: Option<usize>,
            notes: Vec<String>,
            hosts: &'a BTreeSet<String>,
            host_count: usize,
        }
        serializer.collect_seq(self.problems.values().map(|problem| {
            let diagnostic = &problem.diagnostic;
            let details = &diagnostic.0;
            let related = details
                .related
                .iter()
                .map(|(span, label)| format!("{span}: {label}"));
            let advice = details.notes.iter().chain(&details.help).cloned();
            Entry {
                severity: details.severity,
                message: &details.message,
                file: diagnostic.path(),
                line: diagnostic.span().map(Span::line),
                column: diagnostic.span().map(Span::column),
                notes: details
                    .label
                    .iter()
                    .cloned()
                    .chain(related)
                    .chain(advice)
                    .collect(),
                hosts: &problem.hosts,
                host_count: problem.host_count(),
            }
        }))
    }
}
