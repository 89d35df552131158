//! From what the host holds and what is wanted, to the changes between them. It writes nothing.

pub mod append;
mod attrs;
mod decide;
mod privacy;
mod release;

use crate::files::desired::{Desired, Reason};
use crate::files::observed::ObservedPath;
use crate::files::owners::Owners;
use crate::os::node::{Attrs, Body, Node, Xattrs};
use crate::state::fault::Fault;
use crate::state::history::LoggedChange;
use crate::state::manifest::{Record, Standing};
use crate::state::snapshot::Snapshot;
use crate::state::store::{Content, Origin, Store};

use decide::Decision;
use imprint_format::bundle::GENERAL_SCOPE;
use imprint_format::checkin::Cause;
use imprint_format::due::{ChangedPath, Claim};
use imprint_format::entry::EntryKind;
use imprint_format::{Digest, HostPath};
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// All that a plan is made from.
pub struct Inputs<'a> {
    pub desired: &'a Desired,
    pub observed: &'a [ObservedPath<'a>],
    pub owners: &'a Owners,
    /// For the bytes of files that are appended to.
    pub store: &'a Store<'a>,
    /// The caller, who owns what is new.
    pub own: Attrs,
    pub is_privileged: bool,
    pub restore: Option<&'a Restore>,
    /// Now, in nanoseconds by the clock of files.
    pub time: u64,
}

/// The scopes that return to an earlier generation, and what that had.
pub struct Restore {
    pub generation: u64,
    /// `None` for all.
    pub environments: Option<BTreeSet<String>>,
    pub snapshot: Snapshot,
}

/// The changes that take the host to what is desired.
#[derive(Default)]
pub struct Plan {
    /// Sorted by path.
    pub changes: Vec<Change>,
    /// The atomic directories in which something changes.
    pub exchanges: BTreeSet<HostPath>,
    /// What does not change in those, and so must be carried over.
    pub carried: Vec<Change>,
    /// Strays that go with an exchange, and whose paths are too long to be among the changes.
    pub unlisted: Vec<String>,
    /// To be saved before anything changes.
    pub saves: Vec<Content>,
    /// The rows of the manifest that change, or with `None` go.
    pub records: Vec<(HostPath, Option<Record>)>,
    /// The paths that are as imprint left them, but for an owner or mode that the host has changed.
    pub adjusted: BTreeMap<HostPath, Attrs>,
    /// The hashes of lines that stay although they may be edits of appended text.
    pub disputed: Vec<(HostPath, BTreeSet<u64>)>,
    /// Folders that are to be absent, but hold unmanaged files.
    spared: Vec<HostPath>,
    pub warnings: Vec<String>,
}

/// What becomes of one path.
pub struct Change {
    pub path: HostPath,
    /// The path as the site spells it, if links lead from there to here.
    pub alias: Option<HostPath>,
    pub before: Node,
    pub after: Node,
    pub old: Option<Content>,
    pub new: Option<Content>,
    /// If `None`, those of what is replaced are kept.
    pub xattrs: Option<Xattrs>,
    pub claims: Vec<Claim>,
    pub secret: bool,
    /// Something other than imprint had changed it.
    pub drift: bool,
    pub wiped: bool,
    /// It is an atomic directory, or lies in one.
    pub is_exclusive: bool,
    /// The name of the saved copy of what it held.
    pub saved: Option<Digest>,
}

impl Change {
    /// The path as the site spells it.
    pub fn declared(&self) -> &HostPath {
        self.alias.as_ref().unwrap_or(&self.path)
    }

    pub fn logged(&self) -> LoggedChange {
        let action = match (&self.before.body, &self.after.body) {
            (Body::Absent, _) => "add",
            (_, Body::Absent) => "remove",
            (before, after) if before != after => "change",
            _ if self.before.attrs.mode != self.after.attrs.mode => "chmod",
            _ => "chown",
        };
        LoggedChange {
            action: action.to_owned(),
            path: self.path.to_string(),
            drift: self.drift,
            saved: self.saved,
        }
    }
}

impl Restore {
    /// Whether a path with these claims is going back.
    pub fn covers(&self, claims: &[Claim]) -> bool {
        self.environments.as_ref().is_none_or(|names| {
            claims
                .iter()
                .any(|claim| names.contains(&*claim.environment))
        })
    }
}

