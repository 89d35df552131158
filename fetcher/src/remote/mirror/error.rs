//! Why something could not be had from a mirror.

use crate::state::fault::{Blame, Fault};
use imprint_format::checkin::Cause;
use imprint_format::{FormatError, Refusal};
use std::{fmt, io};

#[derive(Debug)]
pub enum MirrorError {
    /// It may well be gone in a moment, as when the mirror is being synced.
    Transient(String),
    /// The head is older than one that the host has seen, as when a cache has yet to catch up.
    Stale(String),
    /// Trying again at once would not help.
    Lasting(String),
}

impl fmt::Display for MirrorError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Transient(message) | Self::Stale(message) | Self::Lasting(message)) = self;
        f.write_str(message)
    }
}

impl From<anyhow::Error> for MirrorError {
    fn from(error: anyhow::Error) -> Self {
        Self::Lasting(format!("{error:#}"))
    }
}

impl From<io::Error> for MirrorError {
    fn from(error: io::Error) -> Self {
        Self::Lasting(error.to_string())
    }
}

impl From<FormatError> for MirrorError {
    fn from(error: FormatError) -> Self {
        Self::Lasting(error.to_string())
    }
}

impl From<Refusal> for MirrorError {
    fn from(error: Refusal) -> Self {
        match error {
            Refusal::OldSerial { .. } | Refusal::OldKeys { .. } => Self::Stale(error.to_string()),
            _ => Self::Lasting(error.to_string()),
        }
    }
}

impl From<MirrorError> for Fault {
    fn from(error: MirrorError) -> Self {
        Self::new(Blame::Nobody, Cause::Download, error.to_string())
    }
}
