//! Which of the offered scopes to take, and which to leave as they are.

use super::goal::Goal;
use crate::os::{clock, output};
use crate::resources::Purpose;
use crate::state::fault::{Blame, Fault};
use crate::state::generation::{self, Generation, StoredScope};
use crate::state::{Declined, Failure, State};
use imprint_format::bundle::{Deliveries, GENERAL_SCOPE};
use imprint_format::checkin::{Cause, StepReport};
use std::collections::BTreeSet;

/// In seconds. The pause before another try doubles from the first to the longest.
const FIRST_PAUSE: u64 = 5 * 60;
const LONGEST_PAUSE: u64 = 6 * 3600;

#[derive(Clone)]
pub struct Choice {
    /// What the host had.
    pub base: Generation,
    pub offered: Generation,
    /// The environments that stay as in `base`.
    pub left_out: BTreeSet<String>,
    /// The environments that cannot be left out any more, because an irreversible step has started.
    pinned: BTreeSet<String>,
    /// Whether some environments can be taken without the others.
    is_separable: bool,
}

impl Choice {
    pub fn new(base: Generation, offered: Generation) -> Self {
        Self {
            is_separable: offered.is_shared(),
            base,
            offered,
            left_out: BTreeSet::new(),
            pinned: BTreeSet::new(),
        }
    }

    /// Leaves out all but one environment. The general scope comes too if the host lacks it.
    pub fn only(&mut self, environment: &str) {
        if self.offered.is_shared() || self.base.is_shared() {
            let is_needed = |name: &str| {
                name == environment || name == GENERAL_SCOPE && self.base.scope(name).is_none()
            };
            self.left_out = self
                .base
                .differences(&self.offered)
                .into_iter()
                .filter(|name| !is_needed(name))
                .collect();
            self.is_separable = true;
        }
    }

