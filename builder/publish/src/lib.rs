//! A fleet's keys, its signed releases, and the mirrors that hold them.

#![warn(unreachable_pub)]

pub mod clock;
pub mod keys;
pub mod mirror;
pub mod release;
