//! The imprint builder: reads a site, compiles it and publishes it to a mirror.
//!
//! ```text
//! layout -> Site -> classify -> Census -> resolve -> lower -> render -> pack -> Release -> mirror
//! ```

pub mod allocator;
pub mod assemble;
pub mod author;
pub mod census;
pub mod check;
pub mod classify;
pub mod cli;
pub mod clock;
pub mod compile;
pub mod declare;
pub mod diagnostic;
pub mod diff;
pub mod engine;
pub mod files;
pub mod fingerprint;
pub mod fleet;
pub mod keys;
pub mod layer;
pub mod layout;
pub mod lower;
pub mod memo;
pub mod mirror;
pub mod pack;
pub mod progress;
pub mod record;
pub mod release;
pub mod render;
pub mod resolve;
pub mod reuse;
pub mod secret;
pub mod settings;
pub mod site;
pub mod typed;
pub mod value;
pub mod yaml;
