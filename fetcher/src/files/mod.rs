//! The files of one transition.
//!
//! ```text
//! target -> desired ─┐
//!                    ├─> plan -> stage -> journal
//!          observed ─┘
//! ```

mod commit;
pub mod desired;
pub mod journal;
mod moved;
mod observed;
mod owners;
pub mod packaged;
pub mod plan;
mod route;
mod sorted;
pub mod stage;
pub mod target;

pub use commit::Commit;

use crate::os::accounts::Accounts;
use crate::os::disk::{Disk, Epoch};
use crate::os::node::Attrs;
use crate::os::{links, parallel, sys};
use crate::state::fault::Fault;
use crate::state::generation::Generation;
use crate::state::manifest::{self, Manifest, Standing};
use crate::state::stamps::Stamps;
use crate::state::store::Store;
use anyhow::Result;
use desired::{Desired, Sources};
use imprint_format::HostPath;
use observed::Known;
use owners::Owners;
use plan::{Plan, Restore};
use std::collections::BTreeMap;
use target::Target;

/// What imprint knows of the managed paths, for as long as one transition lasts.
pub struct Files<'m> {
    store: &'m Store<'m>,
    manifest: Manifest,
    /// It has changed in a way that no plan lists.
    manifest_is_changed: bool,
    restore: Option<Restore>,
    /// From the last look at all paths. See [`Plan::adjusted`].
    adjusted: BTreeMap<HostPath, Attrs>,
    stamps: Stamps,
    /// When all the stamps were last found to match.
    stamps_matched_in: Option<Epoch>,
}

/// A plan, and what was known of the host when it was made.
pub struct Survey {
    pub plan: Plan,
    pub owners: Owners,
    epoch: Epoch,
}

impl Survey {
    /// Whether a program has run since, which may have changed the host.
    pub fn is_stale(&self, disk: &Disk) -> bool {
        self.epoch != disk.epoch()
    }
}

impl<'m> Files<'m> {
    /// Also reads the packs of `generation`, and has the secrets on either side blanked in output.
    pub fn open(
        store: &'m Store<'m>,
        generation: &Generation,
        stamps: Stamps,
        restore: Option<Restore>,
    ) -> Result<(Self, Target)> {
        let disk = &store.machine.disk;
        let read = || {
            (
                Target::load(store, generation),
                manifest::load(store.machine),
            )
        };
        let (all_match, (target, manifest)) = parallel::both(|| stamps.all_match(disk), read);
        let stamps_matched_in = all_match.then(|| disk.epoch());
        let mut files = Self {
            store,
            manifest: manifest?,
            manifest_is_changed: false,
            restore,
            adjusted: BTreeMap::new(),
            stamps,
            stamps_matched_in,
        };
        files.take_back_released();
        files.hide_secrets();
        Ok((files, target?))
    }

    /// A path that was let go, but did not get its original back, gets it now if the host goes to a
    /// generation from before imprint replaced that.
    fn take_back_released(&mut self) {
        let Some(restore) = &self.restore else { return };
        for (path, record) in self
            .manifest
            .iter_mut()
            .filter(|(_, it)| !it.is_managed() && restore.covers(&it.claims))
        {
            let is_kept_file = record.keep && !record.original.node.is_absent();
            if record.grants_access && !restore.snapshot.keys.contains(path)
                || is_kept_file && restore.generation == 0
            {
                record.standing = Standing::Managed;
            }
        }
    }

    /// Has the secret files that the host holds now blanked in all output.
    fn hide_secrets(&self) {
        for (path, record) in self.manifest.iter().filter(|(_, record)| record.secret) {
            if let Some(text) = record
                .appended
                .as_ref()
                .and_then(|it| self.store.saved(it.text).ok())
            {
                let _ = target::hide_content(self.store, &text);
            } else if let Ok(file) = self.store.machine.disk.open_file(path.as_str()) {
                let _ = target::hide_lines_of(file);
            }
        }
    }

    /// Looks at the host, and plans the changes to all files.
    pub fn survey(&mut self, sources: &Sources) -> Result<Survey, Fault> {
        self.survey_some(sources, |desired| desired)
    }

    /// The same for the files that go before accounts and packages.
    pub fn survey_early(&mut self, sources: &Sources) -> Result<Survey, Fault> {
        self.survey_some(sources, Desired::early)
    }

    fn survey_some(
        &mut self,
        sources: &Sources,
        narrow: fn(Desired) -> Desired,
    ) -> Result<Survey, Fault> {
        let machine = self.store.machine;
        let disk = &machine.disk;
        let is_unchanged = self.stamps_matched_in.take() == Some(disk.epoch());
        if !is_unchanged || self.stamps.seen.is_empty() {
            self.manifest_is_changed |= moved::update_manifest(disk, &mut self.manifest);
        }
        if let Some(restore) = &mut self.restore {
            moved::update_snapshot(disk, &self.manifest, &mut restore.snapshot);
        }
        let mut desired =
            Desired::gather(self.store, sources, &self.manifest, self.restore.as_ref())?;
        desired.watched.extend(
            sources
                .watched
                .iter()
                .filter_map(|path| links::follow(disk, path).ok()),
        );
        let mut accounts = Accounts::read(machine)?;
        owners::add_shipped_accounts(&mut accounts, &desired, self.store)?;
        let desired = narrow(desired);
        let owners = Owners::look_up(&desired, &accounts);

        let known = if is_unchanged {
            Known::Current(&self.stamps)
        } else {
            Known::Earlier(&self.stamps)
        };
        let mut observed = observed::observe(disk, &desired, &self.manifest, known)?;
        for live in &mut observed.paths {
            live.shipped = packaged::look(disk, live, &sources.is_as_shipped)?.map(Box::new);
        }
        if !desired.partial {
            self.stamps.seen = observed.stamps;
        }
        let plan = plan::plan(&plan::Inputs {
            desired: &desired,
            observed: &observed.paths,
            owners: &owners,
            store: self.store,
            own: disk.own(0),
            is_privileged: disk.is_privileged(),
            restore: self.restore.as_ref(),
            time: sys::file_clock().try_into().unwrap_or_default(),
        })?;
        if !desired.partial {
            self.adjusted = plan.adjusted.clone();
        }
        Ok(Survey {
            plan,
            owners,
            epoch: disk.epoch(),
        })
    }

    /// Saves the stamps, among them those of the packs of `current`, which are whole and synced.
    ///
    /// `converged_at` is the count of commits if the host is just as `current` wants it. The next
    /// poll then has nothing to do as long as every stamp matches.
    pub fn save_stamps(mut self, current: &Generation, converged_at: Option<u64>) -> Result<()> {
        let machine = self.store.machine;
        for id in current.scopes.iter().flat_map(|stored| stored.packs.keys()) {
            let path = self.store.pack_path(*id);
            self.stamps
                .note_pack(*id, &path, machine.disk.stat(&path)?.as_ref());
        }
        self.stamps.save(machine, converged_at)
    }
}
