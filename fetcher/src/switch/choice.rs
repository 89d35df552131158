//! Which of the offered scopes to take, and which to leave as they are.

use crate::clock;
use crate::fault::{Fault, Weight};
use crate::state::generation::{self, Generation, Share};
use crate::state::{Declined, Failure, State};
use imprint_format::checkin::StepReport;
use std::collections::BTreeSet;

const FIRST_PAUSE: u64 = 5 * 60;
const LONGEST_PAUSE: u64 = 6 * 3600;

#[derive(Clone)]
pub struct Choice {
    /// What the host had.
    pub base: Generation,
    pub offered: Generation,
    /// The environments that stay as in `base`.
    pub aside: BTreeSet<String>,
    /// Whether some environments can be taken without the others.
    separable: bool,
}

impl Choice {
    pub fn new(base: Generation, offered: Generation) -> Self {
        Self {
            separable: offered.is_shared(),
            base,
            offered,
            aside: BTreeSet::new(),
        }
    }

    /// Leaves all but one environment as they are. The general layers come too if the host lacks them.
    pub fn only(&mut self, environment: &str) {
        if self.offered.is_shared() || self.base.is_shared() {
            let is_needed = |name: &str| {
                name == environment || name.is_empty() && self.base.share("").is_none()
            };
            self.aside = self
                .base
                .differences(&self.offered)
                .into_iter()
                .filter(|name| !is_needed(name))
                .collect();
            self.separable = true;
        }
    }

    /// The reasons not to take something that is on offer.
    pub fn objections<'a>(&self, state: &'a State) -> impl Iterator<Item = &'a Declined> {
        let differing = self.base.differences(&self.offered);
        let applies = move |it: &&Declined| {
            // That a plain host once left its former environment says nothing about its new one.
            let is_relevant =
                self.separable || it.content.is_some() || self.offered.shares.is_empty();
            is_relevant
                && differing.contains(&it.environment)
                && it.content == self.offered.content(&it.environment)
        };
        state.declined.iter().filter(applies)
    }

    /// Sets aside what was rolled back, and what has failed too lately to be tried again.
    pub fn heed(&mut self, state: &State) {
        let now = clock::now();
        let stands = |it: &&Declined| {
            it.failure
                .as_ref()
                .is_none_or(|it| (it.time..it.retry_at).contains(&now))
        };
        let declined: Vec<String> = self
            .objections(state)
            .filter(stands)
            .map(|it| it.environment.clone())
            .collect();
        for environment in declined {
            self.set_aside(&environment);
        }
    }

    /// Sets aside what could have caused a fault in `environment`, and returns the names that were
    /// not aside yet. The general layers can break an environment that has not changed itself.
    pub fn set_aside(&mut self, environment: &str) -> Vec<String> {
        let mut taken = self.base.differences(&self.offered);
        taken.retain(|name| !self.aside.contains(name));
        let culprit = [environment, ""]
            .into_iter()
            .find(|name| taken.contains(*name));
        let is_indivisible =
            !self.separable || culprit == Some("") && self.base.share("").is_none();
        let names: Vec<String> = if is_indivisible {
            taken.into_iter().collect()
        } else {
            culprit.map(str::to_owned).into_iter().collect()
        };
        self.aside.extend(names.iter().cloned());
        names
    }

    pub fn wanted(&self) -> Generation {
        let pick = |offered: &Share| match self.base.share(&offered.scope.environment) {
            kept if self.aside.contains(&offered.scope.environment) => kept.cloned(),
            Some(kept)
                if self.base.content(&kept.scope.environment)
                    == self.offered.content(&kept.scope.environment) =>
            {
                Some(Share {
                    scope: offered.scope.clone(),
                    packs: offered.packs.clone(),
                    ..kept.clone()
                })
            }
            _ => Some(offered.clone()),
        };
        let stays = |share: &&Share| {
            self.aside.contains(&share.scope.environment)
                && self.offered.share(&share.scope.environment).is_none()
        };
        let shares = generation::in_order(
            self.offered
                .shares
                .iter()
                .filter_map(pick)
                .chain(self.base.shares.iter().filter(stays).cloned())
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
            bundle: bundle.filter(|_| self.aside.is_empty()),
            shares,
            failure: None,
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
            .and_then(|it| it.failure.as_ref())
            .map_or(0, |it| it.attempts);
        let attempts = earlier + u32::from(fault.weight != Weight::None);
        let pause = match fault.weight {
            Weight::None => 0,
            Weight::Light if attempts == 1 => 0,
            _ => LONGEST_PAUSE.min(FIRST_PAUSE << earlier.min(16)),
        };
        let (time, error) = (clock::now(), crate::say::redact(&fault.message));
        let failure = Some(Failure {
            error,
            attempts,
            time,
            retry_at: time + pause,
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
