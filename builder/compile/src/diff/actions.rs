//! Changes to roles, accounts, packages, services and the like.

use super::blank::without_placeholders;
use super::files::action;
use super::{Action, Change, Kind};
use crate::assemble::environment_of;
use crate::render::PLACEHOLDER;
use imprint_data::value::REDACTED;
use imprint_format::bundle::{Bundle, Scope};
use serde::Serialize;
use serde_json::{Map, Value};
use std::collections::{BTreeMap, BTreeSet};

/// The fields of each resource, by its kind and name.
type Resources = BTreeMap<(Kind, String), Map<String, Value>>;

pub(super) fn compare(old: &Bundle, new: &Bundle, changes: &mut Vec<Change>) {
    let shared = old.scopes.len() > 1 || new.scopes.len() > 1;
    let before = resources(old, shared);
    let after = resources(new, shared);
    let secrets: Vec<&String> = old
        .scopes
        .iter()
        .chain(&new.scopes)
        .flat_map(|scope| &scope.secrets)
        .collect();
    for key in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let was = before.get(key);
        let is = after.get(key);
        // A layer is added or removed with its role, which is shown already. Only a change to its
        // `uses` values is shown.
        if was == is || (key.0 == Kind::Layer && (was.is_none() || is.is_none())) {
            continue;
        }
        let action = if key.0 == Kind::Host {
            Action::Changed
        } else {
            action(was, is)
        };
        let mut change = Change::new(key.0, &key.1, action);
        let blanked =
            |fields| without_placeholders(&serde_json::json!(fields).to_string()).into_owned();
        change.certain = blanked(was) != blanked(is);
        let fields = was
            .iter()
            .chain(&is)
            .flat_map(|fields| fields.keys())
            .filter(|_| is.is_some());
        for field in fields.collect::<BTreeSet<_>>() {
            let [from, to] = [was, is].map(|fields| fields?.get(field));
            change
                .details
                .extend((from != to).then(|| describe(field, was.map(|_| from), to, &secrets)));
        }
        changes.push(change);
    }
}

/// Describes a changed field. `from` is `None` for a resource that is new.
fn describe(
    field: &str,
    from: Option<Option<&Value>>,
    to: Option<&Value>,
    secrets: &[&String],
) -> String {
    // A template may have made a step's data out of a secret in a form that cannot be recognised.
    let is_hidden = |value: &Value| {
        holds_secret(value, secrets) || (value.get("typed").is_some() && !secrets.is_empty())
    };
    if field == "password" || from.flatten().into_iter().chain(to).any(is_hidden) {
        return format!(
            "{field}: {REDACTED}{}",
            if from.is_some() {
                ", which differs"
            } else {
                ""
            }
        );
    }
    let show = |value: Option<&Value>| value.map_or_else(|| "unset".into(), display_text);
    from.map_or_else(
        || format!("{field}: {}", show(to)),
        |from| format!("{field}: {} -> {}", show(from), show(to)),
    )
}

fn holds_secret(value: &Value, secrets: &[&String]) -> bool {
    match value {
        Value::String(text) => {
            let as_json =
                |secret: &str| Value::from(secret).to_string().trim_matches('"').to_owned();
            text.contains(PLACEHOLDER)
                || secrets
                    .iter()
                    .any(|secret| text.contains(*secret) || text.contains(&as_json(secret)))
        }
        Value::Array(items) => items.iter().any(|item| holds_secret(item, secrets)),
        Value::Object(fields) => fields.values().any(|item| holds_secret(item, secrets)),
        _ => false,
    }
}

/// A command is shown with its values in their places.
fn display_text(value: &Value) -> String {
    let command = value.get("run").unwrap_or(value);
    let Some(shell) = command.get("shell").and_then(Value::as_str) else {
        return value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned);
    };
    let values = command
        .get("env")
        .and_then(Value::as_object)
        .into_iter()
        .flatten();
    values.fold(shell.trim_end().to_owned(), |shell, (name, value)| {
        shell.replace(&format!("${{{name}}}"), value.as_str().unwrap_or_default())
    })
}

