//! Releases: reading the one that a mirror has, and publishing the next.
//!
//! Every command that changes a mirror opens a [`Publisher`], makes a [`Draft`], and publishes it.

pub mod archives;
pub mod build;
pub(crate) mod commit;
pub mod export;
pub mod gc;
mod head;
pub mod history;
pub mod irreversible;
mod ledger;
mod lockout;
mod past;
pub mod proposal;
mod publish;
pub mod revert;
mod reverted;
mod review;
pub mod revoke;
pub mod roster;
mod sealed;
pub mod tokens;
mod urgent;

pub use head::{LiveHead, MAX_RENEWAL};
pub(crate) use ledger::Journal;
pub use ledger::{Ledger, Records, RolloutState, changed_hosts};
pub use publish::{Draft, Outcome, Published, Publisher};
pub use reverted::Reverted;
pub use review::{Naming, Review};
pub use urgent::Urgency;
