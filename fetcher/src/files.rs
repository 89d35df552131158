//! The files of one transition: observing and planning them, and committing a plan.

use crate::plan::{self, Change, Plan, Retreat};
use crate::session::{Host, Session};
use crate::stage::{Staging, Untouched};
use crate::state::generation::{Generation, Modes};
use crate::state::history::Event;
use crate::state::manifest::{self, MANIFEST_FILE, Manifest};
use crate::state::stamps::{Seen, Stamps};
use crate::state::{STATE_FILE, State, reserve};
use crate::system::accounts::{ACCOUNT_FILES, Accounts, Owners};
use crate::system::packages;
use crate::target::{self, Target};
use crate::transition::{Goal, Purpose};
use crate::wants::Wants;
use crate::{disk, fix, locate, observe, parallel, say};
use anyhow::Result;
use imprint_format::entry::EntryKind;

pub struct Files<'h> {
    host: &'h Host<'h>,
    manifest: Manifest,
    retreat: Option<Retreat>,
    /// Whether the scopes' `wipe` lists apply.
    wipes: bool,
    stamps: Stamps,
    /// They were all found to match, and nothing has happened since.
    stamps_are_fresh: bool,
}

/// A plan, and what it could not know.
pub struct Survey {
    pub plan: Plan,
    pub owners: Owners,
    /// How many programs had run when it was made. Any later one may have changed the host.
    programs_run: usize,
}

/// What a commit changes besides the host's files.
pub struct Move {
    pub state: State,
    /// The generation that becomes current, if another does.
    pub generation: Option<Generation>,
    /// That generation has no file yet.
    pub is_new: bool,
    pub event: Event,
}

impl Survey {
    pub fn is_stale(&self) -> bool {
        self.programs_run != crate::run::programs_run()
    }
}

impl<'h> Files<'h> {
    /// Also reads the goal's packs, and has all secrets on either side blanked in output.
    pub fn open(session: &Session<'h>, goal: &mut Goal, stamps: Stamps) -> Result<(Self, Target)> {
        let (host, retreat, wipes) = (
            session.host,
            goal.retreat(session)?,
            goal.purpose == Purpose::Switch,
        );
        let read = || {
            (
                load_target(host, &mut goal.generation, &session.current),
                manifest::load(host.machine),
            )
        };
        let (stamps_are_fresh, (target, manifest)) =
            parallel::both(|| stamps.all_match(&host.machine.disk), read);
        let files = Self {
            host,
            manifest: manifest?,
            retreat,
            wipes,
            stamps,
            stamps_are_fresh,
        };
        files.hide_secrets();
        Ok((files, target?))
    }

    /// Has the secret files that the host holds now blanked in all output.
    fn hide_secrets(&self) {
        for (path, record) in self.manifest.iter().filter(|(_, record)| record.secret) {
            if let Some(text) = record
                .appended
                .as_ref()
                .and_then(|it| self.host.store.saved(it.text).ok())
            {
                let _ = target::hide_content(&self.host.store, &text);
            } else if let Ok(file) = self.host.machine.disk.open_file(path.as_str()) {
                let _ = target::hide_lines_of(file);
            }
        }
    }

    pub fn survey(&mut self, generation: &Generation, target: &Target) -> Result<Survey> {
        self.survey_some(generation, target, |wants| wants)
    }

    /// Of the files that go before accounts and packages, if there are any.
    pub fn survey_early(
        &mut self,
        generation: &Generation,
        target: &Target,
    ) -> Result<Option<Survey>> {
        let any = target
            .scopes
            .iter()
            .flat_map(|files| files.items())
            .any(|item| item.entry.early);
        any.then(|| self.survey_some(generation, target, Wants::early))
            .transpose()
    }

    fn survey_some(
        &mut self,
        generation: &Generation,
        target: &Target,
        narrow: fn(Wants) -> Wants,
    ) -> Result<Survey> {
        let (host, disk) = (self.host, &self.host.machine.disk);
        let mut accounts = Accounts::read(host.machine)?;
        let mut wants = Wants::gather(host, generation, target, &self.manifest, &accounts)?;
        for path in generation
            .scopes()
            .flat_map(|scope| &scope.wipe)
            .filter(|_| self.wipes)
        {
            let place = locate::up_to(disk, path.as_str())?;
            wants.wipe(host, place.parse()?, true)?;
        }
        let databases = packages::databases(generation)
            .iter()
            .filter_map(|path| locate::follow(disk, path).ok());
        wants
            .watched
            .extend(databases.chain(ACCOUNT_FILES.map(str::to_owned)));
        for path in ACCOUNT_FILES {
            let shipped = wants
                .paths
                .get(path)
                .and_then(|want| Some((want.kind(), want.item.content.as_ref()?)));
            if let Some((kind, content)) = shipped {
                accounts.foresee(path, &host.store.read(content)?, *kind == EntryKind::File);
            }
        }
        let wants = narrow(wants);
        let owners = accounts.owners(&wants);
        let are_fresh = std::mem::take(&mut self.stamps_are_fresh);
        let observed = observe::observe(disk, &wants, &self.manifest, &self.stamps, are_fresh)?;
        if !wants.partial {
            self.stamps.seen = observed.stamps;
        }
        let plan = plan::plan(&plan::Inputs {
            wants: &wants,
            observed: &observed.paths,
            owners: &owners,
            store: &host.store,
            own: disk.own(0),
            is_privileged: disk.is_privileged(),
            retreat: self.retreat.as_ref(),
        })?;
        Ok(Survey {
            plan,
            owners,
            programs_run: crate::run::programs_run(),
        })
    }

