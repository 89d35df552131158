//! The keys and serial that the host trusts.

use crate::os::machine::Machine;
use anyhow::Result;
use imprint_format::Trust;
use imprint_format::token::Token;
use serde::{Deserialize, Serialize};

pub const TRUST_FILE: &str = "trust.json";

/// What the newest verified head left the host with.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct StoredTrust {
    pub trust: Trust,
    /// When that head expires.
    pub expires: Option<u64>,
}

impl StoredTrust {
    /// Before the first poll, the host trusts what its token says.
    pub fn of_token(token: &Token) -> Self {
        Self {
            trust: token.trust.clone(),
            expires: None,
        }
    }

    pub fn load(machine: &Machine, token: &Token) -> Result<Self> {
        Ok(machine
            .load(TRUST_FILE)?
            .unwrap_or_else(|| Self::of_token(token)))
    }
}
