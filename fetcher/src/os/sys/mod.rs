//! The calls that only Linux has, and what other systems do without them.

#[cfg(all(target_os = "linux", not(imprint_portable)))]
mod linux;
#[cfg(any(not(target_os = "linux"), imprint_portable))]
mod portable;
#[cfg(all(target_os = "linux", not(imprint_portable)))]
mod preview;

#[cfg(any(not(target_os = "linux"), imprint_portable))]
pub use portable::*;
#[cfg(all(target_os = "linux", not(imprint_portable)))]
pub use {linux::*, preview::with_preview};

use std::path::PathBuf;

/// How the names of staged files start. The dot keeps cron, sudo and shell patterns from reading them.
pub const SIBLING_PREFIX: &str = ".imprint-";

/// What would keep a path from being renamed.
#[derive(Clone, Copy, Default)]
pub struct Obstacles {
    pub immutable: bool,
    pub mount_point: bool,
}

/// A path as a preview is to show it: with what is at `staged`, or gone.
#[cfg_attr(
    any(not(target_os = "linux"), imprint_portable),
    expect(dead_code, reason = "only Linux has previews")
)]
pub struct Previewed {
    pub path: PathBuf,
    pub staged: Option<PathBuf>,
}
