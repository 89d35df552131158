//! Another tool's hosts and parameters, which the native layers beside them give files to.

use imprint_data::diagnostic::{Diagnostics, Span};
use imprint_data::engine::Trace;
use imprint_data::value::{Map, Value};
use std::sync::Arc;

/// How many hosts an [`Inventory`] caches, so that classifying one and then resolving it reads its
/// files only once.
pub(super) const RECENT_HOSTS: usize = 64;

/// Role names, each with the place that gave it.
pub(super) type Roles = Vec<(Arc<str>, Option<Span>)>;

/// Another tool's tree of data. [`super::native::with_inventory`] makes a layout of it.
pub trait Inventory: Send + Sync {
    /// The hosts' names, sorted.
    fn hosts(&self) -> &[Arc<str>];

    /// The host's environments, OS, facts and roles.
    fn identify(&self, host: &str) -> Result<InventoryHost, Diagnostics>;

    /// The host's parameters, resolved by that tool's rules.
    fn parameters(&self, host: &str, environment: Option<&str>) -> Result<Map, Diagnostics>;

    /// One top-level parameter, where the tool can give it although others have errors.
    fn parameter(&self, _host: &str, _key: &str) -> Option<Value> {
        None
    }

    /// Which files set the parameter at `path`, for `imprint explain`.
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

/// What an [`Inventory`] says about a host, besides its parameters.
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