impl ObservedPath<'_> {
    fn content(&self) -> Option<Content> {
        Some(Content {
            digest: self.node.digest()?,
            size: self.size,
            origin: Origin::Live(self.path.clone()),
        })
    }
}

/// In the order of their paths.
type Decisions<'a> = Vec<(&'a ObservedPath<'a>, Decision)>;

/// Decides about every observed path.
pub fn plan(inputs: &Inputs) -> Result<Plan, Fault> {
    let plan = plan_sparing(inputs, &[])?;
    // Only now is it known that these stay, and so that the host gets its files in them back.
    if plan.spared.is_empty() {
        Ok(plan)
    } else {
        plan_sparing(inputs, &plan.spared)
    }
}

fn plan_sparing(inputs: &Inputs, spared: &[HostPath]) -> Result<Plan, Fault> {
    let mut plan = Plan::default();
    let mut decisions = Decisions::new();
    let mut folders: BTreeSet<&str> = spared.iter().map(HostPath::as_str).collect();
    for live in inputs.observed {
        let has_parent = || {
            live.path
                .ancestors()
                .next()
                .is_none_or(|parent| folders.contains(parent))
        };
        let decision = inputs.decide(live, has_parent)?;
        folders.extend(decision.after.is_directory().then_some(live.path.as_str()));
        plan.note_adjustment(live);
        // Most paths stay as they are. Only an exchange needs to know of those.
        if live.is_exclusive || !decision.changes_nothing(live) {
            decisions.push((live, decision));
        }
    }
    spare_full_folders(inputs, &mut decisions, &mut plan)?;
    plan.exchanges = exchanges(inputs, &decisions);
    plan.unlisted = inputs
        .desired
        .unlisted
        .iter()
        .map(|(_, path)| path.clone())
        .collect();
    decisions
        .into_iter()
        .for_each(|(live, decision)| plan.add(live, decision));
    Ok(plan)
}

/// A folder goes only if all that it holds goes.
fn spare_full_folders(
    inputs: &Inputs,
    decisions: &mut Decisions,
    plan: &mut Plan,
) -> Result<(), Fault> {
    let mut leaving: HashMap<&str, usize> = HashMap::new();
    for (live, decision) in decisions.iter_mut().rev() {
        let path = &live.path;
        let is_wiped = |path: &str| {
            inputs
                .desired
                .paths
                .get(path)
                .is_some_and(|want| want.reason == Reason::Wiped)
        };
        // An atomic directory is exchanged whole, so nothing in it can be in the way.
        let goes = !live.is_exclusive && live.node.is_directory() && !decision.after.is_directory();
        if goes
            && live.children.unwrap_or(0) > leaving.get(path.as_str()).copied().unwrap_or(0)
            && !path.ancestors().chain([path.as_str()]).any(is_wiped)
        {
            let record = match live.want {
                Some(want) if *want.kind() == EntryKind::Absent => {
                    plan.spared.push(path.clone());
                    plan.warnings
                        .push(format!("{path} is to be absent, but holds unmanaged files"));
                    let attrs_changed = live.record.is_some_and(|record| record.attrs_changed);
                    decision.record.take().map(|record| Record {
                        node: live.node.clone(),
                        standing: Standing::Spared,
                        attrs_changed,
                        ..record
                    })
                }
                None if !inputs.desired.watched.contains(path.as_str()) => {
                    live.record.map(|record| Record {
                        standing: Standing::Released,
                        ..record.clone()
                    })
                }
                // It is to be something else, or other paths are to lead through the link that it has replaced.
                want => {
                    let why = format!(
                        "{path} cannot be replaced: it is a directory with unmanaged files in it"
                    );
                    return Err(Fault::in_scope(
                        want.map_or(GENERAL_SCOPE, |want| want.environment()),
                        Cause::Host,
                        why,
                    ));
                }
            };
            *decision = Decision::leave(live, record);
        } else if !live.node.is_absent() && decision.after.is_absent() {
            *leaving
                .entry(path.ancestors().next().unwrap_or_default())
                .or_default() += 1;
        }
    }
    Ok(())
}

