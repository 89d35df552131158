//! A host's `window`, `switch` and `reboot`, and the hosts that it takes turns with.

use imprint_data::diagnostic::Diagnostic;
use imprint_data::fingerprint::Fingerprint;
use imprint_data::memo::Memo;
use imprint_data::typed::Spanned;
use imprint_format::Digest;
use imprint_format::maintenance::{Maintenance, Pool};
use imprint_format::window::Window;
use imprint_site::Site;
use imprint_site::classify::{Classified, HostScope};
use imprint_site::declare::{LayerFile, RebootSetting, SwitchSetting};
use imprint_site::layer::Layer;
use std::collections::HashMap;
use std::sync::Arc;

/// Finds one of the three keys in a layer.
type Key<T> = fn(&LayerFile) -> Option<&Spanned<T>>;
type RoleInEnvironment = (Option<Arc<str>>, Arc<str>);

/// The name of each host of a pool, and the time until which it is silenced.
pub(crate) type Members = Arc<[(Arc<str>, u64)]>;

/// Works out the maintenance of each host, and remembers the pools that they share.
#[derive(Default)]
pub(crate) struct Planner {
    /// `None` is a role whose hosts may all be away at once.
    pools: Memo<RoleInEnvironment, Result<Option<(Pool, Members)>, Diagnostic>>,
}

/// A host's maintenance, without what needs keys.
#[derive(Default)]
pub(crate) struct Plan {
    /// Its pools have no `hosts` yet.
    pub maintenance: Option<Maintenance>,
    /// By the digest of the pool.
    pub members: HashMap<Digest, Members>,
}

impl Planner {
    pub(crate) fn plan(&self, site: &Site, host: &Classified) -> Result<Plan, Diagnostic> {
        let window = stated(host, "window", |layer| layer.window.as_ref())?;
        let switch = stated(host, "switch", |layer| layer.switch.as_ref())?
            .filter(|it| it.value == SwitchSetting::InWindow);
        let reboot = stated(host, "reboot", |layer| layer.reboot.as_ref())?
            .filter(|it| it.value == RebootSetting::WhenNeeded);
        if let (Some(switch), None) = (switch, window) {
            let problem = Diagnostic::error("`switch: in_window` needs a `window`");
            return Err(problem.at(&switch.span));
        }
        let mut maintenance = Maintenance::default();
        if let Some(stated) = window
            && let Some(window) = &stated.value.0
        {
            check_length(site, window).map_err(|problem| problem.at(&stated.span))?;
            maintenance.window = Some(window.clone());
            maintenance.switch_in_window = switch.is_some();
        }
        let mut members = HashMap::new();
        if let Some(reboot) = reboot {
            maintenance.reboot = true;
            let pools = self.pools(site, host);
            for (pool, hosts) in pools.map_err(|problem| problem.at(&reboot.span))? {
                members.insert(pool.digest, hosts);
                maintenance.pools.push(pool);
                maintenance.overdue = site.settings.checkin.overdue.map(|it| it.seconds());
            }
        }
        Ok(Plan {
            maintenance: Some(maintenance).filter(|it| *it != Maintenance::default()),
            members,
        })
    }

    fn pools(&self, site: &Site, host: &Classified) -> Result<Vec<(Pool, Members)>, Diagnostic> {
        let mut pools: Vec<(Pool, Members)> = Vec::new();
        for scope in host.scopes.iter().filter(|scope| !scope.is_wiped()) {
            if !scope.layers.iter().any(|it| it.declared.reboot.is_some()) {
                return Err(Diagnostic::error(format!(
                    "a reboot would also stop the environment `{}`, which does not allow one",
                    scope.environment_name()
                ))
                .help("set `reboot` in a layer that all environments of the host have"));
            }
            for role in &scope.roles {
                let key = (scope.environment.clone(), role.name.clone());
                let found = self.pools.get_or_race(&key, || pool(site, &key))?;
                // Roles that have the same hosts and limit need only one pool between them.
                pools.extend(found.filter(|(new, _)| {
                    let is_same = |old: &Pool| old.digest == new.digest && old.limit == new.limit;
                    !pools.iter().any(|(old, _)| is_same(old))
                }));
            }
        }
        Ok(pools)
    }
}