    /// The offered scopes that the host has rolled back, or that have failed on it.
    pub fn declined<'a>(&self, state: &'a State) -> impl Iterator<Item = &'a Declined> {
        let differing = self.base.differences(&self.offered);
        let applies = move |it: &&Declined| {
            // That a plain host once left its former environment says nothing about its new one.
            let is_relevant =
                self.is_separable || it.content.is_some() || self.offered.scopes.is_empty();
            is_relevant
                && differing.contains(&it.environment)
                && it.content == self.offered.content(&it.environment)
        };
        state.declined.iter().filter(applies)
    }

    /// Leaves out what was rolled back, and what has failed too recently to be tried again.
    /// A failure whose cause is among `retried` is tried again at once.
    pub fn leave_out_declined(&mut self, state: &State, retried: &[Cause]) {
        let now = clock::now();
        let is_postponed = |failure: &Failure| match failure.cause {
            Some(cause) if retried.contains(&cause) => false,
            // A poll has nobody to confirm it, and would shut everyone out.
            Some(Cause::Unconfirmed) => true,
            _ => (failure.time..failure.retry_at).contains(&now),
        };
        let still_applies = |it: &&Declined| it.failure.as_ref().is_none_or(is_postponed);
        let names: Vec<String> = self
            .declined(state)
            .filter(still_applies)
            .map(|it| it.environment.clone())
            .collect();
        for environment in names {
            self.leave_out(&environment);
        }
    }

    /// Takes note of the irreversible steps that have started for the offer.
    pub fn pin(&mut self, state: &State) {
        let barriers = state.irreversible.pinning(self.base.number, &self.offered);
        self.pinned = barriers.map(|it| it.environment.clone()).collect();
    }

    /// Whether a fault with this blame has to be lived with, because of an irreversible step.
    pub fn is_pinned(&self, blame: &Blame) -> bool {
        match blame {
            Blame::Scope(environment) if self.is_separable && environment != GENERAL_SCOPE => {
                self.pinned.contains(environment)
            }
            Blame::Scope(_) | Blame::AnyScope => !self.pinned.is_empty(),
            Blame::Nobody => false,
        }
    }

    /// Leaves out what `blame` points to, and returns the environments that were not left out yet.
    pub fn leave_out_blamed(&mut self, blame: &Blame) -> BTreeSet<String> {
        match blame {
            Blame::Scope(_) if self.is_pinned(blame) => BTreeSet::new(),
            Blame::Scope(environment) => self.leave_out(environment),
            Blame::AnyScope => {
                let taken = self.taken();
                self.left_out.extend(taken.iter().cloned());
                taken
            }
            Blame::Nobody => BTreeSet::new(),
        }
    }

    /// Leaves out the change to `environment`, and returns the environments that were not left out
    /// yet. If it has no change of its own, the general scope's is what can have broken it.
    pub fn leave_out(&mut self, environment: &str) -> BTreeSet<String> {
        let mut names = self.taken();
        let culprit = [environment, GENERAL_SCOPE]
            .into_iter()
            .find(|name| names.contains(*name));
        // No environment can come without a general scope that the host does not have yet.
        let is_needed_by_all =
            culprit == Some(GENERAL_SCOPE) && self.base.scope(GENERAL_SCOPE).is_none();
        if self.is_separable && !is_needed_by_all {
            names.retain(|name| Some(name.as_str()) == culprit);
        }
        self.left_out.extend(names.iter().cloned());
        names
    }

    /// The environments that are to change, and could still be left out.
    fn taken(&self) -> BTreeSet<String> {
        let mut names = &self.base.differences(&self.offered) - &self.left_out;
        if !self.pinned.is_empty() {
            // A pinned environment also needs the general scope that it ran on.
            names.retain(|name| {
                self.is_separable && name != GENERAL_SCOPE && !self.pinned.contains(name)
            });
        }
        names
    }

    /// The generation that the choice comes to. It has no number.
    pub fn wanted(&self) -> Generation {
        let taken = self
            .offered
            .scopes
            .iter()
            .filter(|it| !self.left_out.contains(&it.scope.environment));
        let kept = self
            .base
            .scopes
            .iter()
            .filter(|it| self.left_out.contains(&it.scope.environment));
        let scopes = generation::in_order(
            taken
                .map(|it| self.with_history(it))
                .chain(kept.cloned())
                .collect(),
        );
        let Generation {
            parent,
            time,
            serial,
            bundle,
            ..
        } = self.offered;
        Generation {
            number: 0,
            parent,
            time,
            serial,
            bundle: bundle.filter(|_| self.left_out.is_empty()),
            scopes,
            failure: None,
        }
    }

    /// An offered scope that the host already has keeps what the host has recorded about it.
    fn with_history(&self, offered: &StoredScope) -> StoredScope {
        match self.base.scope(&offered.scope.environment) {
            Some(held) if held.scope.content_digest() == offered.scope.content_digest() => {
                StoredScope {
                    scope: offered.scope.clone(),
                    packs: offered.packs.clone(),
                    script_timeout: offered.script_timeout,
                    ..held.clone()
                }
            }
            _ => offered.clone(),
        }
    }

    pub fn changes_nothing(&self, current: &Generation) -> bool {
        self.wanted().identity() == current.identity()
    }

    /// The way there from `current`. If the host is there already, the purpose is `when_unchanged`.
    pub fn goal<'a>(
        &self,
        current: &Generation,
        when_unchanged: Purpose,
        deliveries: &'a Deliveries,
    ) -> Goal<'a> {
        let wanted = self.wanted();
        if wanted.identity() == current.identity() {
            Goal::existing(when_unchanged, current.clone(), deliveries)
        } else if wanted.identity() == self.base.identity() {
            Goal::existing(Purpose::SwitchBack, self.base.clone(), deliveries)
        } else {
            Goal::new(
                Purpose::Switch,
                wanted,
                self.base.number,
                self.left_out.clone(),
                deliveries,
            )
        }
    }

    /// Counts a fault against the offered version of `environment`.
    pub fn decline(
        &self,
        state: &mut State,
        environment: &str,
        fault: &Fault,
        steps: Vec<StepReport>,
    ) {
        let content = self.offered.content(environment);
        let is_same = |it: &Declined| it.environment == environment && it.content == content;
        let earlier = state
            .declined
            .iter()
            .find(|it| is_same(it))
            .and_then(|it| it.failure.as_ref());
        let attempts =
            earlier.map_or(0, |it| it.attempts) + u32::from(fault.counts_against_bundle());
        // An outage of the mirror looks just like a release that cuts the host off, but seldom twice.
        let was_cut_off =
            earlier.is_some_and(|it| matches!(it.cause, Some(Cause::Download | Cause::CutOff)));
        let cause = if fault.cause == Cause::CutOff && !was_cut_off {
            Cause::Download
        } else {
            fault.cause
        };
        let time = clock::now();
        let retry_at = time + pause(fault, attempts);
        let failure = Some(Failure {
            error: output::redact(&fault.message),
            cause: Some(cause),
            attempts,
            time,
            retry_at,
            steps,
        });
        state.declined.retain(|it| !is_same(it));
        state.declined.push(Declined {
            environment: environment.to_owned(),
            content,
            failure,
        });
    }
}

/// How long to wait before the next try, after `attempts` failures that count.
fn pause(fault: &Fault, attempts: u32) -> u64 {
    // Users may have felt a failed check, so it gets no second try at once.
    let gets_second_try = attempts == 1 && fault.cause != Cause::Check;
    if !fault.counts_against_bundle() || gets_second_try {
        return 0;
    }
    LONGEST_PAUSE.min(FIRST_PAUSE << attempts.saturating_sub(1).min(16))
}

