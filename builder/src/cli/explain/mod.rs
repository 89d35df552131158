//! Why a host has a value, a file or a role.

mod parameter;
mod path;
mod role;

use std::process::ExitCode;
use std::sync::Arc;

use crate::cli::error::Result;
use anstyle::Style;
use serde::Serialize;

use super::view::{self, Selection};
use super::{Context, output};
use imprint_data::diagnostic::{Diagnostics, Span};
use imprint_data::text::escaped;
use imprint_site::Site;
use imprint_site::classify::{Classified, HostScope};

const EXAMPLE: &str = "Examples:
  imprint explain web1 web:port
  imprint explain web1 /etc/sudoers
  imprint explain web1 db::postgres";

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const MAX_QUOTED_CHARACTERS: usize = 100;

/// Show which layers gave a host a parameter, a file or a role, and which won
#[derive(clap::Args)]
#[command(after_help = EXAMPLE, allow_missing_positional = true)]
pub struct Args {
    /// The host, unless `--fact` is given
    #[arg(required_unless_present = "fact", conflicts_with = "fact")]
    host: Option<String>,
    /// A parameter such as `web:port`, an absolute path, or a role
    #[arg(value_name = "KEY-or-PATH")]
    subject: String,
    #[command(flatten)]
    selection: Selection,
    /// Print a line of JSON for each environment
    #[arg(long)]
    json: bool,
}

/// A name can be both a parameter and a role.
#[derive(Default, Serialize)]
struct Explanation<'a> {
    host: &'a str,
    environment: Option<&'a str>,
    #[serde(flatten)]
    parameter: Option<parameter::Explained>,
    #[serde(flatten)]
    path: Option<path::Explained>,
    #[serde(skip_serializing_if = "Option::is_none")]
    role: Option<role::Explained>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let (site, host) = self.selection.open_host(context, self.host.as_deref())?;
        let mut problems = Diagnostics::new();
        let scopes = view::scopes(&host, self.selection.environment(), &mut problems);
        view::report(&host, problems)?;
        let mut failures = Diagnostics::new();
        let explanations: Vec<_> = scopes
            .iter()
            .filter_map(|scope| failures.ok_or_report(self.explain(&site, &host, scope)))
            .collect();
        if explanations.is_empty() {
            view::report(&host, failures)?;
        } else {
            output::problems(
                &failures
                    .iter()
                    .map(|problem| problem.clone().into_warning())
                    .collect(),
            );
        }
        for explanation in &explanations {
            if self.json {
                output::json(explanation)?;
                continue;
            }
            if scopes.len() > 1 {
                anstream::println!(
                    "{BOLD}In environment {}:{BOLD:#}",
                    explanation.environment.unwrap_or_default()
                );
            }
            explanation
                .parameter
                .iter()
                .for_each(parameter::Explained::print);
            explanation.path.iter().for_each(path::Explained::print);
            explanation.role.iter().for_each(role::Explained::print);
        }
        Ok(ExitCode::SUCCESS)
    }

    fn explain<'a>(
        &self,
        site: &Arc<Site>,
        host: &'a Arc<Classified>,
        scope: &'a HostScope,
    ) -> Result<Explanation<'a>, Diagnostics> {
        let blank = Explanation {
            host: &host.identity.name,
            environment: scope.environment.as_deref(),
            ..Default::default()
        };
        if self.subject.starts_with('/') {
            let position = host
                .scopes
                .iter()
                .position(|other| std::ptr::eq(other, scope))
                .unwrap_or_default();
            return Ok(Explanation {
                path: Some(path::explain(site, host, position, &self.subject)?),
                ..blank
            });
        }
        let parameter = parameter::explain(site, host, scope, &self.subject);
        let search = if parameter.is_ok() {
            role::Search::MatchedRules
        } else {
            role::Search::WholeSite
        };
        Ok(match role::explain(site, scope, &self.subject, search) {
            Some(role) => Explanation {
                parameter: parameter.ok(),
                role: Some(role),
                ..blank
            },
            None => Explanation {
                parameter: Some(parameter?),
                ..blank
            },
        })
    }
}

/// A line of the site.
#[derive(Serialize)]
struct Place {
    file: String,
    line: usize,
    #[serde(rename = "text")]
    quoted: String,
}

impl Place {
    fn of(span: &Span) -> Self {
        let line = span.line();
        let source = span.source();
        Self {
            file: span.path().to_owned(),
            line,
            quoted: shortened(source.quote(source.line_span(line).range()).trim()),
        }
    }

    fn columns(&self) -> [String; 2] {
        [format!("{}:{}", self.file, self.line), self.quoted.clone()]
    }
}

fn shortened(text: &str) -> String {
    match text.char_indices().nth(MAX_QUOTED_CHARACTERS) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// One line of an explanation: whether a setting counts, where it is, and what it says.
struct Row {
    counts: bool,
    outcome: String,
    columns: [String; 2],
}

fn print_rows(rows: &[Row]) {
    let widest = |width: fn(&Row) -> usize| {
        rows.iter()
            .map(width)
            .max()
            .unwrap_or(0)
            .min(MAX_QUOTED_CHARACTERS)
    };
    let outcome_width = widest(|row| row.outcome.len());
    let place_width = widest(|row| row.columns[0].len());
    for Row {
        counts,
        outcome,
        columns: [place, text],
    } in rows
    {
        let style = if *counts { Style::new() } else { DIM };
        let line = format!("  {outcome:outcome_width$}  {place:place_width$}  {text}");
        anstream::println!("{style}{}{style:#}", escaped(line.trim_end()));
    }
}
