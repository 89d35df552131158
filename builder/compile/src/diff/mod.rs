//! What would change on which hosts. Both sides are bundles and packs, exactly as a host would get
//! them.

mod accounts;
mod actions;
mod effects;
mod files;
mod renames;
pub mod report;
pub mod revision;
mod view;

use crate::assemble::{Assembler, Host};
use crate::check::check_shared;
use crate::compiler::ReadObject;
use crate::logins::has_login;
use crate::progress::each_host;
use crate::record::HostRecord;
use crate::reuse::Fingerprinter;
use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use imprint_format::seal::Sealer;
use parking_lot::Mutex;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use view::{Packs, View};

/// What the site is compared with.
pub enum Before<'a> {
    Nothing,
    Site(&'a Assembler),
    Release {
        records: &'a BTreeMap<String, HostRecord>,
        read: &'a ReadObject<'a>,
        sealer: &'a Sealer,
    },
}

/// In the order in which they are shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    Host,
    Role,
    Package,
    Group,
    User,
    File,
    Script,
    Layer,
    Service,
    Validator,
    Step,
    Check,
    Wipe,
    /// Something that the host will do because of the other changes.
    Run,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Action {
    Added,
    Removed,
    Changed,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Change {
    pub kind: Kind,
    pub name: String,
    pub action: Action,
    /// Such as `mode: 0644 -> 0600`.
    pub details: Vec<String>,
    /// Unified, without the lines that name the files.
    pub diff: Option<Arc<str>>,
}

impl Change {
    fn new(kind: Kind, name: impl ToString, action: Action) -> Self {
        Self {
            kind,
            name: name.to_string(),
            action,
            details: Vec::new(),
            diff: None,
        }
    }

    /// The key by which changes are grouped. Two hosts have the same change even if the lines
    /// around it, or their numbers, differ.
    fn grouping_key(&self) -> Self {
        let changed_lines = |diff: &Arc<str>| {
            diff.split_inclusive('\n')
                .filter(|line| line.starts_with(['+', '-']))
                .collect::<String>()
                .into()
        };
        Self {
            diff: self.diff.as_ref().map(changed_lines),
            ..self.clone()
        }
    }
}

#[derive(Serialize)]
pub(crate) struct Grouped {
    /// As the first of `hosts` has it.
    #[serde(flatten)]
    pub change: Change,
    pub hosts: BTreeSet<Arc<str>>,
}

/// All changes, with each shown once for the hosts that have it.
#[derive(Serialize)]
pub struct FleetDiff {
    pub(crate) hosts_compared: usize,
    pub hosts_changed: Vec<Arc<str>>,
    pub(crate) changes: Vec<Grouped>,
}

/// Compares `only`, or else all hosts of both sides. The problems are those of the site as it is
/// now.
pub fn compare(
    before: &Before<'_>,
    after: &Assembler,
    only: &[Arc<str>],
) -> (FleetDiff, Diagnostics) {
    let mut names: Vec<Arc<str>> = match before {
        _ if !only.is_empty() => only.to_vec(),
        Before::Nothing => Vec::new(),
        Before::Site(old) => old.site().hosts().to_vec(),
        Before::Release { records, .. } => {
            records.keys().map(|name| name.as_str().into()).collect()
        }
    };
    names.extend(
        after
            .site()
            .hosts()
            .iter()
            .filter(|_| only.is_empty())
            .cloned(),
    );
    names.sort();
    names.dedup();
    let old_fingerprinter = if let Before::Site(old) = before {
        Some(Fingerprinter::new(old))
    } else {
        None
    };
    let comparison = Comparison {
        before,
        after,
        old_fingerprinter,
        new_fingerprinter: Fingerprinter::new(after),
        packs: Packs::default(),
    };
    let groups: Mutex<BTreeMap<Change, Grouped>> = Mutex::default();
    let (hosts_changed, mut problems) = each_host("comparing", &names, |name| {
        let mut problems = Diagnostics::new();
        let changes = comparison.host(name, &mut problems);
        let changed = (!changes.is_empty()).then(|| name.clone());
        for (grouping_key, change) in changes
            .into_iter()
            .map(|change| (change.grouping_key(), change))
        {
            let mut groups = groups.lock();
            let group = groups.entry(grouping_key).or_insert_with(|| Grouped {
                change: change.clone(),
                hosts: BTreeSet::new(),
            });
            group.hosts.insert(name.clone());
            if group.hosts.first() == Some(name) {
                group.change = change;
            }
        }
        (changed, problems)
    });
    problems.append(check_shared(after));
    let changes = groups.into_inner().into_values().collect();
    (
        FleetDiff {
            hosts_compared: names.len(),
            hosts_changed,
            changes,
        },
        problems,
    )
}

struct Comparison<'a> {
    before: &'a Before<'a>,
    after: &'a Assembler,
    old_fingerprinter: Option<Fingerprinter<'a>>,
    new_fingerprinter: Fingerprinter<'a>,
    packs: Packs,
}

