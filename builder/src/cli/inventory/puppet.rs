//! Puppet's protocol for external node classifiers. It reads YAML, of which JSON is the safest
//! form.

use crate::cli::view::HostView;
use imprint_data::value::Map;

/// Puppet sets these itself, and fails a node that is given them.
const RESERVED: [&str; 4] = ["facts", "trusted", "server_facts", "environment"];

pub(super) fn answer(host: &HostView) -> Map {
    let scope = &host.whole;
    let of_class = |class: &str| -> Map {
        let own = scope.parameters.iter().filter_map(|(key, value)| {
            let (_, name) = key.rsplit_once("::").filter(|(owner, _)| *owner == class)?;
            Some((name, value.clone()))
        });
        own.collect()
    };
    let classes: Map = scope
        .roles
        .iter()
        .map(|role| (role.clone(), of_class(role).into()))
        .collect();
    let variables = scope
        .parameters
        .iter()
        .filter(|(key, _)| !key.contains("::") && !RESERVED.contains(&&***key));
    let variables: Map = variables
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect();
    let environment = scope
        .environment
        .clone()
        .map(|name| ("environment", name.into()));
    [
        ("classes", classes.into()),
        ("parameters", variables.into()),
    ]
    .into_iter()
    .chain(environment)
    .collect()
}
