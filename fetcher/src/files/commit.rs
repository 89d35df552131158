//! Making the files, the manifest and the state change together, or not at all.

use super::plan::{Change, Plan};
use super::stage::{InPlace, Staging, Untouched};
use super::{Files, journal};
use crate::os::{disk, mounts, output};
use crate::state::fault::Fault;
use crate::state::generation::Generation;
use crate::state::history::{self, Event, EventKind, LoggedChange};
use crate::state::manifest::{self, MANIFEST_FILE};
use crate::state::snapshot::Snapshot;
use crate::state::stamps::Seen;
use crate::state::{STATE_FILE, State, StateFile, edits, reserve};
use anyhow::Result;
use imprint_format::Digest;
use std::collections::{BTreeMap, BTreeSet};
use std::io;

/// The log has them all.
const MAX_DRIFT_WARNINGS: usize = 40;

/// What a commit changes besides the host's files.
pub struct Commit<'a> {
    pub state: State,
    /// The generation that it makes, if it makes one.
    pub new_generation: Option<&'a Generation>,
    pub event: Event,
}

/// A file of the state folder, by its name there, and its bytes.
type Document = (String, Vec<u8>);

impl Files<'_> {
    /// Commits `plan`, on a host whose generation is `current`. Returns the paths that changed.
    pub fn commit(
        &mut self,
        state: &mut StateFile,
        current: &Generation,
        mut plan: Plan,
        mut next: Commit,
    ) -> Result<Vec<LoggedChange>, Fault> {
        let machine = self.store.machine;
        let is_move = next.state.current != state.current;
        for (path, lines) in &plan.disputed {
            next.state.disputed.add(path, lines);
        }
        let changes_records = !plan.records.is_empty() || self.manifest_is_changed;
        if plan.changes.is_empty() && plan.exchanges.is_empty() && !changes_records && !is_move {
            **state = next.state;
            state.save()?;
            machine.disk.sync()?;
            return Ok(Vec::new());
        }
        next.state.commits += 1;
        let documents = self.documents(state, &mut plan, &next)?;
        next.event.changes = plan.changes.iter().map(Change::logged).collect();

        let mut mounted = mounts::bind_mounts_of(&machine.disk, &plan.replaced_paths());
        let beside = Staging::lay_out(
            self.store,
            &plan,
            &documents,
            InPlace::Only(&Vec::from_iter(mounted.keys().copied())),
        )?;
        mounted.retain(|path, _| !beside.rewrites(path));
        let untouched = match self.write(beside, &plan, &next.event) {
            // A full disk must not keep the host from going back.
            Err(error)
                if disk::is_full(&error)
                    && self.restore.is_some()
                    && !journal::is_unfinished(machine)? =>
            {
                output::warning(format!("{error}; writing files in place"));
                journal::recover(self.store)?;
                let in_place = Staging::lay_out(self.store, &plan, &documents, InPlace::All)?;
                self.write(in_place, &plan, &next.event)
            }
            result => result,
        }?;
        state.note_written(next.state);
        for (path, holders) in &mounted {
            history::notice(
                machine,
                state.current,
                &format!(
                    "the old {path} is still mounted by {}",
                    holders.join(", and by ")
                ),
            );
        }
        for change in next
            .event
            .changes
            .iter()
            .filter(|change| change.drift)
            .take(MAX_DRIFT_WARNINGS)
        {
            output::warning(format!("drift: {}", change.describe(machine)));
        }
        if is_move {
            self.stamps.retain_packs(|id| {
                current
                    .scopes
                    .iter()
                    .any(|stored| stored.packs.contains_key(&id))
            });
        }
        self.update_stamps(&plan, &untouched);
        let saved = saved_edits(&plan);
        if !saved.is_empty() {
            output::warn_if_failed(edits::note_and_prune(self.store, &self.manifest, saved));
        }
        let _ = reserve::keep(machine, room_to_go_back(&plan, &documents));
        Ok(next.event.changes)
    }

    /// Takes the plan's records into the manifest, and encodes all that the commit writes to the state folder.
    fn documents(
        &mut self,
        state: &State,
        plan: &mut Plan,
        next: &Commit,
    ) -> Result<Vec<Document>> {
        let machine = self.store.machine;
        let mut documents = Vec::new();
        // A generation's snapshot is taken by the first commit that moves away from it.
        let moves_away = next.state.phase.has_early_files() || next.state.current != state.current;
        if moves_away && !state.phase.has_early_files() && state.current != 0 {
            let snapshot = Snapshot::of(&self.manifest, &self.adjusted, machine.disk.own(0));
            if Snapshot::load(machine, state.current)? != snapshot {
                documents.push((
                    Generation::snapshot_file(state.current),
                    serde_json::to_vec(&snapshot)?,
                ));
            }
        }
        if std::mem::take(&mut self.manifest_is_changed) || !plan.records.is_empty() {
            for (path, record) in std::mem::take(&mut plan.records) {
                match record {
                    Some(record) => self.manifest.insert(path, record),
                    None => self.manifest.remove(&path),
                };
            }
            documents.push((MANIFEST_FILE.to_owned(), manifest::encode(&self.manifest)?));
        }
        if let Some(generation) = next.new_generation {
            documents.push((
                Generation::file(generation.number),
                serde_json::to_vec(generation)?,
            ));
        }
        documents.push((STATE_FILE.to_owned(), serde_json::to_vec(&next.state)?));
        Ok(documents)
    }

    fn write(&self, mut staging: Staging, plan: &Plan, event: &Event) -> io::Result<Untouched> {
        let is_worth_logging = event.kind != EventKind::Repair || !event.changes.is_empty();
        staging.journal.event = is_worth_logging.then(|| event.clone());
        plan.saves
            .iter()
            .try_for_each(|content| self.store.save(content))?;
        for path in &plan.unlisted {
            let saved = self.store.save_tree(path, None)?;
            let folder = self.store.machine.state_path("saved");
            output::warning(format!(
                "drift: remove {path}, of which {} will be in {folder}",
                output::count(saved.len(), "file")
            ));
        }
        let untouched = staging.write(self.store)?;
        staging
            .journal
            .commit(self.store.machine)
            .map(|()| untouched)
    }

    fn update_stamps(&mut self, plan: &Plan, untouched: &Untouched) {
        for Change {
            path,
            after,
            is_exclusive,
            ..
        } in plan.changes.iter().chain(&plan.carried)
        {
            let seen = match untouched.files.get(path) {
                Some(stat) => Seen::new(Some(stat), after.digest(), untouched.clock),
                // A path that cannot be looked at gets the stamp of an absent one, which will not match.
                None => match self.store.machine.disk.stat(path.as_str()).ok().flatten() {
                    Some(stat) if stat.is_directory() && !is_exclusive => Seen::folder(&stat),
                    // A link can only be replaced, which gives it another inode.
                    Some(stat) if stat.is_symlink() => Seen::new(Some(&stat), None, i128::MAX),
                    // Others could write to it since its rename, so the next run reads it once.
                    stat => Seen::new(stat.as_ref(), after.digest(), untouched.clock),
                },
            };
            self.stamps.seen.insert(path.clone().into(), seen);
        }
    }
}

