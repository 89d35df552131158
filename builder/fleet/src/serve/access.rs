//! Who may see host names.

use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use std::net::IpAddr;

const PROXY_HEADERS: [&str; 4] = ["forwarded", "x-forwarded-for", "x-real-ip", "via"];

pub(crate) enum Access {
    /// By HTTP basic authentication, under any user name.
    Password(String),
    /// The listener is on loopback, and the request must not look as if it came from further away.
    Local,
    Nobody,
}

impl Access {
    /// The answer for a request that may not pass.
    pub(crate) fn refusal(&self, headers: &HeaderMap) -> Option<Response> {
        match self {
            Self::Password(wanted)
                if password(headers).is_some_and(|given| is_same(&given, wanted.as_bytes())) =>
            {
                None
            }
            Self::Password(_) => Some(
                (
                    StatusCode::UNAUTHORIZED,
                    [(header::WWW_AUTHENTICATE, "Basic realm=\"imprint\"")],
                )
                    .into_response(),
            ),
            Self::Local if is_local(headers) => None,
            Self::Local | Self::Nobody => {
                let why = "The status page is for this machine only, unless `imprint serve` has --password-file.\n";
                Some((StatusCode::FORBIDDEN, why).into_response())
            }
        }
    }
}

/// Compares secrets in constant time, as BLAKE3 hashes do.
pub(crate) fn is_same(given: &[u8], wanted: &[u8]) -> bool {
    blake3::hash(given) == blake3::hash(wanted)
}

fn password(headers: &HeaderMap) -> Option<Vec<u8>> {
    let encoded = headers
        .get(header::AUTHORIZATION)?
        .to_str()
        .ok()?
        .strip_prefix("Basic ")?;
    BASE64_STANDARD
        .decode(encoded)
        .ok()?
        .splitn(2, |&byte| byte == b':')
        .nth(1)
        .map(<[u8]>::to_vec)
}

/// Whether a request comes from this machine. Another name in `Host` means a proxy, or a web page
/// that has pointed its own name at loopback.
fn is_local(headers: &HeaderMap) -> bool {
    let authority = headers
        .get(header::HOST)
        .and_then(|host| axum::http::uri::Authority::try_from(host.as_bytes()).ok());
    let is_loopback = |host: &str| {
        host == "localhost"
            || host
                .trim_matches(['[', ']'])
                .parse::<IpAddr>()
                .is_ok_and(|address| address.is_loopback())
    };
    authority.is_some_and(|it| is_loopback(it.host()))
        && !PROXY_HEADERS.iter().any(|name| headers.contains_key(*name))
}
