//! The irreversible steps that have started on this host, and which ways back they bar.

use super::generation::Generation;
use imprint_format::Digest;
use imprint_format::bundle::Scope;
use serde::{Deserialize, Serialize};

/// One start of an irreversible step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Barrier {
    pub environment: String,
    pub step: String,
    /// The version of the scope that started it.
    content: Digest,
    /// The generation that it ran for. `None` until that is committed, for a `start_load` step.
    generation: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Barriers(Vec<Barrier>);

impl Barriers {
    /// Notes that `step` of `scope` is about to start, on a host that is on the generation `current`.
    pub fn add(&mut self, scope: &Scope, step: &str, current: Option<u64>) {
        let barrier = Barrier {
            environment: scope.environment.clone(),
            step: step.to_owned(),
            content: scope.content_digest(),
            generation: current,
        };
        // A step that runs again for the same version of its scope bars nothing new.
        let is_same =
            |it: &Barrier| it.environment == barrier.environment && it.step == barrier.step;
        if self
            .0
            .iter()
            .rfind(|it| is_same(it))
            .is_none_or(|last| last.content != barrier.content)
        {
            self.0.push(barrier);
        }
    }

    /// A switch has committed generation `number`.
    pub fn note_commit(&mut self, number: u64) {
        for barrier in &mut self.0 {
            barrier.generation.get_or_insert(number);
        }
    }

    /// Those that keep a switch from generation `base` to `offered` from being taken back.
    pub fn pinning<'a>(
        &'a self,
        base: u64,
        offered: &'a Generation,
    ) -> impl Iterator<Item = &'a Barrier> {
        let is_offered = move |it: &&Barrier| offered.content(&it.environment) == Some(it.content);
        self.0
            .iter()
            .filter(is_offered)
            .filter(move |it| it.generation.is_none_or(|number| number > base))
    }

    /// The newest that a rollback from `current` to `target`, which is as of generation `base`, would cross.
    pub fn crossed(
        &self,
        current: &Generation,
        target: &Generation,
        base: u64,
    ) -> Option<&Barrier> {
        self.0
            .iter()
            .rfind(|it| it.is_crossed(current, target, base))
    }

    /// Someone has forced that rollback, and so has dealt with what those steps did.
    pub fn forget_crossed(&mut self, current: &Generation, target: &Generation, base: u64) {
        self.0.retain(|it| !it.is_crossed(current, target, base));
    }

    /// One that ran for generation `number` itself.
    pub fn of_generation(&self, number: u64) -> Option<&Barrier> {
        self.0.iter().rfind(|it| it.generation == Some(number))
    }
}

impl Barrier {
    fn is_crossed(&self, current: &Generation, target: &Generation, base: u64) -> bool {
        let is_between = self
            .generation
            .is_none_or(|number| base < number && number <= current.number);
        let changed = current.differences(target);
        // On a shared host another environment can go back by itself.
        let goes_back = if current.is_shared() {
            changed.contains(&self.environment)
        } else {
            !changed.is_empty()
        };
        is_between && goes_back
    }
}
