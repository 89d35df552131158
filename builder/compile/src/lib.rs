//! Compiles the hosts of a site into sealed bundles and packs, and compares two sets of them.
//!
//! ```text
//! lower -> render -> assemble -> pack -> compile_fleet
//! ```

#![warn(unreachable_pub)]

pub mod allocator;
pub mod assemble;
pub mod check;
mod compiler;
pub mod diff;
pub mod lower;
mod pack;
mod progress;
pub mod record;
pub mod render;
mod reuse;

pub use compiler::{Job, Objects, compile_fleet, open_pack};
