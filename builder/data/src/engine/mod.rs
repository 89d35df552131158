//! The data engines, which turn a host's layers into its parameters.

pub mod lookup;
pub mod overlay;
mod trace;

use crate::diagnostic::Diagnostic;
use crate::value::Value;

pub use trace::{Action, Setting, Trace};

/// How many references and nested values may wait on one another.
pub(crate) const MAX_REFERENCE_DEPTH: usize = 256;
/// How large one host's parameters may grow as references are expanded.
pub(crate) const MAX_RESOLVED_BYTES: usize = 64 << 20;

fn too_deep() -> Diagnostic {
    Diagnostic::error(format!(
        "references nest deeper than the limit of {MAX_REFERENCE_DEPTH}"
    ))
}

fn too_large() -> Diagnostic {
    Diagnostic::error(format!(
        "references expand past the limit of {} MiB",
        MAX_RESOLVED_BYTES >> 20
    ))
}

/// Checks a value's expanded size and depth. Shared parts make a huge value cheap to build, but
/// printing it would cost its full size.
fn within_limits(value: Value) -> Result<Value, Diagnostic> {
    if value.expanded_size() > MAX_RESOLVED_BYTES {
        Err(too_large())
    } else if value.depth() > MAX_REFERENCE_DEPTH {
        Err(too_deep())
    } else {
        Ok(value)
    }
}
