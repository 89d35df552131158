//! The ways in which a tree can describe a fleet. Nothing after this module knows which one it was.

mod flacm;
mod folders;
mod hiera;
mod listing;
mod names;
pub mod native;
mod reclass;
pub(crate) mod recognise;
pub(crate) mod supposed;
mod terraform;
mod tuttle;

pub(crate) use folders::{Folders, Place};

use crate::classify::{Classified, HostScope};
use crate::layer::Layer;
use crate::options::SiteOptions;
use crate::settings::{LayoutKind, Settings};
use imprint_data::diagnostic::{Diagnostic, Diagnostics, Span};
use imprint_data::engine::Trace;
use imprint_data::value::{Map, Value};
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
    fn possible_scopes(&self, host: &Classified, environment: Option<&Arc<str>>) -> Vec<HostScope>;

    /// Whether a host that the tree no longer names is to lose its roles. Otherwise it keeps what it has.
    fn empties_departed_hosts(&self) -> bool {
        false
    }

    /// A host that has nothing but `facts`, which the site was opened with.
    fn classify_supposed(&self, _facts: &Map) -> Result<Classified, Diagnostic> {
        Err(Diagnostic::error("this layout has no lookup by facts").help("name a host"))
    }

    /// The layout itself, if the hosts are its own files.
    fn as_native(&self) -> Option<&native::Native> {
        None
    }

    /// The other tool's data, if the parameters come from there.
    fn inventory(&self) -> Option<&dyn Inventory> {
        None
    }
}

/// Another tool's tree of hosts and parameters. The native layers beside it give those hosts their files.
pub trait Inventory: Send + Sync {
    /// Sorted.
    fn hosts(&self) -> &[Arc<str>];

    fn identify(&self, host: &str) -> Result<InventoryHost, Diagnostics>;

    fn parameters(&self, host: &str, environment: Option<&str>) -> Result<Map, Diagnostics>;

    /// One top-level parameter, where the tool can give it although others have errors.
    fn parameter(&self, _host: &str, _key: &str) -> Option<Value> {
        None
    }

    fn trace(
        &self,
        host: &str,
        environment: Option<&str>,
        path: &[String],
    ) -> Result<Trace, Diagnostics>;

    /// Whether this file or folder of the site is the inventory's own, and so not a native layer.
    fn owns(&self, _path: &str) -> bool {
        false
    }
}

/// How many hosts an [`Inventory`] remembers, so that identifying and resolving one reads its files once.
const RECENT_HOSTS: usize = 64;

/// Each with the place that gave it.
pub type Roles = Vec<(Arc<str>, Option<Span>)>;

/// What an [`Inventory`] says that a host is.
#[derive(Default)]
pub struct InventoryHost {
    pub environment: Option<Arc<str>>,
    pub os: Option<Arc<str>>,
    pub facts: Map,
    pub roles: Roles,
    /// The further environments that have the host, and its roles in each.
    pub elsewhere: Vec<(Arc<str>, Roles)>,
    pub warnings: Diagnostics,
}

pub(crate) fn open(
    root: &Arc<Path>,
    settings: &Settings,
    options: &SiteOptions,
) -> Result<Box<dyn Layout>, Diagnostics> {
    let inventory: Option<Box<dyn Inventory>> = match settings
        .layout
        .map_or_else(|| recognise::layout(root, settings), Ok)?
    {
        LayoutKind::Native => None,
        LayoutKind::Reclass => Some(Box::new(reclass::Reclass::open(root, options)?)),
        LayoutKind::Hiera => Some(Box::new(hiera::Hiera::open(root, settings, options)?)),
        LayoutKind::Terraform => Some(Box::new(terraform::Terraform::open(root, options)?)),
        LayoutKind::Flacm => return Ok(Box::new(flacm::Flacm::open(root)?)),
        LayoutKind::Tuttle => return Ok(Box::new(tuttle::Tuttle::open(root)?)),
    };
    Ok(Box::new(native::Native::open(root, settings, inventory)?))
}
