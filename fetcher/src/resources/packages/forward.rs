//! Planning the transaction that gives a host what is declared and locked, and refusing a harmful one.

use super::installed::{allows, cut_like};
use super::manager::{Order, Solver, refusal};
use super::protected;
use super::survey::Survey;
use crate::os::output;
use crate::state::fault::Fault;
use crate::state::packages::{Change, PackageRecords, PackageVersion};
use imprint_format::action::Package;

const LOCK_ADVICE: &str = "if the lock is too old for this host, run `imprint lock --update`";

/// What one transaction is for.
#[derive(Default)]
pub struct Request<'a> {
    /// Declarations that the host does not meet.
    pub unmet: Vec<&'a Package>,
    /// Versions of the lock that are above the installed ones.
    pub raises: Vec<PackageVersion>,
}

/// A transaction that has been simulated.
#[derive(Default)]
pub struct Plan {
    pub orders: Vec<Order>,
    pub changes: Vec<Change>,
}

impl Request<'_> {
    pub fn is_empty(&self) -> bool {
        self.unmet.is_empty() && self.raises.is_empty()
    }

    pub fn only_removes(&self) -> bool {
        self.raises.is_empty() && self.unmet.iter().all(|it| it.absent)
    }
}

/// Those of `packages` that are not as declared, but for those that must not be lowered or removed.
pub fn unmet<'a>(
    survey: &Survey,
    records: &PackageRecords,
    packages: &'a [Package],
) -> Result<Vec<&'a Package>, Fault> {
    let mut unmet = Vec::new();
    for package in packages.iter().filter(|it| !survey.installed.satisfies(it)) {
        let key = survey.key(package);
        let is_above = match (&package.version, survey.installed.version(&key)) {
            (Some(stated), Some(found)) => {
                survey.is_lower(stated, cut_like(&found.version, stated))?
            }
            _ => false,
        };
        // The site may state the lower version only because a rollout has reverted it.
        let left = records.touched.get(&key).and_then(|it| it.left.as_ref());
        let is_own_raise = left
            .is_some_and(|it| protected::is_vital(&it.name) && survey.installed.is_at(&key, left));
        if is_above && (is_own_raise || survey.marked(records)?.contains(&key)) {
            output::warning(format!(
                "the package {key} stays above its stated version, since lowering it is not safe"
            ));
        } else if !(survey.has_stayed(records, &key) && (is_above || package.absent)) {
            unmet.push(package);
        }
    }
    Ok(unmet)
}

/// The lock's versions that are above the installed ones.
pub fn raises(survey: &Survey) -> Result<Vec<PackageVersion>, Fault> {
    let mut raises = Vec::new();
    for (key, locked) in survey.locked_versions()? {
        let mut is_newest = true;
        for entry in survey.installed.all(&key) {
            is_newest &= survey.is_lower(&entry.id.version, &locked.version)?;
        }
        raises.extend(is_newest.then_some(locked));
    }
    Ok(raises)
}

/// Gets the newest indexes, if `request` may need them.
pub fn refresh(solver: &dyn Solver, request: &Request) -> Result<(), Fault> {
    if request.only_removes() {
        return Ok(());
    }
    solver.refresh()
}

pub fn plan(
    survey: &Survey,
    records: &PackageRecords,
    solver: &dyn Solver,
    request: &Request,
) -> Result<Plan, Fault> {
    let available = available(survey, solver, request)?;
    let orders = orders(survey, solver, request, &available)?;
    let changes = solver
        .simulate(&orders)
        .map_err(|fault| match survey.lock.is_empty() {
            true => fault,
            false => Fault {
                message: format!("{fault}; {LOCK_ADVICE}"),
                ..fault
            },
        })?;
    check(survey, records, request, &changes)?;
    // dnf answers a request for an obsolete package with its successor.
    for package in request.unmet.iter().filter(|it| !it.absent) {
        let key = survey.key(package);
        let is_real = available
            .iter()
            .any(|id| survey.installed.key_of(id) == key);
        let is_passed_over =
            survey.installed.version(&key).is_none() && changes.iter().all(|it| it.key != key);
        if is_real && is_passed_over {
            let others = Vec::from_iter(changes.iter().map(|it| it.key.as_str())).join(", ");
            return Err(refusal(format!(
                "the package {key} is obsolete; the package manager would install only {others}"
            )));
        }
    }
    Ok(Plan { orders, changes })
}

/// The versions that can be had of the packages that `request` wants, and perhaps of others.
fn available(
    survey: &Survey,
    solver: &dyn Solver,
    request: &Request,
) -> Result<Vec<PackageVersion>, Fault> {
    if !survey.lock.is_empty() {
        return Ok(survey.lock.versions().collect());
    }
    let wanted = request.unmet.iter().filter(|it| !it.absent);
    let keys: Vec<String> = wanted.map(|it| survey.key(it)).collect();
    solver.available(&Vec::from_iter(keys.iter().map(String::as_str)))
}

