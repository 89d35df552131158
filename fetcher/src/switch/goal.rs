//! Where a transition goes, and why.

use crate::files::plan::{Plan, Restore};
use crate::files::target::Target;
use crate::files::{Files, Survey};
use crate::os::machine::Machine;
use crate::resources::scripts::fix;
use crate::resources::{self, Course, Purpose};
use crate::state::State;
use crate::state::fault::{Blame, Fault};
use crate::state::generation::{Fix, Generation};
use crate::state::held::Held;
use crate::state::phase::Phase;
use crate::state::snapshot::Snapshot;
use crate::state::stamps::Stamps;
use crate::state::store::Store;
use imprint_format::bundle::Deliveries;
use imprint_format::due::{Changes, Due, Rerun};
use std::collections::BTreeSet;

/// How the changes of one run are judged.
#[derive(Clone, Copy, Default)]
pub struct Safeguards {
    /// No check or validator is run.
    pub skips_checks: bool,
    /// A mirror on the network has answered in this run, so one has to after a switch too.
    pub needs_mirror: bool,
    /// Whoever started the run will confirm a switch over a new connection.
    pub awaits_confirmation: bool,
}

#[derive(Clone)]
pub struct Goal<'a> {
    pub purpose: Purpose,
    pub generation: Generation,
    /// The generation has yet to get a number.
    pub is_new: bool,
    /// The generation to go back to, wholly or for `returning`.
    pub base: u64,
    /// Of a new generation, the environments that are as in `base`.
    pub returning: BTreeSet<String>,
    /// The environments that have to go on whatever fails, because an irreversible step has started.
    pub pinned: BTreeSet<String>,
    pub rerun: Rerun,
    /// Where the newest bundle says that packs are.
    pub deliveries: &'a Deliveries,
}

impl<'a> Goal<'a> {
    /// To a generation that the host already has.
    pub fn existing(purpose: Purpose, generation: Generation, deliveries: &'a Deliveries) -> Self {
        let base = generation.number;
        Self {
            purpose,
            generation,
            is_new: false,
            base,
            returning: BTreeSet::new(),
            pinned: BTreeSet::new(),
            rerun: Rerun::OnlyChanged,
            deliveries,
        }
    }

    /// To a new generation, whose environments `returning` are as generation `base` has them.
    pub fn new(
        purpose: Purpose,
        generation: Generation,
        base: u64,
        returning: BTreeSet<String>,
        deliveries: &'a Deliveries,
    ) -> Self {
        Self {
            purpose,
            generation,
            is_new: true,
            base,
            returning,
            pinned: BTreeSet::new(),
            rerun: Rerun::OnlyChanged,
            deliveries,
        }
    }

    /// Whether `environment` is going back because it failed, and not because someone asked.
    pub fn is_taken_back(&self, environment: &str) -> bool {
        match self.purpose {
            Purpose::SwitchBack => true,
            Purpose::Switch => self.returning.contains(environment),
            Purpose::Repair | Purpose::Rollback => false,
        }
    }

    /// Whether `environment` returns to a generation before `current`.
    pub fn goes_back(&self, environment: &str, current: u64) -> bool {
        self.base < current && (self.is_base() || self.returning.contains(environment))
    }

    /// Whether `environment` gets what the mirror offers.
    pub fn advances(&self, environment: &str) -> bool {
        self.purpose == Purpose::Switch && !self.returning.contains(environment)
    }

    /// A fault stops a switch. It must not keep a host from going back, or from being repaired.
    fn is_stopped_by(&self, fault: &Fault) -> bool {
        match &fault.blame {
            Blame::Scope(environment) => {
                self.advances(environment) && !self.pinned.contains(environment)
            }
            Blame::AnyScope => self.purpose == Purpose::Switch && self.pinned.is_empty(),
            Blame::Nobody => true,
        }
    }

    /// Returns a fault that does not stop the transition as a value, and any other as the error.
    pub fn tolerate(&self, result: Result<(), Fault>) -> Result<Option<Fault>, Fault> {
        match result {
            Err(fault) if self.is_stopped_by(&fault) => Err(fault),
            result => Ok(result.err()),
        }
    }

    /// Takes note of the irreversible steps that have started for this goal.
    pub fn pin(&mut self, state: &State) {
        self.pinned = state
            .irreversible
            .pinning(self.base, &self.generation)
            .map(|it| it.environment.clone())
            .collect();
    }

    /// Whether the step records of `environment` belong to an offer that waits, and not to this goal.
    pub fn leaves_waiting(&self, phase: &Phase, environment: &str) -> bool {
        phase.is_waiting(environment) && !self.advances(environment)
    }

    /// The way here from `current`, as resources see it.
    pub fn course<'b>(&'b self, current: &'b Generation) -> Course<'b> {
        Course {
            purpose: self.purpose,
            from: current,
            base: self.base,
            returning: (!self.is_base()).then_some(&self.returning),
        }
    }

