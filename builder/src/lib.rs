//! The imprint builder: reads a site, compiles it and publishes it to a mirror.
pub mod secret;

pub mod diagnostic;
pub mod engine;
pub mod value;
pub mod yaml;
