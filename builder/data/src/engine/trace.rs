//! Where a parameter's value came from, in the same terms for every layout.

use std::sync::Arc;

use serde::Serialize;

use crate::diagnostic::Span;

/// The places that set one parameter, and the references that they follow.
#[derive(Default)]
pub struct Trace {
    /// From the most general layer to the most specific.
    pub settings: Vec<Setting>,
    /// The key paths that the settings in use refer to.
    pub references: Vec<Vec<String>>,
}

/// One place that sets the parameter.
pub struct Setting {
    pub layer: Arc<str>,
    pub span: Span,
    pub action: Action,
    /// Whether it is part of the result.
    pub used: bool,
}

/// How a setting combines with those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// A variable's default, which yields to anything.
    Default,
    /// A single value or a reference, or anything in a layout that does not merge it.
    Set,
    /// A list or map, which adds to an earlier one.
    Merge,
    /// `~key`
    Replace,
    /// `=key`
    Constant,
}
