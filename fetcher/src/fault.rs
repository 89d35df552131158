//! Failures that one scope is to blame for, and that so need not stop the others.

use anyhow::Result;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub environment: String,
    pub message: String,
    pub output: String,
    pub weight: Weight,
}

/// How a fault counts against the bundle.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Weight {
    /// Not at all, as when a package cannot be had.
    None,
    /// It is tried again at once, and only then with pauses.
    Light,
    /// A failed health check, which users may have felt.
    Heavy,
}

impl Fault {
    pub fn new(environment: &str, message: String) -> Self {
        Self {
            environment: environment.to_owned(),
            message,
            output: String::new(),
            weight: Weight::Light,
        }
    }

    /// Something about the host keeps the scope from having its way.
    pub fn obstacle(environment: &str, message: String) -> Self {
        Self {
            weight: Weight::None,
            ..Self::new(environment, message)
        }
    }

    pub fn wrap(environment: &str, error: anyhow::Error) -> anyhow::Error {
        Self::new(environment, format!("{error:#}")).into()
    }

    /// Sorts a fault from the errors that no scope is to blame for.
    pub fn catch<T>(result: Result<T>) -> Result<Result<T, Fault>> {
        result.map_or_else(|error| error.downcast().map(Err), |value| Ok(Ok(value)))
    }
}
