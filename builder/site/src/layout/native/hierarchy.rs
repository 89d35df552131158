//! The path patterns that say which layers a host has, and in which order.

use crate::classify::Identity;
use crate::layer::LayerKind;
use imprint_data::diagnostic::{Diagnostic, Diagnostics, Span};
use imprint_data::typed::Spanned;
use imprint_data::value::{Value, key_path};
use std::sync::Arc;

pub(crate) const DEFAULT_HIERARCHY: [&str; 9] = [
    "common",
    "os/${os}",
    "domains/${domain}",
    "environments/${environment}",
    "roles/${role}",
    "os/${os}/roles/${role}",
    "environments/${environment}/roles/${role}",
    "hosts/${name}",
    "environments/${environment}/hosts/${name}",
];

pub(crate) struct Pattern {
    parts: Vec<Part>,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Part {
    Text(String),
    Name,
    Short,
    Domain,
    Os,
    Environment,
    Role,
    Fact(Vec<String>),
}

/// Whether a layer is part of one environment.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum AppliesTo {
    WholeHost,
    OneEnvironment,
}

/// What the variables of a pattern stand for.
#[derive(Clone, Copy)]
pub(crate) struct Bindings<'a> {
    pub host: &'a Identity,
    /// From general to specific, such as `debian` and `debian/12`.
    pub systems: &'a [String],
    pub environment: Option<&'a str>,
    /// As a path, such as `db/postgres`.
    pub role: Option<&'a str>,
}

pub(crate) fn parse(stated: Option<&[Spanned<String>]>) -> Result<Vec<Pattern>, Diagnostics> {
    let texts: Vec<(&str, Option<&Span>)> = match stated {
        Some(stated) => stated
            .iter()
            .map(|text| (text.as_str(), Some(&text.span)))
            .collect(),
        None => DEFAULT_HIERARCHY.iter().map(|text| (*text, None)).collect(),
    };
    let mut problems = Diagnostics::new();
    let parse = |(text, span): &(&str, Option<&Span>)| {
        problems.ok_or_report(Pattern::parse(text).map_err(|it| it.at(*span)))
    };
    let patterns: Vec<Pattern> = texts.iter().filter_map(parse).collect();
    let hosts = [Part::Text("hosts/".into()), Part::Name];
    if !problems.has_errors() && !patterns.iter().any(|pattern| pattern.parts == hosts) {
        let problem = Diagnostic::error(
            "the hierarchy lacks `hosts/${name}`, so no host's own file would count",
        );
        problems.push(
            problem
                .in_file("imprint.yml")
                .at(texts.last().and_then(|(_, span)| *span)),
        );
    }
    problems.into_result(patterns)
}

impl Pattern {
    fn parse(text: &str) -> Result<Self, Diagnostic> {
        let text = text.trim_end_matches('/');
        let mut rest = text
            .strip_suffix(".yml")
            .or(text.strip_suffix(".yaml"))
            .unwrap_or(text);
        let mut parts = Vec::new();
        while !rest.is_empty() {
            let (plain, after) = rest
                .split_once("${")
                .map_or((rest, None), |(plain, after)| (plain, Some(after)));
            if plain.contains(['{', '}']) {
                return Err(Diagnostic::error("a variable is written as `${NAME}` here"));
            }
            parts.extend((!plain.is_empty()).then(|| Part::Text(plain.to_owned())));
            let Some(after) = after else { break };
            let (name, after) = after
                .split_once('}')
                .ok_or_else(|| Diagnostic::error("a `${` is never closed"))?;
            parts.push(Part::variable(name.trim())?);
            rest = after;
        }
        Ok(Self { parts })
    }

    pub(crate) fn parts(&self) -> &[Part] {
        &self.parts
    }

    pub(crate) fn is_for_roles(&self) -> bool {
        self.parts.contains(&Part::Role)
    }

    pub(crate) fn applies_to(&self) -> AppliesTo {
        if self.parts.contains(&Part::Environment) {
            AppliesTo::OneEnvironment
        } else {
            AppliesTo::WholeHost
        }
    }

    pub(crate) fn kind(&self, role: Option<&Arc<str>>) -> LayerKind {
        match (role, self.parts.last()) {
            (Some(role), _) => LayerKind::Role(role.clone()),
            _ if self
                .parts
                .iter()
                .any(|part| matches!(part, Part::Name | Part::Short)) =>
            {
                LayerKind::Host
            }
            (None, Some(Part::Os)) => LayerKind::Os,
            _ => LayerKind::Other,
        }
    }

    /// The layers' names. There is none if a variable has no value, and one for each value of a
    /// list.
    pub(crate) fn names(&self, bindings: &Bindings<'_>) -> Vec<String> {
        let mut names = vec![String::new()];
        for part in &self.parts {
            let facts: Vec<String>;
            let values: &[String] = match part {
                Part::Os => bindings.systems,
                Part::Fact(path) => {
                    facts = match bindings.host.facts.get_path(path) {
                        Some(Value::List(items)) => items.iter().map(Value::to_string).collect(),
                        Some(Value::Null | Value::Map(_) | Value::Secret(_)) | None => Vec::new(),
                        Some(value) => vec![value.to_string()],
                    };
                    &facts
                }
                single => {
                    let Some(value) = single.value(bindings) else {
                        return Vec::new();
                    };
                    names.iter_mut().for_each(|name| name.push_str(value));
                    continue;
                }
            };
            names = names
                .iter()
                .flat_map(|name| values.iter().map(move |value| format!("{name}{value}")))
                .collect();
        }
        names
    }
}

impl Part {
    fn variable(name: &str) -> Result<Self, Diagnostic> {
        let name = name.strip_prefix("host:").unwrap_or(name);
        let known = [
            ("name", Self::Name),
            ("short", Self::Short),
            ("domain", Self::Domain),
            ("os", Self::Os),
            ("environment", Self::Environment),
            ("role", Self::Role),
        ];
        let fact = name
            .strip_prefix("facts:")
            .map(|path| Self::Fact(key_path(path)));
        fact.or_else(|| known.iter().find(|it| it.0 == name).map(|it| it.1.clone()))
            .ok_or_else(|| {
                Diagnostic::error(format!("unknown variable `{name}`"))
                    .suggest(name, known.iter().map(|it| it.0))
                    .help(format!("a fact is written as `${{facts:{name}}}`"))
            })
    }

    fn value<'a>(&'a self, bindings: &Bindings<'a>) -> Option<&'a str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Name => Some(&bindings.host.name),
            Self::Short => Some(bindings.host.short()),
            Self::Domain => bindings.host.domain.as_deref(),
            Self::Environment => bindings.environment,
            Self::Role => bindings.role,
            Self::Os | Self::Fact(_) => None,
        }
    }
}
