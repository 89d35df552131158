//! Compiles the hosts of a site into sealed bundles and packs, and compares two sets of them.
//!
//! ```text
//! lower -> render -> assemble -> pack -> compile_fleet
//! ```

#![warn(unreachable_pub)]

mod arguments;
pub mod assemble;
pub mod check;
mod compiler;
pub mod diff;
pub mod lock;
mod logins;
mod lower;
mod memory_limit;
mod pack;
mod progress;
pub mod record;
pub mod render;
mod reuse;

pub use compiler::{
    ArchiveSources, Job, Objects, Pieces, compile_fleet, open_catalogue, open_pack,
};

pub use memory_limit::MeteredAllocator;