impl Comparison<'_> {
    fn host(&self, name: &Arc<str>, problems: &mut Diagnostics) -> Vec<Change> {
        let site = self.after.site();
        if !site.manages(name) {
            let details = vec!["it keeps what it has, and gets no more releases".into()];
            return vec![Change {
                details,
                ..Change::new(Kind::Host, "host", Action::Removed)
            }];
        }
        let new = self.after.host(site.classify(name), &[]);
        problems.append(new.problems.clone());
        if new.problems.has_errors() {
            return Vec::new();
        }
        self.changes(name, &new).unwrap_or_else(|problem| {
            problems.push_for(name, problem);
            Vec::new()
        })
    }

    fn changes(&self, name: &Arc<str>, new: &Host) -> Result<Vec<Change>, Diagnostic> {
        let asked: BTreeSet<_> = new
            .scopes
            .iter()
            .flat_map(|scope| &scope.dependencies.role_queries)
            .cloned()
            .collect();
        let inputs = |fingerprinter: &Fingerprinter<'_>, host| {
            fingerprinter.inputs(fingerprinter.host(host)?, asked.iter().cloned().collect())
        };
        let new_inputs = inputs(&self.new_fingerprinter, &new.classified)
            .filter(|_| !new.scopes.iter().any(|it| it.depends_on_fleet));
        let is_same = |old_inputs| new_inputs.is_some() && new_inputs == old_inputs;
        let mut had_login = false;
        let old = match self.before {
            Before::Site(old) if old.site().hosts().binary_search(name).is_ok() => {
                let classified = old.site().classify(name);
                if is_same(
                    self.old_fingerprinter
                        .as_ref()
                        .and_then(|fingerprinter| inputs(fingerprinter, &classified)),
                ) {
                    return Ok(Vec::new());
                }
                let host = old.host(classified.clone(), &[]);
                if host.problems.has_errors() {
                    let details =
                        vec!["it had errors before, so there is nothing to compare it with".into()];
                    return Ok(vec![Change {
                        details,
                        ..Change::new(Kind::Host, "host", Action::Changed)
                    }]);
                }
                had_login = has_login(&host);
                Some(View::of_site(old, &host, &self.packs)?)
            }
            Before::Release {
                records,
                read,
                sealer,
            } => match records.get(&**name) {
                Some(record) if is_same(record.inputs.clone()) => return Ok(Vec::new()),
                Some(record) => {
                    had_login =
                        record.has_login(|| record.open(sealer, read(&record.bundle).ok()?).ok());
                    Some(View::of_release(record, *read, sealer, &self.packs)?)
                }
                None => None,
            },
            _ => None,
        };
        let locks_out = had_login && !has_login(new);
        let new = View::of_site(self.after, new, &self.packs)?;
        let mut changes: Vec<Change> = old
            .is_none()
            .then(|| Change::new(Kind::Host, "host", Action::Added))
            .into_iter()
            .collect();
        let old = old.unwrap_or_else(|| new.emptied());
        let touched = files::compare(&old, &new, &mut changes)?;
        actions::compare(&old.bundle, &new.bundle, &mut changes);
        accounts::explain(&old.bundle, &new.bundle, &mut changes);
        changes.extend(locks_out.then(accounts::lockout));
        effects::predict(&old, &new, &touched, &mut changes)?;
        Ok(changes)
    }
}
