//! The ways in which a tree can describe a fleet. Nothing after this module knows which one it was.

mod folders;
pub mod native;

pub use folders::{Folders, Place};

use crate::classify::{Classified, Scope};
use crate::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::layer::Layer;
use crate::settings::{LayoutKind, Settings};
use crate::site::SiteOptions;
use crate::value::Map;
use std::path::Path;
use std::sync::Arc;

/// It reads each file when it is first needed, so that a question about one host is quick in any fleet.
pub trait Layout: Send + Sync {
    /// Sorted.
    fn hosts(&self) -> &[Arc<str>];

    fn classify(&self, host: &Arc<str>) -> Classified;

    /// The roles that the site defines, whether or not a host holds them.
    fn roles(&self) -> Vec<Arc<str>>;

    /// All layers but the hosts' own, whether or not a host has them.
    fn shared_layers(&self) -> Vec<Arc<Layer>>;

    /// What is wrong with the site as a whole, and not with a layer or a host.
    fn check(&self) -> Diagnostics;

    /// Environments with errors that hide which hosts are in them.
    fn unreadable_environments(&self) -> Vec<Arc<str>> {
        Vec::new()
    }

    /// The host as it would be in `environment` with each role that it could hold there. What these
    /// scopes declare is what wiping removes.
    fn possible_scopes(&self, host: &Classified, environment: Option<&Arc<str>>) -> Vec<Scope>;

    /// The other tool's data, if the parameters come from there.
    fn inventory(&self) -> Option<&dyn Inventory> {
        None
    }
}

/// Another tool's tree of hosts and parameters. The native layers beside it give those hosts their files.
pub trait Inventory: Send + Sync {
    /// Sorted.
    fn hosts(&self) -> &[Arc<str>];

    fn identify(&self, host: &str) -> Result<Node, Diagnostics>;

    fn parameters(&self, host: &str) -> Result<Map, Diagnostics>;

    /// Whether this file or folder of the site is the inventory's own, and so not a native layer.
    fn owns(&self, path: &str) -> bool;
}

/// What an [`Inventory`] says that a host is.
#[derive(Default)]
pub struct Node {
    pub environment: Option<Arc<str>>,
    pub os: Option<Arc<str>>,
    pub facts: Map,
    /// With the place that gave each.
    pub roles: Vec<(Arc<str>, Option<Span>)>,
    pub warnings: Diagnostics,
}

pub fn open(root: &Arc<Path>, settings: &Settings, _options: &SiteOptions) -> Result<Box<dyn Layout>, Diagnostics> {
    match settings.layout.map_or_else(|| recognise(root, settings), Ok)? {
        LayoutKind::Native => Ok(Box::new(native::Native::open(root, settings, None)?)),
        other => Err(Diagnostic::error(format!("the {other:?} layout cannot be read")).into()),
    }
}

fn recognise(root: &Path, settings: &Settings) -> Result<LayoutKind, Diagnostic> {
    if settings.found {
        return Ok(LayoutKind::Native);
    }
    Err(Diagnostic::error(format!("{} is not a site: it has no imprint.yml", root.display()))
        .help("name the site with `-C DIR`, or start one with `imprint init`"))
}
