//! Ansible's protocol for inventory scripts.

use std::collections::BTreeMap;

use crate::cli::error::Result;

use super::{Feed, without_secrets};
use crate::cli::view::{self, HostView};
use imprint_data::diagnostic::Diagnostics;
use imprint_data::value::{Map, Value};
use imprint_site::classify::Classified;

#[derive(clap::Args)]
pub struct Args {
    /// Print all groups and hosts, which is the default
    #[arg(long)]
    list: bool,
    /// Print one host's variables
    #[arg(long, conflicts_with = "list")]
    host: Option<String>,
    /// Ends the name of each role's group. reclass's own adapter uses `_hosts`
    #[arg(long, default_value = "", value_name = "TEXT")]
    suffix: String,
}

impl Args {
    pub(super) fn answer(&self, feed: &Feed) -> Result<Map> {
        if let Some(host) = &self.host {
            return Ok(feed.host(Some(host), &[])?.whole.parameters);
        }
        let site = feed.context.open_site()?;
        let mut groups: BTreeMap<String, Vec<Value>> = BTreeMap::new();
        let mut variables = Vec::new();
        let resolve = |host: &Classified, problems: &mut Diagnostics| {
            HostView::of(&site, host, feed.environment, problems)
                .map(|host| without_secrets(host, problems))
        };
        view::for_each_host(&site, feed.environment, resolve, |host| {
            let name = Value::from(host.name.clone());
            for group in self.groups_of(&host) {
                let members = groups.entry(group).or_default();
                members.extend((members.last() != Some(&name)).then(|| name.clone()));
            }
            variables.push((host.name, host.whole.parameters.into()));
            Ok(())
        })?;
        let one = |key: &str, value: Value| Value::from(Map::from_iter([(key, value)]));
        let groups = groups
            .into_iter()
            .map(|(group, hosts)| (group, one("hosts", hosts.into())));
        Ok(groups
            .chain([(
                "_meta".to_owned(),
                one("hostvars", Map::from_iter(variables).into()),
            )])
            .collect())
    }

    fn groups_of(&self, host: &HostView) -> Vec<String> {
        let roles = host
            .whole
            .roles
            .iter()
            .map(|role| format!("{role}{}", self.suffix));
        let classes = host
            .facts
            .get("classes")
            .and_then(Value::as_list)
            .into_iter()
            .flat_map(|list| list.iter());
        let environments = host
            .each_scope()
            .iter()
            .filter_map(|scope| scope.environment.as_ref());
        let names = roles
            .chain(classes.map(Value::to_string))
            .chain(environments.map(|name| format!("env_{name}")));
        // Ansible leaves a host out unless some group has it, and warns of a name that is not an
        // identifier.
        let identifier = |name: String| {
            name.replace("::", "_")
                .replace(|c: char| !c.is_alphanumeric(), "_")
        };
        names.map(identifier).chain(["all".to_owned()]).collect()
    }
}
