//! Releases: reading the one that a mirror has, and publishing the next.
//!
//! Every command that changes a mirror opens a [`Publisher`], makes a [`Draft`], and publishes it.

pub mod build;
pub mod collect;
pub mod enrol;
pub mod export;
mod head;
pub mod history;
mod ledger;
pub mod proposal;
mod publish;
pub mod revert;
mod reverted;
pub mod revoke;
pub mod roster;
mod sealed;
pub(crate) mod source;

pub use head::LiveHead;
pub(crate) use ledger::Journal;
pub use ledger::{Ledger, Records, Rollout, changed_hosts};
pub use publish::{Draft, Outcome, Published, Publisher};
pub use reverted::Reverted;
