//! All that changes on one host.

use super::blank::Secrets;
use super::undecided::{self, SecretTemplate, Side};
use super::view::{Packs, View};
use super::{
    Action, Before, Change, Kind, accounts, actions, effects, files, locked, maintenance, waits,
};
use crate::assemble::{Assembler, Host};
use crate::logins::has_login;
use crate::render::SecretMode;
use crate::reuse::Fingerprinter;
use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use imprint_data::memo::Memo;
use imprint_format::due;
use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

/// Whether any of `changes` is certain, or `None` if there are none.
pub(super) fn certainty(changes: &[Change]) -> Option<bool> {
    changes.iter().map(|change| change.certain).max()
}

/// Whether a host counts as changed when those that it waits for do.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Waiting {
    Counts,
    /// A host's content, which is all that others wait for, leaves its own waits out.
    LeftOut,
}

pub(super) struct Comparison<'a> {
    before: &'a Before<'a>,
    after: &'a Assembler,
    old_fingerprinter: Option<Fingerprinter<'a>>,
    new_fingerprinter: Fingerprinter<'a>,
    packs: Packs,
    /// The new site with placeholders, for when `after` decrypts.
    public: OnceLock<Assembler>,
    other_hosts_differ: OnceLock<bool>,
    /// The [`certainty`] of each host that is waited for.
    peers: Memo<String, Option<bool>>,
}

impl<'a> Comparison<'a> {
    pub(super) fn new(before: &'a Before<'a>, after: &'a Assembler) -> Self {
        let old_fingerprinter = if let Before::Site(old) = before {
            Some(Fingerprinter::new(old))
        } else {
            None
        };
        Self {
            before,
            after,
            old_fingerprinter,
            new_fingerprinter: Fingerprinter::new(after),
            packs: Packs::default(),
            public: OnceLock::new(),
            other_hosts_differ: OnceLock::new(),
            peers: Memo::default(),
        }
    }

    pub(super) fn host(
        &self,
        name: &Arc<str>,
        waiting: Waiting,
        problems: &mut Diagnostics,
    ) -> Vec<Change> {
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
        self.changes(name, &new, waiting).unwrap_or_else(|problem| {
            problems.push_for(name, problem);
            Vec::new()
        })
    }

    fn peer_certainty(&self, name: &str) -> Option<bool> {
        self.peers.get_or_race(name, || {
            certainty(&self.host(&name.into(), Waiting::LeftOut, &mut Diagnostics::new()))
        })
    }

    fn old_site(&self) -> Option<(&Assembler, &Fingerprinter<'_>)> {
        match self.before {
            Before::Site(old) => Some((old, self.old_fingerprinter.as_ref()?)),
            Before::Nothing | Before::Release { .. } => None,
        }
    }

    fn other_hosts_differ(&self) -> bool {
        let Some((old, old_fingerprinter)) = self.old_site() else {
            return false;
        };
        // Not `get_or_init`: reading a host may wait for the pool, whose workers may be waiting here.
        self.other_hosts_differ.get().copied().unwrap_or_else(|| {
            let differ = undecided::other_hosts_differ([
                (old.site(), old_fingerprinter),
                (self.after.site(), &self.new_fingerprinter),
            ]);
            *self.other_hosts_differ.get_or_init(|| differ)
        })
    }

    /// Adds what only a key could tell about the old and the new host.
    fn add_undecided(
        &self,
        [old, new]: [&Host; 2],
        templates: &[SecretTemplate],
        changes: &mut Vec<Change>,
    ) {
        let Some((assembler, fingerprinter)) = self.old_site() else {
            return;
        };
        let old = Side {
            assembler,
            fingerprinter,
            host: old,
        };
        let new = Side {
            assembler: self.after,
            fingerprinter: &self.new_fingerprinter,
            host: new,
        };
        undecided::add([old, new], templates, || self.other_hosts_differ(), changes);
    }

    /// Compares the files of `host`, whose bundle `new` is.
    fn files(
        &self,
        host: &Host,
        old: &View<'_>,
        new: &View<'_>,
        changes: &mut Vec<Change>,
    ) -> Result<due::Changes, Diagnostic> {
        if !matches!(self.before, Before::Release { .. }) {
            return files::compare(old, new, Secrets::Placeholders, changes);
        }
        let assembler = self
            .public
            .get_or_init(|| Assembler::new(self.after.site(), SecretMode::Placeholders));
        let scopes = old.bundle.scopes.iter().chain(&new.bundle.scopes);
        let mut values: Vec<&str> = scopes
            .flat_map(|it| &it.secrets)
            .map(String::as_str)
            .collect();
        // One secret may be a part of another.
        values.sort_by_key(|value| std::cmp::Reverse(value.len()));
        let secrets = Secrets::Plain {
            public: &assembler.host(host.classified.clone(), &[]),
            values: &values,
        };
        files::compare(old, new, secrets, changes)
    }

    fn changes(
        &self,
        name: &Arc<str>,
        new: &Host,
        waiting: Waiting,
    ) -> Result<Vec<Change>, Diagnostic> {
        let new_host = new;
        let mut old_host = None;
        let secret_templates = match self.before {
            Before::Site(_) => undecided::secret_templates(self.after, new),
            _ => Vec::new(),
        };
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
            .filter(|_| !new.scopes.iter().any(|it| it.depends_on_fleet))
            .filter(|_| secret_templates.is_empty() || !self.other_hosts_differ());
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
                Some(View::of_site(old, old_host.insert(host), &self.packs)?)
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
        let touched = self.files(new_host, &old, &new, &mut changes)?;
        actions::compare(&old.bundle, &new.bundle, &mut changes);
        locked::compare(&old.locked, &new.locked, &mut changes);
        accounts::explain(&old.bundle, &new.bundle, &mut changes);
        changes.extend(locks_out.then(accounts::lockout));
        if let Some(old_host) = &old_host {
            self.add_undecided([old_host, new_host], &secret_templates, &mut changes);
        }
        effects::predict(&old, &new, &touched, &mut changes)?;
        changes.extend(maintenance::held_back(&old.bundle, &new.bundle, &changes));
        if changes.is_empty() && old.comparable() != new.comparable() {
            changes.push(Change {
                details: vec![
                    "only its layers, the order of its actions or the packing of its files differ"
                        .into(),
                ],
                ..Change::new(Kind::Host, "host", Action::Changed)
            });
        }
        if changes.is_empty() && waiting == Waiting::Counts {
            changes.extend(waits::change(&old.waits, &new.waits, |peer| {
                self.peer_certainty(peer)
            }));
        }
        Ok(changes)
    }
}
