//! Why a request has no answer.

use crate::BadProxy;
use std::io::{self, ErrorKind};

/// Its text never shows a URL, which may hold a password or a signature.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the address is not an HTTP URL")]
    BadUrl,
    #[error(transparent)]
    BadProxy(#[from] BadProxy),
    #[error("{0} wants a user and password, or other ones")]
    ProxyLogin(String),
    #[error("the server redirects to what is not an HTTP URL")]
    BadRedirect,
    #[error("too many redirects")]
    TooManyRedirects,
    #[error("{}{}", explain(cause), through(proxy.as_deref()))]
    Failed {
        cause: ureq::Error,
        /// As it may be shown.
        proxy: Option<String>,
    },
}

impl Error {
    /// Whether a connection was made and then lost.
    pub fn is_cut_off(&self) -> bool {
        matches!(
            self,
            Self::Failed { cause: ureq::Error::Io(cause), .. }
                if matches!(cause.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset)
        )
    }
}

/// For a failure to read a body.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Failed {
            cause: error.into(),
            proxy: None,
        }
    }
}

pub(crate) fn through(proxy: Option<&str>) -> String {
    proxy.map_or_else(String::new, |proxy| format!(", through {proxy}"))
}

fn explain(error: &ureq::Error) -> String {
    match error {
        ureq::Error::Timeout(ureq::Timeout::Resolve) => "the name lookup timed out".to_owned(),
        ureq::Error::Timeout(_) => "the server is too slow: timed out".to_owned(),
        ureq::Error::Io(cause) if cause.kind() == ErrorKind::UnexpectedEof => {
            "the answer was cut short".to_owned()
        }
        ureq::Error::Io(cause) => cause.to_string(),
        ureq::Error::BadUri(_) => Error::BadUrl.to_string(),
        other => other.to_string(),
    }
}
