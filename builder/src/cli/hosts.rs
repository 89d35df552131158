use std::process::ExitCode;
use std::sync::Arc;

use super::error::Result;
use indexmap::IndexSet;
use serde::Serialize;

use super::view::{self, Fact};
use super::{Context, output};
use imprint_data::diagnostic::Diagnostics;
use imprint_data::text::{escaped_lines, table};
use imprint_data::value::Value;
use imprint_site::classify::{Classified, Identity, os_names};

const EXAMPLE: &str = "Examples:
  imprint hosts --long
  imprint hosts --role web --environment prod --fact provisioning=kvm";

/// List the hosts, or those that pass every filter
#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// Only hosts that hold this role, directly or through another
    #[arg(long, value_name = "NAME")]
    role: Vec<String>,
    /// Only hosts in this environment, and only their roles there
    #[arg(long, value_name = "NAME")]
    environment: Option<String>,
    /// Only hosts with this fact, or with a list that holds it. `os` and `domain` count as facts
    #[arg(long, value_name = "NAME=VALUE")]
    fact: Vec<Fact>,
    /// Also print each host's environments, OS and roles
    #[arg(long, short)]
    long: bool,
    /// Print a JSON list of the hosts, each with its environments, OS and roles
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Listed {
    name: Arc<str>,
    environments: Vec<Arc<str>>,
    os: Option<Arc<str>>,
    roles: Vec<Arc<str>>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let site = context.open_site()?;
        let mut hosts = Vec::new();
        let keep = |host| {
            hosts.push(host);
            Ok(())
        };
        view::for_each_host(
            &site,
            self.environment.as_deref(),
            |host, problems| self.list(host, problems),
            keep,
        )?;
        // A typo in a role's name must not look like a role that nobody holds.
        for role in self.role.iter().filter(|_| hosts.is_empty()) {
            site.census().hosts_with_role(None, role)?;
        }
        match self.json {
            true => output::json(&hosts)?,
            false => self.print(&hosts),
        }
        Ok(ExitCode::SUCCESS)
    }

    fn list(&self, host: &Classified, problems: &mut Diagnostics) -> Option<Listed> {
        problems.append(host.problems.clone());
        let scopes = host
            .scopes
            .iter()
            .filter(|scope| view::is_in(scope, self.environment.as_deref()));
        scopes
            .clone()
            .filter(|scope| scope.roles_uncertain)
            .for_each(|scope| problems.append(scope.all_problems()));
        let roles: IndexSet<_> = scopes
            .clone()
            .flat_map(|scope| &scope.roles)
            .map(|role| role.name.clone())
            .collect();
        let passes = self.role.iter().all(|role| roles.contains(role.as_str()))
            && self.fact.iter().all(|fact| has_fact(&host.identity, fact));
        passes.then(|| Listed {
            name: host.identity.name.clone(),
            environments: scopes
                .filter_map(|scope| scope.environment.clone())
                .collect(),
            os: host.identity.os.clone(),
            roles: roles.into_iter().collect(),
        })
    }

    fn print(&self, hosts: &[Listed]) {
        let or_dash = |text: String| {
            if text.is_empty() {
                "-".to_owned()
            } else {
                text
            }
        };
        let columns = |host: &Listed| {
            let os = host.os.as_deref().unwrap_or_default().to_owned();
            [
                host.name.to_string(),
                host.environments.join(","),
                os,
                host.roles.join(","),
            ]
            .map(or_dash)
        };
        let text = match self.long {
            true => table(&Vec::from_iter(hosts.iter().map(columns))),
            false => Vec::from_iter(hosts.iter().map(|host| &*host.name)).join("\n"),
        };
        if !hosts.is_empty() {
            anstream::println!("{}", escaped_lines(&text));
        }
    }
}

fn has_fact(host: &Identity, fact: &Fact) -> bool {
    let is_it = |value: &Value| value.to_string() == fact.value;
    let stated = host.facts.get_path(&fact.path);
    let built_in = match fact.path.join(":").as_str() {
        // `debian` and `debian/12` take in `debian/12.5`.
        "os" => host
            .os
            .as_deref()
            .is_some_and(|os| os_names(os).any(|name| name == fact.value)),
        "domain" => host.domain.as_deref() == Some(&fact.value),
        _ => false,
    };
    built_in
        || stated.is_some_and(|value| {
            value
                .as_list()
                .map_or_else(|| is_it(value), |items| items.iter().any(is_it))
        })
}
