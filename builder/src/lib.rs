//! The commands of `imprint`: arguments in, text and JSON out. The work is done by the crates
//! beside this folder, each of which uses only those before it:
//!
//! ```text
//! data -> site -> compile -> publish -> fleet
//! ```

pub mod cli;