    /// Whether the goal is the generation `base` as a whole.
    fn is_base(&self) -> bool {
        !self.is_new && self.base == self.generation.number
    }

    /// What going here from `current` makes due, if it touches the paths `changes`.
    pub fn due<'b>(&'b self, current: &'b Generation, changes: &'b Changes) -> Due<'b> {
        Due {
            old: current.versions(),
            new: self.generation.versions(),
            changes,
            rerun: self.rerun,
        }
    }

    /// Reads the goal's packs, and lays over them those recorded results of `fix` that still hold.
    pub fn open_files<'m>(
        &mut self,
        store: &'m Store<'m>,
        state: &State,
        current: &Generation,
        stamps: Stamps,
    ) -> Result<(Files<'m>, Target), Fault> {
        let restore = self.restore(store.machine, state)?;
        let (files, mut target) = Files::open(store, &self.generation, stamps, restore)?;
        let inherited = self.inherited_fixes(current);
        for ((stored, files), inherited) in self
            .generation
            .scopes
            .iter_mut()
            .zip(&mut target.scopes)
            .zip(inherited)
        {
            stored.scripts = files.script_digests(&stored.scope);
            stored.fixes.extend(inherited);
            fix::apply(store, stored, files, &stored.fixes, None)?;
        }
        target.hide_secrets(store)?;
        Ok((files, target))
    }

    /// Looks at the host, and plans the changes to all its files.
    pub fn survey(
        &self,
        store: &Store,
        state: &State,
        current: &Generation,
        files: &mut Files,
        target: &Target,
    ) -> Result<Survey, Fault> {
        let mut sources = resources::file_sources(
            store.machine,
            state,
            &self.generation,
            self.course(current),
            target,
        )?;
        if self.purpose == Purpose::Switch
            && self
                .generation
                .declarations()
                .any(|scope| !scope.wipe.is_empty())
        {
            // The builder lists all that the environment's roles could have left on any host.
            let held = Held::load(store)?;
            for scope in self.generation.declarations() {
                // What has appeared since an earlier release wiped a path is not the environment's.
                let earlier = current.scope(&scope.environment);
                let done = earlier.map_or(&[][..], |stored| &stored.scope.wipe);
                sources.wipe.extend(scope.wipe.iter().filter(|path| {
                    !done.contains(path) && held.belongs_to(path, &scope.environment)
                }));
            }
        }
        files.survey(&sources)
    }

    /// For each scope, the results of `fix` that its predecessors in `current` have recorded.
    fn inherited_fixes(&self, current: &Generation) -> Vec<Vec<Fix>> {
        let nothing = Changes::default();
        let due = self.due(current, &nothing);
        let of_scope = |environment: &str| {
            let predecessors = due.predecessors(environment).into_iter();
            let stored = predecessors.filter_map(|it| current.scope(&it.scope.environment));
            stored.flat_map(|it| it.fixes.iter().cloned()).collect()
        };
        self.generation
            .declarations()
            .map(|scope| of_scope(&scope.environment))
            .collect()
    }

    /// `None` unless some scope returns to a generation that the host has left.
    fn restore(&self, machine: &Machine, state: &State) -> anyhow::Result<Option<Restore>> {
        let has_left = self.base != state.current || state.phase.has_early_files();
        let is_whole = self.is_base();
        if !has_left || !is_whole && self.returning.is_empty() {
            return Ok(None);
        }
        Ok(Some(Restore {
            generation: self.base,
            environments: (!is_whole).then(|| self.returning.clone()),
            snapshot: Snapshot::load(machine, self.base)?,
        }))
    }
}

/// The paths that `plan` changes, and those of an early commit for which nothing has run yet.
pub fn changes(plan: &Plan, state: &State) -> Changes {
    Changes(
        plan.changed_paths()
            .chain(state.changed_early.iter().cloned())
            .collect(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use imprint_format::checkin::Cause;

    #[test]
    fn only_a_scope_that_advances_is_stopped_by_its_fault() {
        use Purpose::*;
        let scope = |name: &str| Blame::Scope(name.to_owned());
        for (purpose, blame, expected) in [
            (Switch, scope("new"), true),
            (Switch, scope("returning"), false),
            (Switch, Blame::AnyScope, true),
            (Repair, scope("new"), false),
            (SwitchBack, scope("new"), false),
            (SwitchBack, Blame::AnyScope, false),
            (Rollback, scope("returning"), false),
            (Rollback, Blame::Nobody, true),
        ] {
            let deliveries = Deliveries::new();
            let goal = Goal::new(
                purpose,
                Generation::default(),
                0,
                ["returning".to_owned()].into(),
                &deliveries,
            );
            let fault = Fault::new(blame, Cause::Script, String::new());
            assert_eq!(
                goal.is_stopped_by(&fault),
                expected,
                "{purpose:?} {fault:?}"
            );
        }
    }
}
