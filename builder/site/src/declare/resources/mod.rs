//! The bodies of declarations. Every field is optional, since a later layer may set just one.

use schemars::JsonSchema;
use serde::Deserialize;

/// Lays a later layer's declaration over an earlier one's: values replace and lists append.
pub trait Overlay: Clone + Default {
    fn overlay(&mut self, later: &Self);
}

impl<T: Clone> Overlay for Option<T> {
    fn overlay(&mut self, later: &Self) {
        if later.is_some() {
            self.clone_from(later);
        }
    }
}

impl<T: Clone> Overlay for Vec<T> {
    fn overlay(&mut self, later: &Self) {
        self.extend_from_slice(later);
    }
}

/// A list for which an empty one differs from leaving the key out.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(from = "Vec<String>")]
#[schemars(inline)]
pub struct OptionalList(pub Option<Vec<String>>);

impl From<Vec<String>> for OptionalList {
    fn from(items: Vec<String>) -> Self {
        Self(Some(items))
    }
}

impl Overlay for OptionalList {
    fn overlay(&mut self, later: &Self) {
        if let Some(later) = &later.0 {
            self.0.get_or_insert_default().overlay(later);
        }
    }
}

/// Defines the body of a declaration. Every field takes part in parsing, merging and the schema.
macro_rules! resource {
    ($(#[$doc:meta])* $name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $($(#[$attribute])* pub $field: $type,)*
        }

        impl Overlay for $name {
            fn overlay(&mut self, later: &Self) {
                $(self.$field.overlay(&later.$field);)*
            }
        }
    };
}

mod accounts;
mod checks;
mod files;
mod packages;
mod repositories;
mod services;
mod steps;

pub use accounts::{Group, User};
pub use checks::Check;
pub use files::{Crontab, Dir, File};
pub use packages::Package;
pub use repositories::Repository;
pub use services::{Service, ServiceState};
pub use steps::{Need, Stage, Step};
