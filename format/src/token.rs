//! The one line that enrols a host.

use crate::checkin::Address;
use crate::encoding::{from_base64, from_json, to_base64, to_json};
use crate::seal::HostKey;
use crate::{Digest, FormatError, Trust};
use serde::{Deserialize, Serialize};

const PREFIX: &str = "imprint1.";
pub const MAX_TOKEN_BYTES: u64 = 64 << 10;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token {
    /// Tried in this order.
    pub mirrors: Vec<String>,
    pub host: String,
    pub key: HostKey,
    pub trust: Trust,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkin: Option<Address>,
}

impl Token {
    pub fn fleet(&self) -> &str {
        &self.trust.keys.fleet
    }

    #[inline]
    pub fn encode(&self) -> String {
        let body = to_base64(to_json(self));
        format!("{PREFIX}{body}.{}", checksum(&body))
    }

    /// Ignores white space and a byte order mark, which mail, editors and terminals add.
    #[inline]
    pub fn parse(text: &str) -> Result<Self, FormatError> {
        let malformed = |why: &str| FormatError::malformed("token", why);
        let text: String = text
            .trim_start_matches('\u{feff}')
            .split_whitespace()
            .collect();
        let rest = text
            .strip_prefix(PREFIX)
            .ok_or_else(|| malformed("it does not start with `imprint1.`"))?;
        match rest.split_once('.') {
            Some((body, sum)) if sum == checksum(body) => {
                from_json("token", &from_base64("token", body)?)
            }
            _ => Err(malformed("it was cut short or changed on the way")),
        }
    }
}

/// Catches a bad paste. It is no defence against anyone.
fn checksum(body: &str) -> String {
    Digest::of(body.as_bytes()).short()
}
