//! Planning the way back for packages: as much of it as is safe and can be had with no network.

use super::forward::Plan;
use super::installed::allows;
use super::manager::{Order, Solver};
use super::protected;
use super::survey::Survey;
use crate::resources::Course;
use crate::state::fault::Fault;
use crate::state::packages::{Change, PackageRecords, PackageVersion, Return};
use imprint_format::action::Package;
use std::collections::{BTreeMap, BTreeSet};

/// The transaction that goes back, and what it has to leave.
#[derive(Default)]
pub struct WayBack {
    pub plan: Plan,
    /// Each change that cannot be made, with the reason.
    pub left_out: Vec<(Change, &'static str)>,
}

/// The version that each package had on the generation to which its environment goes back.
pub fn from_history(records: &PackageRecords, course: Course) -> BTreeMap<String, Return> {
    let mut returns = BTreeMap::new();
    let entries = records.undo.since(course.base, course.from.number);
    for entry in entries.filter(|entry| course.restores(&entry.environment)) {
        returns.entry(entry.key.clone()).or_insert_with(|| Return {
            environment: entry.environment.clone(),
            to: entry.old.clone(),
            is_stated: false,
        });
    }
    returns
}

/// The packages that imprint has raised above the lock. None goes below what the host had before.
pub fn from_lock(
    survey: &Survey,
    records: &PackageRecords,
    environment: &str,
) -> Result<BTreeMap<String, Return>, Fault> {
    let mut returns = BTreeMap::new();
    for (key, locked) in survey.locked_versions()? {
        let Some((found, Some(left))) = records.touched.get(&key).map(|it| (&it.found, &it.left))
        else {
            continue;
        };
        let to = match found {
            Some(found) if survey.is_lower(&locked.version, &found.version)? => found.clone(),
            _ => locked,
        };
        if !survey.has_stayed(records, &key) && survey.is_lower(&to.version, &left.version)? {
            let back = Return {
                environment: environment.to_owned(),
                to: Some(to),
                is_stated: survey.said_of(&key).any(|it| it.version.is_some()),
            };
            returns.insert(key, back);
        }
    }
    Ok(returns)
}

/// The way to a stated version that imprint has raised the package from, as after a revert of the
/// site. The repositories may have dropped it, and apt would not lower what was raised along with it.
pub fn from_pin(
    survey: &Survey,
    records: &PackageRecords,
    environment: &str,
    pin: &Package,
) -> Result<BTreeMap<String, Return>, Fault> {
    let key = survey.key(pin);
    let mut transactions = BTreeSet::new();
    let mut own = records.undo.iter().rev().filter(|entry| entry.key == key);
    let stated = own.find(|entry| {
        transactions.insert(entry.transaction);
        let old = entry.old.as_ref();
        allows(pin, old) && old.is_some_and(|id| survey.archives().has(id))
    });
    let mut returns = BTreeMap::new();
    if stated.is_none() {
        return Ok(returns);
    }
    let together = records
        .undo
        .iter()
        .filter(|entry| transactions.contains(&entry.transaction));
    for entry in together {
        returns.entry(entry.key.clone()).or_insert_with(|| Return {
            environment: environment.to_owned(),
            to: entry.old.clone(),
            is_stated: true,
        });
    }
    // Only a rollback takes packages away or brings them back, and raising is for the repositories.
    let mut lowered = BTreeMap::new();
    for (key, back) in returns {
        if let (Some(to), Some(found)) = (&back.to, survey.installed.version(&key))
            && survey.is_lower(&to.version, &found.version)?
        {
            lowered.insert(key, back);
        }
    }
    if !lowered.contains_key(&key) {
        lowered.clear();
    }
    Ok(lowered)
}

/// The changes that `returns` call for. What somebody else has changed since is theirs.
pub fn wanted<'r>(
    survey: &Survey,
    records: &PackageRecords,
    returns: impl Iterator<Item = (&'r String, &'r Return)>,
) -> Vec<Change> {
    let installed = &survey.installed;
    let change = |(key, back): (&String, &Return)| {
        let left = records.touched.get(key)?.left.as_ref();
        let is_due = installed.is_at(key, left)
            && left != back.to.as_ref()
            && survey.forbidding(key, back.to.as_ref()).is_none();
        is_due.then(|| Change {
            key: key.clone(),
            from: left.cloned(),
            to: back.to.clone(),
        })
    };
    returns.filter_map(change).collect()
}

pub fn plan(
    survey: &Survey,
    records: &PackageRecords,
    solver: &dyn Solver,
    wanted: Vec<Change>,
) -> Result<WayBack, Fault> {
    let marked = survey.marked(records)?;
    let mut left_out = Vec::new();
    let mut possible = Vec::new();
    for change in wanted {
        match obstacle(survey, &marked, &change)? {
            Some(why) => left_out.push((change, why)),
            None => possible.push(change),
        }
    }
    let plan = Search { survey, solver }.largest(&possible)?;
    possible.retain(|change| !plan.changes.contains(change));
    left_out.extend(
        possible
            .into_iter()
            .map(|it| (it, "a package that stays depends on that")),
    );
    Ok(WayBack { plan, left_out })
}

