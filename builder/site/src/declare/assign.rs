//! `assign:` and `exclude:`: roles, and the hosts that they are meant for.

use crate::classify::os_names;
use globset::{GlobBuilder, GlobMatcher};
use imprint_data::diagnostic::{Diagnostic, Diagnostics, Span};
use imprint_data::typed::{self, Raw, Spanned};
use imprint_data::value::{Map, Value, key_path};
use imprint_data::yaml::{Kind, YamlNode};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

/// Roles, and the hosts that each is for.
#[derive(Default, JsonSchema)]
#[schemars(with = "serde_json::Value", inline)]
pub struct Rules {
    pub all: Vec<Rule>,
    pub problems: Diagnostics,
}

/// One role under `assign` or `exclude`, and the hosts that it is for.
pub struct Rule {
    pub role: Spanned<String>,
    /// `None` is every host.
    hosts: Option<Selectors>,
    except: Selectors,
    pub optional: bool,
}

/// The host that a rule is tried on.
pub struct HostAttributes<'a> {
    pub name: &'a str,
    pub short: &'a str,
    pub facts: &'a Map,
    /// `os`, `domain` and `environment`, which rules may use like facts.
    pub built_in_facts: [(&'static str, Option<&'a str>); 3],
}

/// The selector of a rule that matched a host.
pub struct Match<'a> {
    pub span: &'a Span,
    pub(crate) by_name: bool,
}

impl Rule {
    /// The selector that matches `host`, if one does.
    pub fn matches(&self, host: &HostAttributes<'_>) -> Option<Match<'_>> {
        match &self.hosts {
            Some(hosts) => hosts.matches(host),
            None => Some(Match {
                span: &self.role.span,
                by_name: false,
            }),
        }
    }

    pub(crate) fn exception(&self, host: &HostAttributes<'_>) -> Option<&Span> {
        self.except.matches(host).map(|found| found.span)
    }

    /// The hosts that it names outright, in lower case.
    pub(crate) fn names(&self) -> impl Iterator<Item = (&String, &Span)> {
        self.hosts
            .iter()
            .chain([&self.except])
            .flat_map(|selectors| &selectors.names)
    }

    /// The environments that it names outright.
    pub(crate) fn environments(&self) -> impl Iterator<Item = (&str, &Span)> {
        let selectors = self.hosts.iter().chain([&self.except]);
        selectors.flat_map(|it| &it.facts).flat_map(|tests| {
            let of_environment = tests.iter().filter(|test| test.path == ["environment"]);
            let patterns = of_environment.flat_map(|test| &test.any_of);
            patterns.filter_map(|pattern| match pattern {
                Pattern::Exact(name) => Some((name.as_str(), &tests.span)),
                Pattern::Glob(_) => None,
            })
        })
    }

    fn parse(role: &YamlNode, body: Option<&YamlNode>) -> Result<Self, Diagnostics> {
        #[derive(Deserialize)]
        struct LongForm {
            hosts: Raw,
            except: Option<Raw>,
            #[serde(default)]
            optional: bool,
        }

        let role = Spanned {
            value: role.text()?.to_string(),
            span: role.span.clone(),
        };
        let mut rule = Self {
            role,
            hosts: None,
            except: Selectors::default(),
            optional: false,
        };
        match body {
            Some(body) if body.get("hosts").is_some() => {
                let long: LongForm = typed::from_node(body)?;
                rule.hosts = Some(Selectors::parse(&long.hosts.0)?);
                rule.except = long
                    .except
                    .map(|raw| Selectors::parse(&raw.0))
                    .transpose()?
                    .unwrap_or_default();
                rule.optional = long.optional;
            }
            Some(body) => rule.hosts = Some(Selectors::parse(body)?),
            None => {}
        }
        Ok(rule)
    }
}

#[derive(Default)]
struct Selectors {
    names: IndexMap<String, Span>,
    globs: Vec<Spanned<Pattern>>,
    /// Maps of facts. One matches if all of its facts do.
    facts: Vec<Spanned<Vec<FactTest>>>,
}

impl Selectors {
    fn parse(node: &YamlNode) -> Result<Self, Diagnostic> {
        let mut selectors = Self::default();
        for item in node.items() {
            let span = item.span.clone();
            if let Kind::Map(_) = item.kind {
                let mut tests = Vec::new();
                FactTest::parse(item, &[], &mut tests)?;
                selectors.facts.push(Spanned { value: tests, span });
                continue;
            }
            match Pattern::parse(item)? {
                Pattern::Exact(name) => drop(selectors.names.insert(name.to_lowercase(), span)),
                value => selectors.globs.push(Spanned { value, span }),
            }
        }
        Ok(selectors)
    }