/// The copies that `plan` saves of local edits, by file or atomic folder.
fn saved_edits(plan: &Plan) -> BTreeMap<String, BTreeSet<Digest>> {
    let mut saved: BTreeMap<String, BTreeSet<Digest>> = BTreeMap::new();
    for (change, digest) in plan
        .changes
        .iter()
        .filter(|it| it.drift)
        .filter_map(|it| Some((it, it.saved?)))
    {
        // Strays may well have a new name each time.
        let is_stray = change.is_exclusive && change.after.is_absent();
        let folder = plan
            .exchanges
            .iter()
            .find(|root| is_stray && change.path.is_within(root));
        saved
            .entry(folder.unwrap_or(&change.path).to_string())
            .or_default()
            .insert(digest);
    }
    saved
}

/// The bytes that undoing `plan` in place would take: a copy of each side of each file.
fn room_to_go_back(plan: &Plan, documents: &[Document]) -> u64 {
    let replaced = plan.changes.iter().filter(|change| change.old.is_some());
    let files = replaced
        .flat_map(|change| change.old.iter().chain(&change.new))
        .map(|content| content.size);
    let documents = documents.iter().map(|(_, bytes)| 3 * bytes.len() as u64);
    files
        .chain(documents)
        .map(|size| size.next_multiple_of(4096))
        .sum()
}