fn obstacle(
    survey: &Survey,
    marked: &BTreeSet<String>,
    change: &Change,
) -> Result<Option<&'static str>, Fault> {
    let Change { key, from, to } = change;
    let goes_down = || match (from, to) {
        (Some(from), Some(to)) => survey.is_lower(&to.version, &from.version),
        (from, _) => Ok(from.is_some()),
    };
    Ok(
        if from
            .as_ref()
            .is_some_and(|it| protected::is_vital(&it.name))
            && goes_down()?
        {
            Some("that is not safe")
        } else if marked.contains(key) && goes_down()? {
            Some("it is marked `rollback: false`, or such a package needs it")
        } else if survey.installed.is_held(key) {
            Some("somebody has put it on hold")
        } else if to.as_ref().is_some_and(|to| !survey.archives().has(to)) {
            Some("the archive of that version could not be had")
        } else {
            None
        },
    )
}

/// Finds out from the solver which changes can be made together with no other.
struct Search<'a> {
    survey: &'a Survey<'a>,
    solver: &'a dyn Solver,
}

/// Why some changes cannot be made together.
struct Conflict {
    /// The solver's words, which name the packages at fault.
    reasons: String,
}

impl Search<'_> {
    fn largest(&self, wanted: &[Change]) -> Result<Plan, Fault> {
        let mut chosen = wanted.to_vec();
        // Packages that have to move together rule out trying them one by one from the start.
        let mut plan = loop {
            let conflict = match self.attempt(&chosen)? {
                Ok(plan) => break plan,
                Err(conflict) => conflict,
            };
            let count = chosen.len();
            chosen.retain(|change| !conflict.names(change));
            if chosen.len() == count {
                chosen.clear();
            }
        };
        // The solver's words may have named more than were at fault.
        loop {
            let count = chosen.len();
            for change in wanted {
                if !chosen.contains(change) {
                    chosen.push(change.clone());
                    match self.attempt(&chosen)? {
                        Ok(larger) => plan = larger,
                        Err(_) => drop(chosen.pop()),
                    }
                }
            }
            if chosen.len() == count {
                return Ok(plan);
            }
        }
    }

    fn attempt(&self, changes: &[Change]) -> Result<Result<Plan, Conflict>, Fault> {
        if changes.is_empty() {
            return Ok(Ok(Plan::default()));
        }
        let order = |change: &Change| match &change.to {
            Some(to) => Some(Order::InstallArchive(self.survey.archives().path(to))),
            None => change.from.clone().map(Order::Remove),
        };
        let mut orders: Vec<Order> = changes.iter().filter_map(order).collect();
        let made = match self.simulate(&orders)? {
            Ok(made) => made,
            Err(conflict) => return Ok(Err(conflict)),
        };
        if made.len() == changes.len() && made.iter().all(|it| changes.contains(it)) {
            return Ok(Ok(Plan {
                orders,
                changes: made,
            }));
        }
        // Told to keep the others that it would take along, the solver says why it cannot.
        let others = made.iter().filter(|it| !changes.contains(it));
        orders.extend(
            others
                .filter_map(|it| it.from.clone())
                .map(Order::InstallVersion),
        );
        let unexplained = Conflict {
            reasons: String::new(),
        };
        Ok(Err(self.simulate(&orders)?.err().unwrap_or(unexplained)))
    }

    fn simulate(&self, orders: &[Order]) -> Result<Result<Vec<Change>, Conflict>, Fault> {
        let fault = match self.solver.simulate(orders) {
            Ok(changes) => return Ok(Ok(changes)),
            Err(fault) => Fault::catch(Err(fault))?,
        };
        let output = fault.map(|it| it.output).unwrap_or_default();
        let start = ["unmet dependencies", "Problem"]
            .iter()
            .find_map(|it| output.find(it));
        let reasons = start
            .and_then(|start| output.get(start..))
            .unwrap_or_default();
        Ok(Err(Conflict {
            reasons: reasons.to_owned(),
        }))
    }
}

impl Conflict {
    /// apt names a package by its key, and dnf with its version.
    fn names(&self, change: &Change) -> bool {
        let is_named = |word: &str, id: &PackageVersion| {
            word == change.key || word.starts_with(&format!("{}-{}", id.name, id.version))
        };
        let mut words = self.reasons.split_whitespace();
        words.any(|word| {
            change
                .from
                .iter()
                .chain(&change.to)
                .any(|id| is_named(word, id))
        })
    }
}
