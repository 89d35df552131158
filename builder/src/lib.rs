//! The imprint builder: reads a site, compiles it and publishes it to a mirror.
pub mod secret;
