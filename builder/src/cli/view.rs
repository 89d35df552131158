//! A host's roles and parameters, as `show`, `explain` and `inventory` pick and report them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::error::Result;
use indexmap::IndexSet;
use rayon::prelude::*;
use serde::Serialize;

use super::{Context, output};
use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use imprint_data::value::{Map, Value, key_path};
use imprint_site::classify::{Classified, HostScope};
use imprint_site::resolve::resolve;
use imprint_site::{Site, SiteOptions};

/// How many hosts are resolved at a time, which bounds the memory.
const BATCH: usize = 128;

#[derive(Clone)]
pub struct Fact {
    pub path: Vec<String>,
    pub value: String,
}

impl std::str::FromStr for Fact {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const MAX_KEYS: usize = 32;
        let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
        let path: Vec<String> = key_path(name)
            .iter()
            .flat_map(|key| key.split('.'))
            .map(str::to_owned)
            .collect();
        if path.len() > MAX_KEYS {
            return Err("the name has too many parts");
        }
        Ok(Self {
            path,
            value: value.to_owned(),
        })
    }
}

/// `os.family=Debian` becomes `{os: {family: Debian}}`.
fn nested(facts: &[&Fact], depth: usize) -> Map {
    let mut by_key: BTreeMap<&str, Vec<&Fact>> = BTreeMap::new();
    for fact in facts {
        fact.path
            .get(depth)
            .into_iter()
            .for_each(|key| by_key.entry(key).or_default().push(fact));
    }
    let value = |facts: &[&Fact]| match facts.last() {
        Some(last) if last.path.len() == depth + 1 => last.value.as_str().into(),
        _ => nested(facts, depth + 1).into(),
    };
    by_key
        .iter()
        .map(|(key, facts)| (*key, value(facts)))
        .collect()
}

/// The options that select a host or narrow it down, besides its name.
#[derive(clap::Args)]
pub struct Selection {
    /// In place of a host, one that has just these facts
    #[arg(long, value_name = "NAME=VALUE")]
    pub fact: Vec<Fact>,
    /// Only this environment, as on a host that several share
    #[arg(long, value_name = "NAME")]
    pub environment: Option<String>,
}

impl Selection {
    pub fn environment(&self) -> Option<&str> {
        self.environment.as_deref()
    }

    /// Opens the site and classifies `host`, or without one a host that has just the facts.
    pub fn open_host(
        &self,
        context: &Context,
        host: Option<&str>,
    ) -> Result<(Arc<Site>, Arc<Classified>)> {
        let environment = self.environment.clone().map(|value| Fact {
            path: vec!["environment".into()],
            value,
        });
        let facts = nested(&self.fact.iter().chain(&environment).collect::<Vec<_>>(), 0);
        let options = SiteOptions {
            ad_hoc_facts: host.is_none().then(|| facts.clone()),
            ..context.options()
        };
        let site = Site::open(&context.site, &options)?;
        let host = match host {
            Some(host) => site.classify(site.find_host(host)?),
            None => Arc::new(site.classify_ad_hoc(&facts)?),
        };
        Ok((site, host))
    }
}

/// Prints warnings, and fails on errors.
pub fn report(host: &Classified, problems: Diagnostics) -> Result<(), Diagnostics> {
    let name = &host.identity.name;
    output::warn_or_fail(if host.identity.is_ad_hoc() {
        problems
    } else {
        problems.for_host(name)
    })
}

/// The host's scope in `environment`, or all of its scopes. What is wrong with them goes to
/// `problems`.
pub fn scopes<'a>(
    host: &'a Classified,
    environment: Option<&str>,
    problems: &mut Diagnostics,
) -> Vec<&'a HostScope> {
    problems.append(host.problems.clone());
    let picked: Vec<&HostScope> = host
        .scopes
        .iter()
        .filter(|scope| is_in(scope, environment))
        .collect();
    picked
        .iter()
        .for_each(|scope| problems.append(scope.all_problems()));
    if let Some(environment) = environment.filter(|_| picked.is_empty() && !problems.has_errors()) {
        let known: Vec<&str> = host
            .scopes
            .iter()
            .filter_map(|scope| scope.environment.as_deref())
            .collect();
        let known = if known.is_empty() {
            "none".to_owned()
        } else {
            known.join(", ")
        };
        problems.push(
            Diagnostic::error(format!("it is not in environment `{environment}`"))
                .note(format!("it is in: {known}")),
        );
    }
    picked
}

pub fn is_in(scope: &HostScope, environment: Option<&str>) -> bool {
    environment.is_none_or(|name| scope.environment_name().eq_ignore_ascii_case(name))
}

/// Parses `key` as `web:port`, or with dots as Hiera writes it, whichever exists.
pub fn parse_key(key: &str, exists: impl Fn(&[String]) -> bool) -> Vec<String> {
    let dotted = key.split('.').map(str::to_owned).collect();
    [key_path(key), vec![key.to_owned()], dotted]
        .into_iter()
        .find(|path| exists(path))
        .unwrap_or_else(|| key_path(key))
}

/// The path and value of `key`, if it can be had in spite of errors in the host's other parameters.
pub fn imported_parameter(
    site: &Site,
    host: &Classified,
    key: &str,
) -> Option<(Vec<String>, Value)> {
    let path = parse_key(key, |path| imported_value(site, host, path).is_some());
    imported_value(site, host, &path).map(|value| (path, value))
}