#[cfg(test)]
mod tests {
    use super::*;
    use imprint_format::Digest;
    use imprint_format::bundle::Scope;

    /// `=1 prod=2` has version 1 of the general scope, and version 2 of `prod`.
    fn generation(text: &str) -> Generation {
        let stored = |text: &str| {
            let (environment, version) = text.split_once('=').unwrap();
            let scope = Scope {
                environment: environment.into(),
                content: Some(Digest::of(version.as_bytes())),
                ..Scope::default()
            };
            StoredScope {
                scope,
                previous: 0,
                packs: Default::default(),
                scripts: Default::default(),
                fixes: Vec::new(),
                script_timeout: None,
            }
        };
        Generation {
            scopes: text.split_whitespace().map(stored).collect(),
            ..Generation::default()
        }
    }

    #[test]
    fn a_fault_takes_back_as_little_as_could_have_caused_it() {
        let scope = |name: &str| Blame::Scope(name.to_owned());
        for (base, offered, blame, expected) in [
            ("a=1", "a=2", scope("a"), "a=1"),
            ("a=1", "b=1", scope("b"), "a=1"),
            ("=1 a=1 b=1", "=1 a=2 b=2", scope("a"), "=1 a=1 b=2"),
            ("=1 a=1 b=1", "=2 a=2 b=2", scope("a"), "=2 a=1 b=2"),
            ("=1 a=1 b=1", "=2 a=1 b=2", scope("a"), "=1 a=1 b=2"),
            ("=1 a=1 b=1", "=1 a=1 b=2", scope("a"), "=1 a=1 b=2"),
            ("=1 a=1", "=1 a=1 b=1", scope("b"), "=1 a=1"),
            ("a=1", "=1 a=2 b=1", scope(""), "a=1"),
            ("=1 a=1 b=1", "=1 a=2 b=2", Blame::AnyScope, "=1 a=1 b=1"),
            ("a=1", "a=2", Blame::Nobody, "a=2"),
        ] {
            let mut choice = Choice::new(generation(base), generation(offered));
            choice.leave_out_blamed(&blame);
            assert!(
                choice.changes_nothing(&generation(expected)),
                "{base} -> {offered}, {blame:?}: {:?}",
                choice.left_out
            );
        }
    }

    #[test]
    fn an_irreversible_step_keeps_its_scope_and_the_general_one() {
        let scope = |name: &str| Blame::Scope(name.to_owned());
        for (base, offered, blame, expected) in [
            ("a=1", "a=2", scope("a"), "a=2"),
            ("b=1", "a=2", Blame::AnyScope, "a=2"),
            ("=1 a=1 b=1", "=2 a=2 b=2", scope("a"), "=2 a=2 b=2"),
            ("=1 a=1 b=1", "=2 a=2 b=2", scope(""), "=2 a=2 b=2"),
            ("=1 a=1 b=1", "=2 a=2 b=2", scope("b"), "=2 a=2 b=1"),
            ("=1 a=1 b=1", "=2 a=2 b=1", scope("b"), "=2 a=2 b=1"),
            ("=1 a=1 b=1", "=2 a=2 b=2", Blame::AnyScope, "=2 a=2 b=1"),
        ] {
            let mut choice = Choice::new(generation(base), generation(offered));
            let mut state = State::default();
            state
                .irreversible
                .add(&choice.offered.scope("a").unwrap().scope, "migrate", None);
            choice.pin(&state);
            choice.leave_out_blamed(&blame);
            assert!(
                choice.changes_nothing(&generation(expected)),
                "{base} -> {offered}, {blame:?}: {:?}",
                choice.left_out
            );
        }
    }

    #[test]
    fn only_one_environment_can_be_taken() {
        for (base, offered, expected) in [
            ("=1 a=1 b=1", "=2 a=2 b=2", "=1 a=2 b=1"),
            ("", "=1 a=1 b=1", "=1 a=1"),
            ("=1 a=1 b=1", "=1 b=2", "=1 b=1"),
            ("b=1", "a=1", "a=1"),
        ] {
            let mut choice = Choice::new(generation(base), generation(offered));
            choice.only("a");
            assert!(
                choice.changes_nothing(&generation(expected)),
                "{base} -> {offered}: {:?}",
                choice.left_out
            );
        }
    }

    #[test]
    fn pauses_double_for_faults_of_the_bundle() {
        for (cause, attempts, expected) in [
            (Cause::Script, 1, 0),
            (Cause::Script, 2, 600),
            (Cause::Check, 1, 300),
            (Cause::Check, 3, 1200),
            (Cause::Check, 100, 21_600),
            (Cause::Package, 5, 0),
            (Cause::Host, 0, 0),
        ] {
            assert_eq!(
                pause(&Fault::in_scope("a", cause, String::new()), attempts),
                expected,
                "{cause:?} {attempts}"
            );
        }
    }
}