fn resources(bundle: &Bundle, shared: bool) -> Resources {
    let mut resources = Resources::new();
    let Bundle {
        fleet: _,
        host: _,
        os,
        settings,
        scopes,
    } = bundle;
    let mut host = fields(settings);
    host.remove("maintenance");
    host.extend(
        settings
            .maintenance
            .iter()
            .flat_map(super::maintenance::fields),
    );
    host.extend(os.clone().map(|os| ("os".into(), os.into())));
    let environments: Vec<&str> = scopes.iter().filter_map(environment_of).collect();
    host.extend(
        (!environments.is_empty()).then(|| ("environment".into(), environments.join(", ").into())),
    );
    resources.insert((Kind::Host, "host".into()), host);
    for scope in scopes {
        let place = match environment_of(scope) {
            Some(name) if shared => format!(" in {name}"),
            _ => String::new(),
        };
        for (kind, name, fields) in resources_of_scope(scope) {
            let is_host_wide = match kind {
                Kind::Host | Kind::Package | Kind::Group | Kind::User | Kind::File => true,
                Kind::Role
                | Kind::Script
                | Kind::Layer
                | Kind::Service
                | Kind::Validator
                | Kind::Step
                | Kind::Check
                | Kind::Wipe
                | Kind::Run => false,
            };
            resources.insert(
                (kind, if is_host_wide { name } else { name + &place }),
                fields,
            );
        }
    }
    resources
}

fn resources_of_scope(scope: &Scope) -> Vec<(Kind, String, Map<String, Value>)> {
    let Scope {
        roles,
        renamed,
        layers,
        groups,
        users,
        packages,
        services,
        validators,
        steps,
        checks,
        wipe,
        // The environment is shown with the host, and what packs hold is shown as files.
        environment: _,
        packs: _,
        pieces: _,
        // `locked` compares these.
        catalogue: _,
        // These follow from the rest of the site.
        sweep: _,
        secrets: _,
        content: _,
        waits: _,
    } = scope;
    let mut all = Vec::new();
    for role in roles {
        let former = renamed
            .get(role)
            .map(|names| ("renamed_from".to_owned(), names.join(", ").into()));
        all.push((Kind::Role, role.clone(), Map::from_iter(former)));
    }
    all.extend(
        layers
            .iter()
            .map(|it| (Kind::Layer, it.name.to_string(), fields(&it.uses))),
    );
    all.extend(
        packages
            .iter()
            .map(|it| (Kind::Package, it.name.clone(), fields(it))),
    );
    all.extend(
        groups
            .iter()
            .map(|it| (Kind::Group, it.name.clone(), fields(it))),
    );
    all.extend(
        users
            .iter()
            .map(|it| (Kind::User, it.name.clone(), fields(it))),
    );
    all.extend(
        services
            .iter()
            .map(|it| (Kind::Service, it.name.clone(), fields(it))),
    );
    all.extend(
        validators
            .iter()
            .map(|it| (Kind::Validator, it.path.to_string(), fields(it))),
    );
    all.extend(
        steps
            .iter()
            .map(|it| (Kind::Step, it.name.clone(), fields(it))),
    );
    all.extend(
        checks
            .iter()
            .map(|it| (Kind::Check, it.name.clone(), fields(it))),
    );
    all.extend(
        wipe.iter()
            .map(|path| (Kind::Wipe, path.to_string(), Map::new())),
    );
    all
}

/// A resource's fields, without those that only name it or follow from the others.
fn fields(resource: &impl Serialize) -> Map<String, Value> {
    let Ok(Value::Object(mut fields)) = serde_json::to_value(resource) else {
        return Map::new();
    };
    fields.retain(|name, _| !matches!(&**name, "name" | "path" | "layer" | "digest"));
    fields
}