    fn matches(&self, host: &HostAttributes<'_>) -> Option<Match<'_>> {
        if let Some(span) = self
            .names
            .get(host.name)
            .or_else(|| self.names.get(host.short))
        {
            return Some(Match {
                span,
                by_name: true,
            });
        }
        let glob = self
            .globs
            .iter()
            .find(|glob| glob.matches(host.name) || glob.matches(host.short));
        let facts = || {
            self.facts
                .iter()
                .find(|tests| tests.iter().all(|test| test.holds(host)))
        };
        glob.map(|it| &it.span)
            .or_else(|| facts().map(|it| &it.span))
            .map(|span| Match {
                span,
                by_name: false,
            })
    }
}

enum Pattern {
    Exact(String),
    Glob(GlobMatcher),
}

impl Pattern {
    fn parse(node: &YamlNode) -> Result<Self, Diagnostic> {
        let text = node.text()?;
        if !text.contains(['*', '?', '[', '{']) {
            return Ok(Self::Exact(text.to_string()));
        }
        let glob = GlobBuilder::new(text).case_insensitive(true).build();
        let glob = glob.map_err(|why| {
            Diagnostic::error(format!("not a valid glob: {}", why.kind())).at(&node.span)
        })?;
        Ok(Self::Glob(glob.compile_matcher()))
    }

    fn matches(&self, text: &str) -> bool {
        match self {
            Self::Exact(exact) => exact.eq_ignore_ascii_case(text),
            Self::Glob(glob) => glob.is_match(text),
        }
    }
}

struct FactTest {
    path: Vec<String>,
    any_of: Vec<Pattern>,
}

impl FactTest {
    fn parse(map: &YamlNode, above: &[String], tests: &mut Vec<Self>) -> Result<(), Diagnostic> {
        for entry in map.entries()? {
            if above.is_empty() && matches!(&*entry.name, "optional" | "except") {
                return Err(Diagnostic::error(format!("`{}` is not a fact", entry.name))
                    .at(&entry.key.span)
                    .help(
                        "write the rule as `ROLE: {hosts: [...], except: [...], optional: true}`",
                    ));
            }
            let path = [above, &key_path(&entry.name)].concat();
            match entry.value.kind {
                Kind::Map(_) => Self::parse(&entry.value, &path, tests)?,
                _ => tests.push(Self {
                    path,
                    any_of: entry
                        .value
                        .items()
                        .iter()
                        .map(Pattern::parse)
                        .collect::<Result<_, _>>()?,
                }),
            }
        }
        Ok(())
    }

    fn holds(&self, host: &HostAttributes<'_>) -> bool {
        let wanted = |text: &str| self.any_of.iter().any(|pattern| pattern.matches(text));
        match host.facts.get_path(&self.path) {
            Some(Value::List(items)) => items.iter().any(|item| wanted(&item.to_string())),
            Some(value) => wanted(&value.to_string()),
            // `os: debian` and `os: debian/12` hold for `debian/12.5`.
            None => host.built_in_facts.iter().any(|(name, value)| {
                self.path == [*name] && value.is_some_and(|it| os_names(it).any(&wanted))
            }),
        }
    }
}

impl<'de> Deserialize<'de> for Rules {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Raw(node) = Raw::deserialize(deserializer)?;
        let parsed: Vec<_> = match &node.kind {
            Kind::Map(entries) => entries
                .iter()
                .map(|entry| Rule::parse(&entry.key, Some(&entry.value)))
                .collect(),
            _ => node
                .items()
                .iter()
                .map(|role| Rule::parse(role, None))
                .collect(),
        };
        let mut problems = Diagnostics::new();
        let all = parsed
            .into_iter()
            .filter_map(|rule| problems.ok_or_report(rule))
            .collect();
        Ok(Self { all, problems })
    }
}
