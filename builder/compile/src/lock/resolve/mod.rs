//! `imprint lock`: has apt or dnf solve what each host asks for, and records their choices.

mod apt;
mod changes;
mod companions;
mod dnf;
mod group;
mod offered;
mod pool;
mod relations;
mod solver;

pub use changes::{PackageChange, SystemSummary};

use super::file::{FILE_NAME, Lock, System};
use super::request::{Request, names_system, os_of};
use super::{Locked, Origin, check_needs_no_lock};
use crate::assemble::Assembler;
use crate::check::check_shared;
use crate::progress::each_host;
use crate::render::SecretMode;
use group::Group;
use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use imprint_site::Site;
use jiff::Timestamp;
use parking_lot::Mutex;
use pool::Pool;
use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

/// Which locked versions may move.
pub enum Update {
    Nothing,
    /// These, and all that is built from the same sources.
    Packages(Vec<String>),
    Everything,
}

/// What `imprint lock` did.
pub struct Outcome {
    pub is_changed: bool,
    pub systems: Vec<SystemSummary>,
    pub warnings: Diagnostics,
}

/// A request, and the first of the hosts that make it.
struct Asked {
    host: Arc<str>,
    request: Request,
}

/// Brings `imprint.lock` in line with the site. After an error the file is as it was.
pub fn write_lock(site: &Arc<Site>, update: &Update) -> Result<Outcome, Diagnostics> {
    let by_system = requests(site)?;
    let old = Lock::read(&site.root)?;
    let is_new = old.is_none();
    let old = old.unwrap_or_default();
    check_named(&old, update)?;
    let mut problems = Diagnostics::new();
    let mut new = Lock {
        updated: old.updated,
        systems: BTreeMap::new(),
    };
    for (name, asked) in &by_system {
        let solved = solve_system(old.systems.get(name), asked, update, &mut problems);
        new.systems.extend(solved.map(|it| (name.clone(), it)));
    }
    if matches!(update, Update::Everything) {
        problems.append(changes::lowered(&old, &new));
    }
    if problems.has_errors() {
        return Err(problems);
    }
    let is_changed = new != old;
    if is_new || (is_changed && matches!(update, Update::Everything)) {
        new.updated = Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default();
    }
    if is_changed {
        save(site, &new).map_err(|why| {
            Diagnostic::error(format!("cannot write it: {why}")).in_file(FILE_NAME)
        })?;
    }
    Ok(Outcome {
        is_changed,
        systems: changes::summaries(&old, &new),
        warnings: problems,
    })
}

/// The distinct requests of all hosts, by system. A site with errors gives none, since the lock
/// would lose the packages of its broken hosts.
fn requests(site: &Arc<Site>) -> Result<BTreeMap<String, Vec<Asked>>, Diagnostics> {
    let assembler = Assembler::without_lock(site, SecretMode::Placeholders);
    let distinct = Mutex::new(BTreeMap::new());
    let (unlocked, mut problems) = each_host("reading", site.hosts(), |name| {
        let mut host = assembler.host(site.classify(name), &[]);
        let declared = host.for_lock();
        let request = Request::new(&host.classified, &declared, &site.settings.lock);
        let Some(request) = host.problems.ok_or_report(request).flatten() else {
            let os = os_of(&host.classified).to_owned();
            return (Some((name.clone(), os, declared)), host.problems);
        };
        let wanted = request.wanted.iter().map(|it| (&it.key, &it.version));
        let content = format!("{:?} {:?}", Vec::from_iter(wanted), request.absent);
        let key = (request.system.clone(), group::key(&request), content);
        let mut distinct = distinct.lock();
        if distinct.get(&key).is_none_or(|it: &Asked| *name < it.host) {
            let host = name.clone();
            distinct.insert(key, Asked { host, request });
        }
        (None, host.problems)
    });
    problems.append(check_shared(&assembler));
    problems.clone().into_result(())?;

    let mut by_system: BTreeMap<String, Vec<Asked>> = BTreeMap::new();
    for ((system, ..), asked) in distinct.into_inner() {
        by_system.entry(system).or_default().push(asked);
    }
    if by_system.is_empty() {
        let problem = Diagnostic::error("no host has `repositories`, so there is nothing to lock");
        return Err(problem
            .help("declare them in the OS's layer, such as os/debian/12/init.yml")
            .into());
    }
    for (host, os, declared) in &unlocked {
        if let Err(problem) = check_needs_no_lock(os, declared, by_system.keys()) {
            problems.push_for(host, problem);
        }
    }
    for (key, names) in &site.settings.lock.also {
        if !by_system.keys().any(|system| names_system(key, system)) {
            let systems = Vec::from_iter(by_system.keys().cloned()).join(", ");
            let problem = Diagnostic::error(format!("no host with repositories runs `{key}`"))
                .at(names.first().map(|it| &it.span))
                .note(format!("the site has {systems}"));
            problems.push(problem);
        }
    }
    problems.into_result(by_system)
}

