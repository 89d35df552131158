use super::error::Result;
use super::{Context, output};
use anstream::println;
use anstyle::Style;
use imprint_data::text::{count, escaped, escaped_lines};
use imprint_data::value::Value;
use imprint_data::yaml::Dialect;
use imprint_site::declare::Variable;
use imprint_site::layer::Layer;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;
use std::sync::Arc;

const HOSTS_NAMED: usize = 12;

/// List each role's owner, variables and hosts
#[derive(clap::Args)]
#[command(after_help = "Example:\n  imprint roles web")]
pub struct Args {
    /// Only these roles, with all their hosts named
    #[arg(value_name = "ROLE")]
    roles: Vec<String>,
    /// Print {"roles": [{"name", "owner", "description", "optional", "has", "variables", "hosts"}]}
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct Role<'a> {
    name: &'a str,
    owner: Option<&'a str>,
    description: Option<&'a str>,
    optional: bool,
    has: BTreeSet<&'a str>,
    variables: BTreeMap<&'a str, Described<'a>>,
    hosts: BTreeSet<&'a str>,
}

#[derive(Serialize)]
pub struct Described<'a> {
    #[serde(flatten)]
    variable: &'a Variable,
    pub default: Option<Value>,
}

impl<'a> Described<'a> {
    pub fn new(variable: &'a Variable) -> Self {
        Self {
            variable,
            default: variable
                .default
                .as_ref()
                .and_then(|raw| raw.0.to_value(Dialect::Native).ok()),
        }
    }
}

/// `int, at least 1, default 80: The port to listen on`
impl std::fmt::Display for Described<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let variable = self.variable;
        let traits = [
            serde_json::json!(variable.r#type)
                .as_str()
                .map(str::to_owned),
            (!variable.one_of.is_empty()).then(|| format!("one of {}", variable.one_of.join("|"))),
            variable.min.map(|min| format!("at least {min}")),
            variable.max.map(|max| format!("at most {max}")),
            variable.required.then(|| "required".into()),
            self.default
                .as_ref()
                .map(|default| format!("default {default}")),
        ];
        f.write_str(&traits.into_iter().flatten().collect::<Vec<_>>().join(", "))?;
        variable
            .description
            .iter()
            .try_for_each(|description| write!(f, ": {description}"))
    }
}

impl<'a> Role<'a> {
    fn add(&mut self, layer: &'a Layer) {
        let declared = &layer.declared;
        self.owner = self.owner.or(declared.owner.as_deref());
        self.description = self.description.or(declared.description.as_deref());
        self.optional |= declared.optional;
        self.has
            .extend(declared.has.iter().map(|role| role.as_str()));
        for (key, variable) in &declared.variables.by_key {
            self.variables
                .entry(key)
                .or_insert_with(|| Described::new(variable));
        }
    }

    fn print(&self, hosts_named: usize) {
        let bold = Style::new().bold();
        let optional = if self.optional { " (optional)" } else { "" };
        println!(
            "{bold}{}{bold:#}{optional}{}",
            escaped(self.name),
            self.description
                .map(|it| format!(": {}", escaped_lines(it)))
                .unwrap_or_default()
        );
        self.owner
            .iter()
            .for_each(|owner| println!("  owner: {}", escaped_lines(owner)));
        if !self.has.is_empty() {
            println!(
                "  has: {}",
                escaped(&Vec::from_iter(self.has.iter().copied()).join(", "))
            );
        }
        self.variables.iter().for_each(|(key, variable)| {
            println!(
                "{}",
                escaped_lines(&format!("  variable {key} ({variable})"))
            )
        });
        let named: Vec<&str> = self.hosts.iter().copied().take(hosts_named).collect();
        let more = if named.len() < self.hosts.len() {
            ", ..."
        } else {
            ""
        };
        println!(
            "  {}{} {}{more}",
            count(self.hosts.len(), "host"),
            if named.is_empty() { "" } else { ":" },
            named.join(", ")
        );
    }
}

impl Args {
    pub fn run(self, context: &Context) -> Result<ExitCode> {
        let site = context.open_site()?;
        let census = site.census();
        let layers = site.shared_layers();
        let known: &BTreeSet<Arc<str>> = census.roles();
        if let Some(role) = self
            .roles
            .iter()
            .find(|role| !known.contains(role.as_str()))
        {
            return Err(imprint_data::diagnostic::Diagnostic::unknown_role(role, known).into());
        }
        let wanted = known
            .iter()
            .filter(|name| self.roles.is_empty() || self.roles.iter().any(|it| **it == ***name));
        let mut roles: BTreeMap<&str, Role<'_>> = wanted
            .map(|name| {
                (
                    &**name,
                    Role {
                        name,
                        ..Role::default()
                    },
                )
            })
            .collect();
        let mut problems = imprint_data::diagnostic::Diagnostics::new();
        for layer in &layers {
            layer
                .role()
                .and_then(|name| roles.get_mut(&**name))
                .into_iter()
                .for_each(|role| role.add(layer));
            for rule in layer
                .declared
                .assign
                .all
                .iter()
                .filter(|rule| rule.optional)
            {
                roles
                    .entry(&rule.role)
                    .and_modify(|role| role.optional = true);
            }
        }
        for host in census.hosts() {
            problems.append(host.problems.clone().for_host(&host.identity.name));
            for scope in &host.scopes {
                if scope.roles_uncertain {
                    problems.append(scope.all_problems().for_host(&host.identity.name));
                }
                for held in &scope.roles {
                    roles
                        .entry(&held.name)
                        .and_modify(|role| _ = role.hosts.insert(&host.identity.name));
                }
            }
        }
        problems.into_result(())?;
        if self.json {
            output::json(&serde_json::json!({"roles": Vec::from_iter(roles.values())}))?;
        } else {
            roles.values().for_each(|role| {
                role.print(if self.roles.is_empty() {
                    HOSTS_NAMED
                } else {
                    usize::MAX
                })
            });
        }
        Ok(ExitCode::SUCCESS)
    }
}
