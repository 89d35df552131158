//! What the end-to-end scenarios share: the real binaries, a scratch site and scratch hosts.

mod container;
mod fleet;
mod json;
mod nginx;
mod run;
mod tree;

pub use container::Container;
pub use fleet::{Fleet, Host, redirected};
pub use json::assert_includes;
pub use nginx::Nginx;
pub use run::{Run, binary, free_port, repository};
pub use tree::Tree;
