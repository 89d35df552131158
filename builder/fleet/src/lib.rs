//! Watching and steering the hosts: check-ins, their summary, rollouts, and commands over ssh.
//!
//! ```text
//! checkins (files) -> inbox (verified reports) + roster -> status -> text, metrics, page, alerts
//! ```

#![warn(unreachable_pub)]

pub mod alerts;
pub mod bootstrap;
pub mod checkins;
pub mod inbox;
mod maintenance;
pub mod memory;
pub mod metrics;
pub mod page;
mod process;
pub mod rollout;
pub mod serve;
pub mod ssh;
pub mod status;