fn check_named(lock: &Lock, update: &Update) -> Result<(), Diagnostics> {
    let Update::Packages(names) = update else {
        return Ok(());
    };
    let packages = lock.systems.values().flat_map(|it| &it.packages);
    let known: BTreeSet<&str> = packages
        .flat_map(|it| [&it.name, it.source_name()])
        .collect();
    let unknown = names.iter().filter(|name| !known.contains(name.as_str()));
    let problems = unknown.map(|name| {
        Diagnostic::error(format!("the lock has no package `{name}`")).suggest(name, &known)
    });
    Diagnostics::from_iter(problems).into_result(())
}

fn solve_system(
    old: Option<&System>,
    asked: &[Asked],
    update: &Update,
    problems: &mut Diagnostics,
) -> Option<System> {
    let repositories = repository_ids(asked);
    let earlier = old.map(|old| with_ids(old, &repositories, asked));
    let earlier = earlier.unwrap_or_default();
    let mut pool = Pool::new(repositories.clone());
    for members in
        asked.chunk_by(|one, other| group::key(&one.request) == group::key(&other.request))
    {
        let group = Group::new(members, &repositories, &earlier, update)?;
        let solver = match group.open(problems) {
            Ok(solver) => solver,
            Err(problem) => {
                let covers = |old: &&System| asked.iter().all(|it| covers(old, &it.request));
                let kept = old
                    .filter(|_| matches!(update, Update::Nothing))
                    .filter(covers);
                problems.push(match kept {
                    Some(_) => problem
                        .into_warning()
                        .note("the lock lacks no package, and stays"),
                    None => problem,
                });
                return kept.cloned();
            }
        };
        problems.ok_or_report(group.solve(&*solver, &mut pool))?;
    }
    problems.ok_or_report(pool.finish())
}

fn covers(system: &System, request: &Request) -> bool {
    system.combination(request).is_ok_and(|ids| {
        let selection = system.select(&request.platform, &ids, &request.pins());
        system.check_covers(&selection, request).is_ok()
    })
}

/// Each repository goes by its name, with a number if hosts mean different ones by that.
fn repository_ids(asked: &[Asked]) -> BTreeMap<String, Origin> {
    let all = asked.iter().flat_map(|it| &it.request.repositories);
    let named: BTreeSet<(&String, &Origin)> = all.map(|it| (&it.name, &it.origin)).collect();
    let mut ids = BTreeMap::new();
    for (name, origin) in named {
        let numbered = (2..).map(|number| format!("{name}~{number}"));
        let free = std::iter::once(name.clone())
            .chain(numbered)
            .find(|id| !ids.contains_key(id));
        if let Some(id) = free.filter(|_| ids.values().all(|known| known != origin)) {
            ids.insert(id, origin.clone());
        }
    }
    ids
}

/// The old lock under the new ids, without the packages of repositories that are gone.
///
/// A repository that is new under a known name, as after a move to another server, takes over the
/// versions of its namesake. A version whose pin was dropped stays if no other is locked.
fn with_ids(old: &System, repositories: &BTreeMap<String, Origin>, asked: &[Asked]) -> System {
    let name = |id: &str| id.split('~').next().unwrap_or_default().to_owned();
    let heirs = |old_id: &String| -> Vec<String> {
        let inherits = |(id, origin): &(&String, &Origin)| {
            let is_new = old.repositories.values().all(|known| known != *origin);
            old.repositories.get(old_id) == Some(origin) || (is_new && name(id) == name(old_id))
        };
        let heirs = repositories.iter().filter(inherits);
        heirs.map(|(id, _)| id.clone()).collect()
    };
    let pins: BTreeSet<String> = asked.iter().flat_map(|it| it.request.pins()).collect();
    let mut system = System {
        packages: Vec::new(),
        ..old.clone()
    };
    for package in &old.packages {
        let mut package = Locked::clone(package);
        let from = std::mem::take(&mut package.from);
        for (id, path) in &from {
            package
                .from
                .extend(heirs(id).into_iter().map(|id| (id, path.clone())));
        }
        package.pinned_by.retain(|pin| pins.contains(pin));
        if package.only_pinned && package.pinned_by.is_empty() {
            let mut namesakes = old.packages.iter().filter(|it| it.name == package.name);
            package.only_pinned = namesakes.any(|it| !it.only_pinned);
        }
        if !package.from.is_empty() {
            system.packages.push(package.into());
        }
    }
    system
}

fn save(site: &Site, lock: &Lock) -> std::io::Result<()> {
    let mut file = tempfile::Builder::new()
        .permissions(std::fs::Permissions::from_mode(0o666))
        .tempfile_in(&site.root)?;
    file.write_all(lock.to_text().as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(site.root.join(FILE_NAME))?;
    Ok(())
}
