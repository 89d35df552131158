//! The ways in which a tree of files can describe a fleet.
//!
//! Each layout is a module with a [`LayoutSpec`], and one line in the list below. The module is
//! private: later stages ask [`crate::Site`], and cannot tell which layout answers.

pub(crate) mod ad_hoc;
mod flacm;
mod folders;
mod hiera;
mod inventory;
mod listing;
mod names;
pub(crate) mod native;
mod reclass;
pub(crate) mod recognise;
mod terraform;
mod tuttle;

pub(crate) use folders::{Folders, LayerLocation};
pub(crate) use inventory::Inventory;
use inventory::{InventoryHost, RECENT_HOSTS, Roles};
pub(crate) use listing::read_if_present;

use crate::checkout::Checkout;
use crate::classify::{Classified, HostScope};
use crate::layer::Layer;
use crate::options::SiteOptions;
use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use imprint_data::typed::Spanned;
use imprint_data::value::Map;
use recognise::Sign;
use schemars::JsonSchema;
use serde::Deserialize;
use std::path::Path;
use std::sync::Arc;

macro_rules! layouts {
    ($($name:ident => $spec:expr,)*) => {
        // In lower case, a variant's name is the value of `layout` in imprint.yml.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
        #[serde(rename_all = "lowercase")]
        pub(crate) enum LayoutKind {
            $($name,)*
        }

        impl LayoutKind {
            const ALL: &[Self] = &[$(Self::$name,)*];

            pub(crate) fn spec(self) -> &'static LayoutSpec {
                match self {
                    $(Self::$name => &$spec,)*
                }
            }
        }
    };
}

layouts! {
    Native => native::SPEC,
    Reclass => reclass::SPEC,
    Hiera => hiera::SPEC,
    Terraform => terraform::SPEC,
    Flacm => flacm::SPEC,
    Tuttle => tuttle::SPEC,
}

/// How to recognise a layout, and how to open a tree that has it.
pub(crate) struct LayoutSpec {
    /// What to call such a tree, as in "a reclass inventory".
    description: &'static str,
    /// The files that mark it, as the error for an unrecognised tree lists them.
    marked_by: &'static str,
    signs: &'static [Sign],
    /// Whether `imprint.yml` must name the fleet. Another tool's tree may have no such file.
    pub needs_fleet_name: bool,
    pub open: fn(&LayoutInput<'_>) -> Result<Box<dyn Layout>, Diagnostics>,
}

/// What a layout is opened with.
pub(crate) struct LayoutInput<'a> {
    pub root: &'a Arc<Path>,
    pub checkout: &'a Arc<Checkout>,
    /// `hierarchy` in imprint.yml.
    pub hierarchy: Option<&'a [Spanned<String>]>,
    /// `roles_key` in imprint.yml.
    pub roles_key: Option<&'a str>,
    pub options: &'a SiteOptions,
}

/// An opened tree. It reads each file when it is first needed, so that a question about one host
/// is quick in a fleet of any size.
pub trait Layout: Send + Sync {
    /// The hosts' names, sorted.
    fn hosts(&self) -> &[Arc<str>];

    /// Works out the environments, roles and layers of one host.
    fn classify(&self, host: &Arc<str>) -> Classified;

    /// The roles that the site defines, whether or not a host holds them.
    fn roles(&self) -> Vec<Arc<str>>;

    /// All layers but the hosts' own, whether or not a host has them.
    fn shared_layers(&self) -> Vec<Arc<Layer>>;

    /// What is wrong with the site as a whole, and not with a layer or a host.
    fn check(&self) -> Diagnostics;

    /// The host as it would be in `environment` with each role that it could hold there. Wiping
    /// the environment removes what these scopes declare.
    fn possible_scopes(&self, host: &Classified, environment: Option<&Arc<str>>) -> Vec<HostScope>;

    /// The environments that the site has files for, whether or not a host is in them.
    fn environments(&self) -> Vec<Arc<str>> {
        Vec::new()
    }

    /// Environments with errors that hide which hosts are in them.
    fn unreadable_environments(&self) -> Vec<Arc<str>> {
        Vec::new()
    }

    /// Whether a host that the tree no longer names loses its roles. Otherwise it keeps what it
    /// has.
    fn empties_removed_hosts(&self) -> bool {
        false
    }

    /// Classifies a host that has nothing but `facts`, which the site was opened with.
    fn classify_ad_hoc(&self, _facts: &Map) -> Result<Classified, Diagnostic> {
        Err(Diagnostic::error("this layout has no lookup by facts").help("name a host"))
    }

    /// Classifies a host that has no file yet, as if `layer` were its file. `None` if imprint
    /// cannot add hosts to such a tree.
    fn classify_new(&self, _host: &Arc<str>, _layer: Layer) -> Option<Classified> {
        None
    }

    /// The other tool's data, if parameters come from there as well as from layers.
    fn inventory(&self) -> Option<&dyn Inventory> {
        None
    }
}
