//! Values that remember where they were written, YAML, error reports, and the rules by which
//! reclass and Hiera merge data. Nothing here knows how a site is laid out.

#![warn(unreachable_pub)]

pub mod diagnostic;
pub mod engine;
pub mod files;
pub mod fingerprint;
pub mod memo;
pub mod python;
pub mod text;
pub mod typed;
pub mod value;
pub mod yaml;
