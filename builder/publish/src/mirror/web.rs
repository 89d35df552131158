//! Reading from a web server.

use super::{Lookup, REQUESTS_AT_ONCE, Reader, StoredFile, Writer};
use anyhow::{Result, anyhow, bail};
use imprint_http::ureq::Body;
use imprint_http::ureq::http::{Response, StatusCode, header};
use imprint_http::{Client, Get, Proxies, Settings, describe_status};
use std::io::Read;
use std::time::Duration;
use url::Url;

const TIMEOUT: Duration = Duration::from_secs(30);

/// A web server, with connections that are kept open.
pub struct Web {
    client: Client,
    base: Url,
}

impl Web {
    /// Reads files below `base`.
    pub fn new(base: Url) -> Self {
        let make_agent = |settings: Settings| {
            settings
                .user_agent(concat!("imprint/", env!("CARGO_PKG_VERSION")))
                .max_idle_connections(REQUESTS_AT_ONCE)
                .max_idle_connections_per_host(REQUESTS_AT_ONCE)
                .timeout_connect(Some(TIMEOUT))
                .timeout_per_read(Some(TIMEOUT))
                .timeout_global(Some(20 * TIMEOUT))
                .build()
                .new_agent()
        };
        Self {
            client: Client::new(Proxies::from_env(), make_agent),
            base,
        }
    }

    /// Sends a GET request. An HTTP error status is returned as a response, not as an error.
    pub fn get(&self, path: &str, headers: &[(&str, &str)]) -> Result<Response<Body>> {
        let mut url = self.base.clone();
        url.set_path(&format!(
            "{}/{path}",
            self.base.path().trim_end_matches('/')
        ));
        let options = Get {
            headers,
            body_timeout: None,
        };
        Ok(self.client.get(url.as_str(), options)?)
    }
}

impl Reader for Web {
    fn read(&self, path: &str, limit: u64) -> Result<Lookup> {
        let changing = !path.starts_with(super::OBJECTS_FOLDER);
        let response = self.get(
            path,
            changing
                .then_some((header::CACHE_CONTROL.as_str(), "no-cache"))
                .as_slice(),
        )?;
        let status = response.status();
        let description = describe_status(&response);
        let modified = response
            .headers()
            .get(header::LAST_MODIFIED)
            .and_then(|date| httpdate::parse_http_date(date.to_str().ok()?).ok());
        // Reading an error page too keeps the connection for the next request.
        let mut bytes = Vec::new();
        response
            .into_body()
            .into_reader()
            .take(limit + 1)
            .read_to_end(&mut bytes)?;
        match status {
            StatusCode::OK => Ok(Lookup::Found(StoredFile {
                bytes,
                version: None,
                modified: modified.map(crate::clock::seconds),
            })),

            StatusCode::NOT_FOUND => Ok(Lookup::Missing),
            StatusCode::FORBIDDEN => Ok(Lookup::Forbidden(anyhow!(description))),
            _ => bail!(description),
        }
    }

    fn writer(&self) -> Option<&dyn Writer> {
        None
    }
}