fn orders(
    survey: &Survey,
    solver: &dyn Solver,
    request: &Request,
    available: &[PackageVersion],
) -> Result<Vec<Order>, Fault> {
    let installed = &survey.installed;
    let mut orders = Vec::from_iter(request.raises.iter().cloned().map(Order::InstallVersion));
    for package in &request.unmet {
        let key = survey.key(package);
        if installed.is_held(&key) {
            return Err(refusal(format!(
                "the package {key} is not as declared, but is on hold; `apt-mark unhold {key}` lets it change"
            )));
        }
        let present = installed.all(&key).iter().map(|entry| &entry.id);
        if package.absent {
            orders.extend(present.cloned().map(Order::Remove));
            continue;
        }
        // One that is half configured only has to be configured.
        let offered = available.iter().filter(|id| installed.key_of(id) == key);
        let versions: Vec<&PackageVersion> = offered.chain(present).collect();
        orders.push(match &package.version {
            Some(_) => Order::InstallVersion(stated_version(survey, package, &versions)?),
            None if !versions.is_empty() || solver.may_be_provided(&package.name)? => {
                Order::Install(package.name.clone())
            }
            None => return Err(refusal(format!("no repository has a package called {key}"))),
        });
    }
    Ok(orders)
}

/// The highest of `versions` that is the one which `package` states.
fn stated_version(
    survey: &Survey,
    package: &Package,
    versions: &[&PackageVersion],
) -> Result<PackageVersion, Fault> {
    let mut highest: Option<&PackageVersion> = None;
    for id in versions.iter().filter(|id| allows(package, Some(id))) {
        let is_higher = highest.map(|it| survey.is_lower(&it.version, &id.version));
        if is_higher.transpose()?.unwrap_or(true) {
            highest = Some(id);
        }
    }
    highest.cloned().ok_or_else(|| {
        let mut others = Vec::from_iter(versions.iter().map(|id| id.version.as_str()));
        others.sort_unstable();
        others.dedup();
        let others = if others.is_empty() {
            "none".to_owned()
        } else {
            others.join(", ")
        };
        let stated = package.version.as_deref().unwrap_or_default();
        refusal(format!(
            "no repository offers version {stated} of the package {}; there is {others}",
            package.name
        ))
    })
}

/// Refuses a transaction that does more than the site has asked for.
fn check(
    survey: &Survey,
    records: &PackageRecords,
    request: &Request,
    changes: &[Change],
) -> Result<(), Fault> {
    let is_asked = |change: &Change| {
        let mut unmet = request.unmet.iter();
        unmet.any(|it| survey.key(it) == change.key && allows(it, change.to.as_ref()))
    };
    let advice = match survey.lock.is_empty() {
        true => String::new(),
        false => format!("; {LOCK_ADVICE}"),
    };
    let marked = survey.marked(records)?;
    let mut removed = Vec::new();
    for change in changes.iter().filter(|it| !is_asked(it)) {
        let Change { key, from, to } = change;
        match (from, to) {
            // dnf keeps a few kernels, and lets the oldest go for a new one.
            (_, None) if survey.installed.all(key).len() > 1 && protected::is_vital(key) => {}
            (_, None) if survey.said_of(key).any(|it| it.absent) => {}
            (_, None) => removed.push(key.as_str()),
            (_, Some(to)) if survey.forbidding(key, Some(to)).is_some() => {
                return Err(refusal(format!(
                    "refusing to {change}, which goes against what the site declares"
                )));
            }
            (Some(from), Some(to)) => {
                let is_protected = protected::is_vital(&to.name) || marked.contains(key);
                if (is_protected || !survey.lock.is_empty())
                    && survey.is_lower(&to.version, &from.version)?
                {
                    return Err(refusal(format!(
                        "refusing to {change}, which the site does not state{advice}"
                    )));
                }
            }
            (None, Some(_)) => {}
        }
    }
    if removed.is_empty() {
        return check_providers(survey, changes);
    }
    let names = Vec::from_iter(request.unmet.iter().map(|it| it.name.as_str()));
    let cause = if names.is_empty() {
        "the lock".to_owned()
    } else {
        names.join(", ")
    };
    let remedy = if survey.lock.is_empty() {
        ""
    } else {
        "; mark it so, or add it to `lock.also` if it only has to be raised too"
    };
    Err(refusal(format!(
        "refusing the change to {cause}: it would remove {}, which the site does not mark `absent`{remedy}",
        removed.join(", ")
    )))
}

/// Refuses to remove the last package that provides a declared name, if nothing comes in its place.
fn check_providers(survey: &Survey, changes: &[Change]) -> Result<(), Fault> {
    if changes.iter().any(|it| it.to.is_some()) {
        return Ok(());
    }
    for package in survey.declared.iter().filter(|it| !it.absent) {
        let providers = Vec::from_iter(survey.installed.answering_to(&package.name));
        let is_removed = |key: &&str| changes.iter().any(|it| it.key == *key);
        if !providers.is_empty() && providers.iter().all(is_removed) {
            return Err(refusal(format!(
                "refusing to remove {}: the site declares {}, which nothing else provides",
                providers.join(", "),
                package.name
            )));
        }
    }
    Ok(())
}
