//! Compiling a site into the next release.

use super::archives::Sources;
use super::commit::{self, CommitPosition, SourceCommit};
use super::history::Action;
use super::ledger::by_name;
use super::past;
use super::{
    Draft, Journal, Outcome, Published, Publisher, Records, Urgency, changed_hosts, lockout,
};
use crate::clock;
use crate::keys::Keyring;
use crate::mirror::Mirror;
use crate::mirror::ObjectTotals;
use anyhow::{Context, Result, bail, ensure};
use imprint_compile::{Job, Objects, compile_fleet};
use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use imprint_format::{Link, Object};
use imprint_site::Site;
use imprint_site::classify::HostScope;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

/// The options of `imprint build`.
#[derive(Clone, Default)]
pub struct Options {
    pub keep_going: bool,
    pub full: bool,
    /// Make every object anew, since the mirror may have lost some.
    pub repair: bool,
    pub allow_older: bool,
    pub allow_reverted: bool,
    pub allow_lockout: bool,
    /// Hosts that have left the fleet before, and may go on with their old tokens.
    pub same_machines: Vec<String>,
    pub urgency: Urgency,
}

/// A compiled site that may be published.
pub struct Build {
    pub records: Records,
    /// Warnings, and with `keep_going` the errors of the hosts that were carried over.
    pub problems: Diagnostics,
    pub source: Option<SourceCommit>,
    pub urgency: Urgency,
    position: Option<CommitPosition>,
    /// Hosts that have a record only to be emptied or wiped.
    unlisted: BTreeSet<String>,
}

/// Why a site was not compiled.
#[derive(Debug)]
pub enum CompileError {
    /// It has errors, which the caller can show with their source lines.
    Site(Diagnostics),
    Other(anyhow::Error),
}

impl From<anyhow::Error> for CompileError {
    fn from(why: anyhow::Error) -> Self {
        Self::Other(why)
    }
}

impl Build {
    /// Compiles the site, and refuses an older commit, a reverted change or the loss of a host's
    /// last login unless `options` allow it.
    pub fn compile(
        publisher: &Publisher,
        site: &Arc<Site>,
        options: Options,
    ) -> Result<Self, CompileError> {
        let nothing = Records::new();
        let job = Job {
            sealer: &publisher.sealer,
            vault: publisher.keys.vault().into(),
            previous: if options.repair {
                &nothing
            } else {
                &publisher.records
            },
            epochs: &publisher.journal.epochs,
            objects: publisher,
            archives: Some(&Sources::new(
                publisher.mirror,
                &publisher.sealer,
                &publisher.journal,
                None,
            )),
            keep_going: options.keep_going,
            full: options.full,
        };
        // In parallel, because `git status` reads every file of a fresh checkout.
        let (built_from, compiled) =
            rayon::join(|| commit::read(&site.root), || compile_fleet(site, &job));
        let (source, position) = built_from.unzip();
        if !options.allow_older {
            check_order(&publisher.journal, position.as_ref(), &site.root)?;
        }
        let compiled = compiled?;
        let mut problems = compiled.problems;
        if problems.has_errors() && !options.keep_going {
            return Err(CompileError::Site(problems));
        }
        if let Some(last) = publisher
            .journal
            .position
            .as_ref()
            .filter(|_| position.is_none())
        {
            let text = format!(
                "git names no commit for this site, so it may be older than {}, built last",
                last.commit
            );
            problems.push(Diagnostic::warning(text));
        }
        let records = by_name(compiled.records);
        if !options.allow_lockout {
            lockout::check(publisher, &records)?;
        }
        let same_machines = options.same_machines.iter();
        let same_machines = same_machines
            .map(|name| site.find_host(name))
            .collect::<Result<Vec<_>, _>>()
            .map_err(|problem| CompileError::Site(problem.into()))?;
        let is_listed = |host: &str| site.hosts().binary_search_by(|it| (**it).cmp(host)).is_ok();
        // Wiping a host that has left gives it nothing, and does not bring it back.
        let is_only_wiped = |host: &str| {
            publisher.journal.departed.contains_key(host)
                && site
                    .classify(&host.into())
                    .scopes
                    .iter()
                    .all(HostScope::is_wiped)
        };
        let unlisted: BTreeSet<String> = records
            .keys()
            .filter(|host| !is_listed(host) || is_only_wiped(host))
            .cloned()
            .collect();
        past::check_returning(publisher, &records, |host| {
            unlisted.contains(host) || same_machines.iter().any(|name| ***name == *host)
        })?;
        if !options.allow_reverted {
            publisher
                .journal
                .reverted
                .iter()
                .try_for_each(|reverted| reverted.check(publisher, &records))?;
        }
        Ok(Self {
            records,
            problems,
            source,
            urgency: options.urgency,
            position,
            unlisted,
        })
    }

