//! Where a transition comes from and why, for resources that have to undo their own work.

use crate::state::generation::Generation;
use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// Take what the mirror offers.
    Switch,
    /// Stay on the current generation, undo drift, and do what is still owed.
    Repair,
    /// Undo a switch that has failed.
    SwitchBack,
    /// Go back because someone asked.
    Rollback,
}

#[derive(Clone, Copy)]
pub struct Course<'a> {
    pub purpose: Purpose,
    /// The generation that the host is on.
    pub from: &'a Generation,
    /// The generation to go back to.
    pub base: u64,
    /// The environments that go back to it, or `None` for all.
    pub returning: Option<&'a BTreeSet<String>>,
}

impl Course<'_> {
    /// Whether `environment` is to be as it was on `base`.
    pub fn restores(&self, environment: &str) -> bool {
        self.returning
            .is_none_or(|names| names.contains(environment))
    }

    /// Whether the host stays on its generation.
    pub fn stays(&self) -> bool {
        self.returning.is_none() && self.base == self.from.number
    }

    /// Whether `environment` gets what the mirror offers.
    pub fn advances(&self, environment: &str) -> bool {
        self.purpose == Purpose::Switch && !self.restores(environment)
    }
}
