//! Reads a site, whatever its layout, and works out the roles, layers and values of each host.
//!
//! ```text
//! layout -> Site -> classify -> Census -> resolve
//! ```

#![warn(unreachable_pub)]

pub mod author;
mod census;
pub mod checkout;
pub mod classify;
pub mod declare;
pub mod git;
pub mod layer;
mod layout;
mod options;
pub mod resolve;
pub mod secret;
pub mod select;
pub mod settings;
mod site;

pub use options::SiteOptions;
pub use site::Site;