pub fn imported_value(site: &Site, host: &Classified, path: &[String]) -> Option<Value> {
    if host.problems.has_errors() {
        return None;
    }
    let (first, below) = path.split_first()?;
    site.imported_parameter(&host.identity.name, first)?
        .get_path(below)
        .cloned()
}

pub fn no_parameter(parameters: &Map, path: &[String]) -> Diagnostic {
    let problem = Diagnostic::error(format!("there is no parameter `{}`", path.join(":")));
    let root = Value::from(parameters.clone());
    let Some((found, parent)) = (0..path.len())
        .rev()
        .find_map(|n| Some((n, root.get_path(&path[..n])?)))
    else {
        return problem;
    };
    let keys = parent.as_map().into_iter().flat_map(Map::keys);
    match path
        .get(found)
        .and_then(|key| imprint_data::diagnostic::nearest(key, keys))
    {
        Some(meant) => {
            let meant = [&path[..found], &[meant.to_string()], &path[found + 1..]].concat();
            problem.help(format!("did you mean `{}`?", meant.join(":")))
        }
        None => problem,
    }
}

/// On a host that environments share, the top level has all of their roles and the parameters on
/// which they agree, and `scopes` has each of them in full.
#[derive(Serialize)]
pub struct HostView {
    pub name: Arc<str>,
    pub os: Option<Arc<str>>,
    pub facts: Map,
    #[serde(flatten)]
    pub whole: ScopeView,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<ScopeView>,
}

#[derive(Serialize)]
pub struct ScopeView {
    pub environment: Option<Arc<str>>,
    pub roles: Vec<Arc<str>>,
    pub parameters: Map,
}

impl HostView {
    /// Resolves the host. Returns `None` exactly when it adds an error to `problems`.
    pub fn of(
        site: &Site,
        host: &Classified,
        environment: Option<&str>,
        problems: &mut Diagnostics,
    ) -> Option<Self> {
        let picked = scopes(host, environment, problems);
        if problems.has_errors() {
            return None;
        }
        let view = |scope: &HostScope| {
            let parameters = problems
                .ok_or_report(resolve(site, &host.identity, scope))?
                .parameters;
            let roles = scope.roles.iter().map(|role| role.name.clone()).collect();
            Some(ScopeView {
                environment: scope.environment.clone(),
                roles,
                parameters,
            })
        };
        let mut scopes: Vec<ScopeView> = picked.into_iter().map(view).collect::<Option<_>>()?;
        let whole = match scopes.len() {
            1 => scopes.pop()?,
            _ => ScopeView {
                environment: None,
                roles: scopes
                    .iter()
                    .flat_map(|it| it.roles.clone())
                    .collect::<IndexSet<_>>()
                    .into_iter()
                    .collect(),
                parameters: scopes
                    .iter()
                    .map(|it| it.parameters.clone())
                    .reduce(|a, b| common_parameters(&a, &b))
                    .unwrap_or_default(),
            },
        };
        let identity = &host.identity;
        Some(Self {
            name: identity.name.clone(),
            os: identity.os.clone(),
            facts: identity.facts.clone(),
            whole,
            scopes,
        })
    }

    /// Prints the host's warnings, and fails on its errors.
    pub fn reported(
        site: &Site,
        host: &Classified,
        environment: Option<&str>,
    ) -> Result<Self, Diagnostics> {
        let mut problems = Diagnostics::new();
        let view = Self::of(site, host, environment, &mut problems);
        report(host, problems)?;
        view.ok_or_else(Diagnostics::new)
    }

    /// One for each environment.
    pub fn each_scope(&self) -> &[ScopeView] {
        if self.scopes.is_empty() {
            std::slice::from_ref(&self.whole)
        } else {
            &self.scopes
        }
    }
}

fn common_parameters(one: &Map, other: &Map) -> Map {
    let common = one
        .iter()
        .filter_map(|(key, value)| match (value, other.get(key)?) {
            (Value::Map(one), Value::Map(other)) => {
                Some((key.clone(), common_parameters(one, other).into()))
            }
            (one, other) => (one == other).then(|| (key.clone(), one.clone())),
        });
    common.collect()
}

/// Runs `make` on every host in parallel, and hands the results to `take` in the hosts' order.
/// Hosts with errors are skipped, and reported together at the end.
pub fn for_each_host<T: Send>(
    site: &Site,
    environment: Option<&str>,
    make: impl Fn(&Classified, &mut Diagnostics) -> Option<T> + Sync,
    mut take: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let mut all = Diagnostics::new();
    let mut in_environment = environment.is_none();
    for batch in site.hosts().chunks(BATCH) {
        let one = |name: &Arc<str>| {
            let host = site.classify(name);
            let mut problems = Diagnostics::new();
            let wanted = host.problems.has_errors()
                || host.scopes.iter().any(|scope| is_in(scope, environment));
            wanted.then(|| (make(&host, &mut problems), problems.for_host(name)))
        };
        for (made, problems) in batch.par_iter().filter_map(one).collect::<Vec<_>>() {
            in_environment = true;
            all.append(problems);
            made.map(&mut take).transpose()?;
        }
    }
    if let Some(environment) = environment.filter(|_| !in_environment) {
        all.push(Diagnostic::warning(format!(
            "no host is in environment `{environment}`"
        )));
    }
    Ok(output::warn_or_fail(all)?)
}
