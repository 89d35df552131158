//! Choosing a generation, going to it, judging it, and going back.
//!
//! ```text
//! follow, rollback -> choice -> attempt -> transition -> activate -> report
//! ```

mod activate;
mod attempt;
mod choice;
pub mod follow;
pub mod goal;
pub mod health;
pub mod metrics;
mod owed;
pub mod preview;
pub mod reboot;
mod record;
pub mod report;
mod roles;
pub mod rollback;
pub mod session;
mod transition;
pub mod way_back;
pub mod window;

pub use transition::finish_boot;