    /// The journal that a release of this build is to have.
    pub fn journal(&self, publisher: &Publisher) -> Journal {
        let mut journal = publisher.journal.clone();
        journal.position = self.position.clone().or(journal.position);
        journal.rollout = None;
        journal
            .departed
            .retain(|host, _| self.unlisted.contains(host) || !self.records.contains_key(host));
        // An error in the site may be why a host is not listed.
        if !self.problems.has_errors() {
            let emptied = self.unlisted.iter().filter_map(|it| self.records.get(it));
            journal
                .departed
                .extend(emptied.map(|record| (record.name.clone(), record.epoch)));
        }
        // A host that was carried over has not shown that it is free of what was reverted.
        if !self.problems.has_errors()
            && !changed_hosts(&publisher.records, &self.records).is_empty()
        {
            journal.reverted.clear();
        }
        journal
    }

    /// Gives every host its bundle at once. A mirror that has them all gets no new release.
    pub fn publish(self, publisher: &Publisher) -> Result<Published> {
        let changes_hosts = !changed_hosts(&publisher.records, &self.records).is_empty();
        let urgent = self.urgency.between(&publisher.records, &self.records);
        let mut records = self.records.values();
        let hurries = records.any(|it| it.switch_in_window && urgent.contains(&it.name));
        if let Some(unchanged) = self.leave_unchanged(publisher, changes_hosts || hurries)? {
            return Ok(unchanged);
        }
        let current = publisher.journal.history.last().map(|entry| entry.serial);
        publisher.publish(Draft {
            journal: self.journal(publisher),
            action: if self.problems.has_errors() {
                Action::PartialBuild
            } else {
                Action::Build
            },
            records: self.records,
            source: self.source,
            urgent,
            undo: if changes_hosts {
                current
            } else {
                publisher.undo()
            },
        })
    }

    /// Keeps the current release, renewing its head if need be. `None` if a new one is needed.
    fn leave_unchanged(
        &self,
        publisher: &Publisher,
        changes_hosts: bool,
    ) -> Result<Option<Published>> {
        let Some((head, ledger)) = publisher.head.as_ref().zip(publisher.ledger.as_ref()) else {
            return Ok(None);
        };
        let same_keys = head.head().keys_version == publisher.keys.chain.keys().version;
        let same_epochs = ledger.journal.epochs == publisher.journal.epochs;
        if changes_hosts || !same_keys || !same_epochs || ledger.journal.rollout.is_some() {
            return Ok(None);
        }
        if head.has_expired() {
            return Ok(None);
        }
        let moved = self
            .position
            .as_ref()
            .filter(|position| Some(*position) != publisher.journal.position.as_ref());
        let mut expires = head.trusted().expires();
        if moved.is_some() || expires.saturating_sub(clock::now()) <= publisher.lifetime / 2 {
            expires = head.renew(publisher.mirror, publisher.keys, publisher.lifetime, moved)?;
        }
        let serial = head.head().serial;
        let hosts = self.records.len();
        Ok(Some(Published {
            outcome: Outcome::Unchanged,
            serial,
            proposal: None,
            expires,
            hosts,
            changed: Vec::new(),
            written: ObjectTotals::default(),
        }))
    }
}

/// Compiles every host and returns the records, without storing any object.
///
/// Its bundles are those of a build only with `sources`, where it finds the lock's archives.
pub fn compile_only(
    site: &Arc<Site>,
    keys: &Keyring,
    epochs: &BTreeMap<String, u32>,
    previous: &Records,
    sources: Option<&Sources<'_>>,
) -> Result<Records, CompileError> {
    struct ReadOnly<'a>(Option<&'a Mirror>);
    impl Objects for ReadOnly<'_> {
        fn read(&self, link: &Link) -> Result<Object> {
            self.0.context("there is no mirror")?.object(link)
        }

        fn write(&self, _: Object) -> Result<()> {
            Ok(())
        }
    }
    let sealer = &keys.sealer()?;
    let vault = keys.vault().into();
    let job = Job {
        sealer,
        vault,
        previous,
        epochs,
        objects: &ReadOnly(sources.map(|it| it.mirror)),
        archives: sources.map(|it| it as _),
        keep_going: false,
        full: true,
    };
    let compiled = compile_fleet(site, &job)?;
    compiled
        .problems
        .into_result(by_name(compiled.records))
        .map_err(CompileError::Site)
}

/// Fails if a rollout is under way.
pub fn check_no_rollout(journal: &Journal) -> Result<()> {
    if let Some(rollout) = &journal.rollout {
        bail!(
            "a rollout stands at wave {} of {}; `imprint rollout` goes on with it, `imprint revert` takes it back, \
             and --override-rollout publishes to every host at once",
            rollout.wave,
            rollout.waves
        );
    }
    Ok(())
}

fn check_order(journal: &Journal, position: Option<&CommitPosition>, root: &Path) -> Result<()> {
    let Some((position, last)) = position.zip(journal.position.as_ref()) else {
        return Ok(());
    };
    let published = journal
        .history
        .iter()
        .filter_map(|entry| Some(entry.source.as_ref()?.commit.as_str()));
    ensure!(
        !position.is_older_than(last, root, published),
        "commit {} is older than {}, which was built last; pass --allow-older to publish it anyway",
        position.commit,
        last.commit
    );
    Ok(())
}