    /// Makes the files, the manifest and the state change together, or not at all.
    pub fn commit(&mut self, session: &mut Session, mut plan: Plan, mut next: Move) -> Result<()> {
        let machine = self.host.machine;
        if plan.changes.is_empty() && plan.records.is_empty() && next.generation.is_none() {
            session.state = next.state;
            return session.save().and_then(|()| machine.disk.sync());
        }
        next.state.commits += 1;
        let mut documents = Vec::new();
        if !plan.records.is_empty() {
            for (path, record) in std::mem::take(&mut plan.records) {
                match record {
                    Some(record) => self.manifest.insert(path, record),
                    None => self.manifest.remove(&path),
                };
            }
            documents.push((MANIFEST_FILE.to_owned(), manifest::encode(&self.manifest)?));
        }
        let modes_file = Generation::modes_file(session.state.current);
        let is_leaving = !session.state.early
            && (next.state.early || next.state.current != session.state.current);
        if is_leaving && machine.load::<Modes>(&modes_file)?.unwrap_or_default() != plan.modes {
            documents.push((modes_file, serde_json::to_vec(&plan.modes)?));
        }
        if let Some(generation) = next.generation.as_ref().filter(|_| next.is_new) {
            documents.push((
                Generation::file(generation.number),
                serde_json::to_vec(generation)?,
            ));
        }
        documents.push((STATE_FILE.to_owned(), serde_json::to_vec(&next.state)?));
        next.event.changes = plan.changes.iter().map(Change::logged).collect();

        let untouched = match self.write(&plan, &documents, &next.event, false) {
            Err(error)
                if disk::is_full(&error)
                    && self.retreat.is_some()
                    && !crate::journal::is_unfinished(machine)? =>
            {
                say::warning(format!("{}; writing files in place", say::describe(&error)));
                crate::journal::recover(machine, &self.host.store)?;
                self.write(&plan, &documents, &next.event, true)
            }
            result => result,
        }?;
        session.committed(next.state, next.event.changes);
        if let Some(generation) = next.generation {
            let left = std::mem::replace(&mut session.current, generation);
            self.stamps.retain_packs(|id| {
                left.shares
                    .iter()
                    .any(|share| share.packs.contains_key(&id))
            });
        }
        self.restamp(&plan, &untouched)?;

        // Writing in place takes a copy of each side.
        let sizes = plan.changes.iter().flat_map(|change| {
            change
                .old
                .iter()
                .chain(change.old.as_ref().and(change.new.as_ref()))
        });
        let sizes = sizes
            .map(|content| content.size)
            .chain(documents.iter().map(|(_, bytes)| 3 * bytes.len() as u64));
        let _ = reserve::keep(machine, sizes.map(|size| size.next_multiple_of(4096)).sum());
        Ok(())
    }

    fn write(
        &self,
        plan: &Plan,
        documents: &[(String, Vec<u8>)],
        event: &Event,
        in_place: bool,
    ) -> Result<Untouched> {
        let mut staging = Staging::lay_out(self.host, plan, documents, in_place)?;
        staging.journal.event =
            Some(event.clone()).filter(|event| event.kind != "repair" || !event.changes.is_empty());
        plan.saves
            .iter()
            .try_for_each(|content| self.host.store.save(content))?;
        let untouched = staging.write(self.host)?;
        staging
            .journal
            .commit(self.host.machine)
            .map(|()| untouched)
    }

    fn restamp(&mut self, plan: &Plan, untouched: &Untouched) -> Result<()> {
        for Change {
            path,
            after,
            is_exclusive,
            ..
        } in plan.changes.iter().chain(&plan.carried)
        {
            let seen = match untouched.files.get(path) {
                Some(stat) => Seen::new(Some(stat), after.digest(), untouched.clock),
                None => match self.host.machine.disk.stat(path.as_str())? {
                    Some(stat) if stat.is_directory() && !is_exclusive => Seen::folder(&stat),
                    // A link can only be replaced, which gives it another inode.
                    Some(stat) if stat.is_symlink() => Seen::new(Some(&stat), None, i128::MAX),
                    // It has been in the open since its rename, so the next run reads it once.
                    stat => Seen::new(stat.as_ref(), after.digest(), untouched.clock),
                },
            };
            self.stamps.seen.insert(path.clone().into(), seen);
        }
        Ok(())
    }

    /// Notes that the host is as the current generation wants it, and that its packs are whole and synced.
    pub fn settle(mut self, session: &Session, is_settled: bool) -> Result<()> {
        let machine = self.host.machine;
        for id in session
            .current
            .shares
            .iter()
            .flat_map(|share| share.packs.keys())
        {
            let path = self.host.store.pack_path(*id);
            self.stamps
                .note_pack(*id, &path, machine.disk.stat(&path)?.as_ref());
        }
        self.stamps
            .save(machine, is_settled.then_some(session.state.commits))
    }
}

/// Reads a generation's packs, and lays over them those results of `fix` that still hold.
fn load_target(host: &Host, generation: &mut Generation, current: &Generation) -> Result<Target> {
    let mut target = Target::load(&host.store, generation)?;
    let kin = generation.clone();
    for (share, files) in generation.shares.iter_mut().zip(&mut target.scopes) {
        share.programs = files.programs(&share.scope);
        let inherited = kin
            .ancestry(&share.scope.environment, current)
            .flat_map(|share| &share.fixes);
        let known: Vec<_> = share.fixes.iter().chain(inherited).cloned().collect();
        fix::apply(host, share, files, &known, None)?;
        share.fixes = known;
    }
    target.hide_secrets(&host.store)?;
    Ok(target)
}