/// The atomic directories in which something changes.
fn exchanges(inputs: &Inputs, decisions: &Decisions) -> BTreeSet<HostPath> {
    let changes = |root: &&HostPath| {
        let mut inside = decisions
            .iter()
            .filter(|(live, _)| live.path != **root && live.path.is_within(root));
        inside.any(|(live, decision)| decision.after != live.node)
            || inputs.desired.unlisted.iter().any(|(it, _)| it == *root)
    };
    inputs
        .desired
        .atomic_folders()
        .filter(changes)
        .cloned()
        .collect()
}

impl Plan {
    /// The paths whose present inode is to be replaced or removed.
    pub fn replaced_paths(&self) -> Vec<&str> {
        let is_exchanged = |path: &HostPath| self.exchanges.iter().any(|root| path.is_within(root));
        let is_replaced = |change: &&Change| match change.before.body {
            Body::File(_) => change.before != change.after,
            Body::Directory => !change.after.is_directory() || is_exchanged(&change.path),
            Body::Absent | Body::Symlink(_) | Body::Special => false,
        };
        self.changes
            .iter()
            .chain(&self.carried)
            .filter(is_replaced)
            .map(|change| change.path.as_str())
            .collect()
    }

    /// Its changes, as the rules of what is due ask about them.
    pub fn changed_paths(&self) -> impl Iterator<Item = ChangedPath> {
        self.changes.iter().map(|change| ChangedPath {
            declared: change.declared().clone(),
            real: change.path.clone(),
            claims: change.claims.clone(),
        })
    }
    fn note_adjustment(&mut self, live: &ObservedPath) {
        let Some(record) = live.managed() else { return };
        let is_as_left = live.node.body == record.node.body
            || record.appended.is_some() && live.node.digest().is_some();
        if is_as_left && live.node.attrs != record.node.attrs {
            self.adjusted.insert(live.path.clone(), live.node.attrs);
        }
    }

    /// Takes in the decision about one path.
    fn add(&mut self, live: &ObservedPath, decision: Decision) {
        let Decision {
            after,
            content,
            xattrs,
            record,
            saves,
            drift,
            disputed,
            warning,
        } = decision;
        let path = &live.path;
        let want = live.want;
        let earlier = live.record;
        let wiped = want.is_some_and(|want| want.reason == Reason::Wiped);
        self.saves.extend(saves);
        self.warnings.extend(warning);
        if !disputed.is_empty() {
            self.disputed.push((path.clone(), disputed));
        }

        // Bytes that no generation has would be lost.
        let is_ours =
            earlier.is_some_and(|it| it.appended.is_none() && it.node.body == live.node.body);
        let is_original = earlier.is_none()
            && record
                .as_ref()
                .is_some_and(|it| it.original.node == live.node);
        let to_save = is_original || !is_ours && !wiped && after.body != live.node.body;
        let saved = live.content().filter(|_| to_save);
        self.saves.extend(saved.clone());

        let alias = record
            .as_ref()
            .or(earlier)
            .and_then(|record| record.alias.clone());
        let secret = want.is_some_and(|it| it.item.entry.secret)
            || record.iter().chain(earlier).any(|it| it.secret);
        if record.as_ref() != earlier {
            self.records.push((path.clone(), record));
        }

        let is_change = after != live.node;
        let is_exchanged = || {
            path.ancestors()
                .chain([path.as_str()])
                .any(|it| self.exchanges.contains(it))
        };
        if !is_change && (after.is_absent() || !is_exchanged()) {
            return;
        }
        let mut claims: Vec<Claim> = want
            .iter()
            .flat_map(|want| want.claims.iter().cloned())
            .collect();
        let former = earlier
            .iter()
            .flat_map(|it| &it.claims)
            .filter(|claim| !claims.contains(claim));
        claims.extend(former.cloned().collect::<Vec<_>>());
        let change = Change {
            path: path.clone(),
            alias,
            before: live.node.clone(),
            after,
            old: live.content(),
            new: content,
            xattrs,
            claims,
            secret,
            drift,
            wiped,
            is_exclusive: live.is_exclusive,
            saved: saved.map(|content| content.digest),
        };
        if is_change {
            &mut self.changes
        } else {
            &mut self.carried
        }
        .push(change);
    }
}
