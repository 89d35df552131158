//! The imprint builder: reads a site, compiles it and publishes it to a mirror.
//!
//! ```text
//! layout -> Site -> classify -> Census -> resolve -> lower -> render -> pack -> Release -> mirror
//! ```

pub mod allocator;
mod assemble;
mod author;
mod census;
mod check;
mod classify;
pub mod cli;
mod clock;
mod compile;
mod declare;
pub mod diagnostic;
mod diff;
pub mod engine;
mod files;
mod fingerprint;
mod fleet;
mod git;
mod keys;
mod layer;
mod layout;
mod lower;
mod memo;
mod mirror;
mod pack;
mod progress;
mod record;
mod release;
mod render;
pub mod resolve;
mod reuse;
mod secret;
mod settings;
pub mod site;
mod text;
mod typed;
pub mod value;
pub mod yaml;
