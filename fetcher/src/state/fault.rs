//! Why a run, or one stage of it, failed, and which scope is to blame.

use crate::os::process::ProgramFailure;
use imprint_format::FormatError;
use imprint_format::checkin::Cause;
use std::{fmt, io};

/// It is not a `std::error::Error`, so that `?` cannot turn it into one and lose the blame.
#[derive(Clone, Debug)]
pub struct Fault {
    pub blame: Blame,
    pub cause: Cause,
    pub message: String,
    /// The end of what a failed program printed.
    pub output: String,
}

/// What has to be taken back, or left out, because of a fault.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Blame {
    /// The scope of this environment. The others can go on.
    Scope(String),
    /// Something that all scopes share, such as the init system, so any of them may be the cause.
    AnyScope,
    /// The host or its mirror, as when the disk is full. No scope would fare better, so the run stops.
    Nobody,
}

impl Fault {
    pub fn new(blame: Blame, cause: Cause, message: String) -> Self {
        Self {
            blame,
            cause,
            message,
            output: String::new(),
        }
    }

    /// A fault of the scope of `environment`.
    pub fn in_scope(environment: &str, cause: Cause, message: String) -> Self {
        Self::new(Blame::Scope(environment.to_owned()), cause, message)
    }

    pub fn of_program(blame: Blame, cause: Cause, failure: ProgramFailure) -> Self {
        Self {
            blame,
            cause,
            message: failure.message,
            output: failure.output,
        }
    }

    pub fn blames(&self, environment: &str) -> bool {
        matches!(&self.blame, Blame::Scope(name) if name == environment)
    }

    /// Whether the offered bundle gets a longer pause before its next try.
    pub fn counts_against_bundle(&self) -> bool {
        !matches!(
            self.cause,
            Cause::Download | Cause::Host | Cause::Package | Cause::Unwell
        )
    }

    /// Whether it was there before the change, or without one, so that nothing is taken back for it.
    pub fn only_reports(&self) -> bool {
        self.cause == Cause::Unwell
    }

    /// Returns a scope's fault as a value, for a caller that goes on with the other scopes.
    /// A fault that is nobody's stays an error.
    pub fn catch(result: Result<(), Self>) -> Result<Option<Self>, Self> {
        match result {
            Err(fault) if fault.blame == Blame::Nobody => Err(fault),
            result => Ok(result.err()),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl From<anyhow::Error> for Fault {
    fn from(error: anyhow::Error) -> Self {
        Self::new(Blame::Nobody, Cause::Host, format!("{error:#}"))
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        anyhow::Error::from(error).into()
    }
}

impl From<FormatError> for Fault {
    fn from(error: FormatError) -> Self {
        anyhow::Error::from(error).into()
    }
}