/// The value that holds for the whole host, on which its environments have to agree.
fn stated<'a, T: PartialEq>(
    host: &'a Classified,
    name: &str,
    key: Key<T>,
) -> Result<Option<&'a Spanned<T>>, Diagnostic> {
    let mut found: Option<&Spanned<T>> = None;
    for scope in &host.scopes {
        match (found, stated_in_scope(scope, name, key)?) {
            (Some(one), Some(other)) if one.value != other.value => {
                return Err(disagreement("environments", name, one, other));
            }
            (None, other) => found = other,
            (Some(_), _) => {}
        }
    }
    Ok(found)
}

/// The most specific layer decides. Between two unrelated roles, neither is the more specific.
fn stated_in_scope<'a, T: PartialEq>(
    scope: &'a HostScope,
    name: &str,
    key: Key<T>,
) -> Result<Option<&'a Spanned<T>>, Diagnostic> {
    let statement = |layer: &'a Arc<Layer>| Some((layer.role(), key(&layer.declared)?));
    let mut statements = scope.active_layers().rev().filter_map(statement);
    let Some((role, last)) = statements.next() else {
        return Ok(None);
    };
    let mut decided = Vec::from_iter(role);
    for (other_role, other) in statements.filter(|_| role.is_some()) {
        // A layer of no role has overruled all that came before it.
        let Some(other_role) = other_role else { break };
        if decided.iter().any(|role| scope.related(role, other_role)) {
            continue;
        }
        if other.value != last.value {
            return Err(disagreement("roles", name, last, other));
        }
        decided.push(other_role);
    }
    Ok(Some(last))
}

fn disagreement<T>(who: &str, name: &str, one: &Spanned<T>, other: &Spanned<T>) -> Diagnostic {
    Diagnostic::error(format!("two {who} of the host disagree on its `{name}`"))
        .at(&one.span)
        .also(&other.span, "the other value")
        .help(format!("make them equal, or set `{name}` for the host"))
}

/// A host acts only when it polls, so a poll has to fall inside each window.
fn check_length(site: &Site, window: &Window) -> Result<(), Diagnostic> {
    // Cron counts in whole minutes.
    let minutes = site.settings.for_hosts().poll_every.div_ceil(60);
    let length = u64::from(window.length) / 60;
    if minutes < length {
        return Ok(());
    }
    Err(Diagnostic::error(format!(
        "a host that polls every {minutes}m could miss a window of {length}m"
    ))
    .help("make the window longer than `poll: {every: ...}` in imprint.yml"))
}

fn pool(
    site: &Site,
    (environment, role): &RoleInEnvironment,
) -> Result<Option<(Pool, Members)>, Diagnostic> {
    let hosts = site
        .census()
        .hosts_with_role(environment.as_deref(), role)?;
    // As in a rollout, the lowest limit among the role's hosts holds.
    let scopes = hosts.iter().flat_map(|host| &host.scopes);
    let limits = scopes
        .filter(|scope| scope.environment == *environment)
        .filter_map(|scope| {
            let layers = scope.layers.iter().rev();
            layers
                .filter(|layer| layer.role() == Some(role))
                .find_map(|layer| layer.declared.max_unavailable.as_ref())
        });
    let limit = limits.map(|it| it.of(hosts.len())).min().unwrap_or(1);
    if limit >= hosts.len() {
        return Ok(None);
    }
    let checkin = &site.settings.checkin;
    if checkin.url.is_none() {
        return Err(Diagnostic::error(format!(
            "the hosts of `{role}` cannot take turns to reboot without a check-in address"
        ))
        .help("set `checkin: {url: ...}` in imprint.yml")
        .note("if they may all reboot at once, give the role `max_unavailable: 100%`"));
    }
    let names = hosts.iter().map(|host| &host.identity.name);
    let members: Members = names
        .map(|name| (name.clone(), checkin.silenced_until(name)))
        .collect();
    let mut fingerprint = Fingerprint::new();
    for (name, silenced_until) in &*members {
        fingerprint.text(name).number(*silenced_until);
    }
    let pool = Pool {
        role: role.to_string(),
        limit,
        digest: fingerprint.finish(),
        hosts: Vec::new(),
    };
    Ok(Some((pool, members)))
}
