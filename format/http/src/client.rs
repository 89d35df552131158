//! Making requests, each through the proxy that is named for its URL.

use crate::{Error, Proxies, Proxy, error, redirect};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use ureq::config::ConfigBuilder;
use ureq::http::{Response, StatusCode, Uri, header};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;
use ureq::{Agent, Body};

const MAX_REDIRECTS: usize = 5;

/// An agent's settings, with its proxy and TLS already chosen.
pub type Settings = ConfigBuilder<AgentScope>;

/// Keeps connections open between requests. Any status counts as an answer, and is no error.
pub struct Client {
    proxies: Proxies,
    make_agent: Box<dyn Fn(Settings) -> Agent + Send + Sync>,
    /// One for each route that has been taken.
    agents: Mutex<Vec<(Option<Proxy>, Agent)>>,
}

/// What goes with a GET besides its URL.
#[derive(Clone, Copy, Default)]
pub struct Get<'a> {
    /// All but `Cache-Control` are dropped on a redirect to another server.
    pub headers: &'a [(&'a str, &'a str)],
    /// How long the whole body may take.
    pub body_timeout: Option<Duration>,
}

/// Marks an answer with the proxy that it came through.
#[derive(Clone)]
struct Via(String);

impl Client {
    /// `make_agent` adds the caller's limits. It is not called until there is a request to make.
    pub fn new(
        proxies: Proxies,
        make_agent: impl Fn(Settings) -> Agent + Send + Sync + 'static,
    ) -> Self {
        Self {
            proxies,
            make_agent: Box::new(make_agent),
            agents: Mutex::default(),
        }
    }

    /// Follows redirects. ureq could, but would keep the first URL's proxy, or lack of one.
    pub fn get(&self, url: &str, options: Get) -> Result<Response<Body>, Error> {
        let first = parse(url)?;
        let mut url = first.clone();
        let mut headers = options.headers.to_vec();
        for _ in 0..=MAX_REDIRECTS {
            let mut response = self.get_once(&url, &headers, options.body_timeout)?;
            let location = match response.headers().get(header::LOCATION) {
                Some(location) if response.status().is_redirection() => location,
                _ => return Ok(response),
            };
            url = redirect::follow(&url, location.as_bytes()).ok_or(Error::BadRedirect)?;
            if !redirect::may_share_secrets(&first, &url) {
                headers.retain(|(name, _)| header::CACHE_CONTROL == *name);
            }
            discard_body(&mut response);
        }
        Err(Error::TooManyRedirects)
    }

    /// Whether a GET has any answer, even a redirect. It does not wait for the body.
    pub fn is_answered(&self, url: &str) -> bool {
        parse(url).is_ok_and(|url| self.get_once(&url, &[], None).is_ok())
    }

    /// Follows no redirect.
    pub fn put(&self, url: &str, body: &[u8]) -> Result<Response<Body>, Error> {
        let url = parse(url)?;
        self.send(&url, |agent| agent.put(&url).send(body))
    }

    fn get_once(
        &self,
        url: &Uri,
        headers: &[(&str, &str)],
        body_timeout: Option<Duration>,
    ) -> Result<Response<Body>, Error> {
        self.send(url, |agent| {
            let mut request = agent.get(url);
            for (name, value) in headers {
                request = request.header(*name, *value);
            }
            // With settings of its own, a request reads the CA store anew for its connection.
            if body_timeout.is_some() {
                request = request.config().timeout_recv_body(body_timeout).build();
            }
            request.call()
        })
    }

    fn send(
        &self,
        url: &Uri,
        call: impl FnOnce(&Agent) -> Result<Response<Body>, ureq::Error>,
    ) -> Result<Response<Body>, Error> {
        let proxy = self.proxies.for_url(url)?;
        let shown = proxy.as_ref().map(Proxy::to_string);
        match (call(&self.agent(proxy)), shown) {
            (Err(cause), proxy) => Err(Error::Failed { cause, proxy }),
            (Ok(response), None) => Ok(response),
            (Ok(response), Some(proxy))
                if response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED =>
            {
                Err(Error::ProxyLogin(proxy))
            }
            (Ok(mut response), Some(proxy)) => {
                response.extensions_mut().insert(Via(proxy));
                Ok(response)
            }
        }
    }

    fn agent(&self, proxy: Option<Proxy>) -> Agent {
        let mut agents = self.agents.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, agent)) = agents.iter().find(|(route, _)| *route == proxy) {
            return agent.clone();
        }
        let settings = Agent::config_builder()
            .proxy(proxy.as_ref().map(|proxy| proxy.server.clone()))
            .tls_config(tls_config(RootCerts::PlatformVerifier))
            .http_status_as_error(false)
            .max_redirects(0);
        let agent = (self.make_agent)(settings);
        agents.push((proxy, agent.clone()));
        agent
    }
}

/// TLS that trusts `roots`. They are read only when a connection needs them.
pub fn tls_config(roots: RootCerts) -> TlsConfig {
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but is small, and releases are signed and sealed"
    )]
    let crypto = Arc::new(rustls::crypto::ring::default_provider());
    TlsConfig::builder()
        .root_certs(roots)
        .unversioned_rustls_crypto_provider(crypto)
        .build()
}

/// What to say of an answer that is not the one wanted. It may be a proxy's own.
pub fn describe_status(response: &Response<Body>) -> String {
    let proxy = response.extensions().get::<Via>();
    let through = error::through(proxy.map(|Via(proxy)| proxy.as_str()));
    format!("the server answered {}{through}", response.status())
}

fn parse(url: &str) -> Result<Uri, Error> {
    url.parse().map_err(|_| Error::BadUrl)
}

/// Reading a redirect's page keeps its connection for the next request.
fn discard_body(response: &mut Response<Body>) {
    let _ = response
        .body_mut()
        .with_config()
        .limit(16 << 10)
        .read_to_vec();
}
