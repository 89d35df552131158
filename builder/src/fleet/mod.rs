//! Seeing and steering the hosts of a published fleet.

pub mod settings;
