//! Choosing hosts by name, role or environment.

use anyhow::{Result, bail};
use globset::{Glob, GlobMatcher};
use imprint_data::diagnostic::nearest;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

/// The roles that a host holds in one environment, as a release records them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScopeRecord {
    pub environment: String,
    pub roles: Vec<String>,
}

/// Terms joined by commas, all of which must hold: `role:web,env:prod`.
#[derive(Clone, Debug)]
pub struct Selector {
    text: String,
    terms: Vec<(Field, GlobMatcher)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Field {
    Host,
    Role,
    Environment,
    Any,
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let term = |term: &str| {
            let (field, pattern) = match term
                .split_once(':')
                .filter(|(_, rest)| !rest.starts_with(':'))
            {
                Some(("host", pattern)) => (Field::Host, pattern),
                Some(("role", pattern)) => (Field::Role, pattern),
                Some(("env" | "environment", pattern)) => (Field::Environment, pattern),
                Some((other, _)) => {
                    return Err(format!(
                        "`{other}:` is not one of `host:`, `role:` and `env:`"
                    ));
                }
                None if term == "all" => (Field::Host, "*"),
                None => (Field::Any, term),
            };
            Ok((
                field,
                Glob::new(pattern)
                    .map_err(|why| why.to_string())?
                    .compile_matcher(),
            ))
        };
        Ok(Self {
            text: text.to_owned(),
            terms: text
                .split(',')
                .map(str::trim)
                .map(term)
                .collect::<Result<_, _>>()?,
        })
    }
}

impl Selector {
    /// On a shared host, a role and an environment must be met by the same scope.
    pub fn matches(&self, host: &str, scopes: &[ScopeRecord]) -> bool {
        let holds = |scope: Option<&ScopeRecord>| {
            let term_holds = |(field, pattern): &(Field, GlobMatcher)| {
                names(host, scope).any(|(kind, name)| {
                    [kind, Field::Any].contains(field) && pattern.is_match(name)
                })
            };
            self.terms.iter().all(term_holds)
        };
        holds(None) || scopes.iter().map(Some).any(holds)
    }

    /// Fails if the selector matches no host, since it is then most likely mistyped.
    pub fn check<'a>(
        &self,
        hosts: impl Iterator<Item = (&'a str, &'a [ScopeRecord])> + Clone,
    ) -> Result<()> {
        if hosts
            .clone()
            .any(|(host, scopes)| self.matches(host, scopes))
        {
            return Ok(());
        }
        let known = hosts
            .flat_map(|(host, scopes)| scopes.iter().flat_map(|scope| names(host, Some(scope))));
        let word = self
            .text
            .rsplit_once(':')
            .map_or(&*self.text, |(_, word)| word);
        match nearest(word, known.map(|(_, name)| name)).filter(|name| *name != word) {
            Some(name) => bail!("no host matches `{self}`; did you mean `{name}`?"),
            None => bail!("no host matches `{self}`"),
        }
    }
}

fn names<'a>(
    host: &'a str,
    scope: Option<&'a ScopeRecord>,
) -> impl Iterator<Item = (Field, &'a str)> {
    let short = host.split_once('.').map(|(short, _)| short);
    let of_scope = scope.into_iter().flat_map(|scope| {
        let roles = scope.roles.iter().map(|role| (Field::Role, &**role));
        roles.chain([(Field::Environment, &*scope.environment)])
    });
    [host]
        .into_iter()
        .chain(short)
        .map(|name| (Field::Host, name))
        .chain(of_scope)
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terms_hold_together_within_one_scope() {
        let scope = |environment: &str, role: &str| ScopeRecord {
            environment: environment.into(),
            roles: vec![role.into()],
        };
        let scopes = [scope("prod", "db::postgres"), scope("staging", "web")];
        let matches = |text: &str| {
            text.parse::<Selector>()
                .unwrap()
                .matches("box1.example.com", &scopes)
        };
        for text in [
            "all",
            "box1",
            "box*",
            "prod",
            "web",
            "db::postgres",
            "role:db::*",
            "role:web, env:staging",
        ] {
            assert!(matches(text), "{text}");
        }
        for text in ["box", "host:web", "env:web", "role:web,env:prod", ""] {
            assert!(!matches(text), "{text}");
        }
    }
}
