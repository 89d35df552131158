//! Sends a bucket's requests through the same proxies as all others. Left alone, its HTTP library
//! reads the variables by other rules, and connects directly if it does not understand one.

use imprint_http::ureq::http::StatusCode;
use imprint_http::{Proxies, Proxy};
use object_store::client::{HttpClient, HttpConnector, HttpService, ReqwestConnector};
use object_store::client::{HttpError, HttpErrorKind, HttpRequest, HttpResponse};
use object_store::{ClientConfigKey, ClientOptions};
use parking_lot::Mutex;
use std::fmt;

/// Gives object_store its clients, for the bucket and for its credentials.
#[derive(Debug)]
pub(super) struct ProxyConnector;

struct Router {
    proxies: Proxies,
    options: ClientOptions,
    /// One for each route that has been taken.
    clients: Mutex<Vec<(Option<Proxy>, HttpClient)>>,
}

impl HttpConnector for ProxyConnector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        // The provider's own setting, such as AWS_PROXY_URL, is the more specific.
        if options
            .get_config_value(&ClientConfigKey::ProxyUrl)
            .is_some()
        {
            return ReqwestConnector::default().connect(options);
        }
        Ok(HttpClient::new(Router {
            proxies: Proxies::from_env(),
            options: options.clone(),
            clients: Mutex::default(),
        }))
    }
}

impl Router {
    fn client(&self, proxy: &Option<Proxy>) -> object_store::Result<HttpClient> {
        let mut clients = self.clients.lock();
        if let Some((_, client)) = clients.iter().find(|(route, _)| route == proxy) {
            return Ok(client.clone());
        }
        let options = self.options.clone();
        let options = match proxy {
            Some(proxy) => options.with_proxy_url(proxy.url_with_password()),
            // The only way to keep it from the variables is a proxy, here one that nothing uses.
            None => options
                .with_proxy_url("http://unused.invalid")
                .with_proxy_excludes("*,0.0.0.0/0,::/0"),
        };
        let client = ReqwestConnector::default().connect(&options)?;
        clients.push((proxy.clone(), client.clone()));
        Ok(client)
    }
}

#[async_trait::async_trait]
impl HttpService for Router {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let proxy = self.proxies.for_url(request.uri()).map_err(not_to_retry)?;
        let client = self.client(&proxy).map_err(not_to_retry)?;
        match (client.execute(request).await, proxy) {
            (answer, None) => answer,
            (Ok(answer), Some(proxy))
                if answer.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED =>
            {
                Err(not_to_retry(imprint_http::Error::ProxyLogin(
                    proxy.to_string(),
                )))
            }
            (Ok(answer), Some(_)) => Ok(answer),
            (Err(error), Some(proxy)) => {
                let kind = error.kind();
                let error = anyhow::Error::new(error).context(format!("through {proxy}"));
                Err(HttpError::new_boxed(kind, error.into()))
            }
        }
    }
}

impl fmt::Debug for Router {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Router").finish_non_exhaustive()
    }
}

fn not_to_retry(error: impl std::error::Error + Send + Sync + 'static) -> HttpError {
    HttpError::new(HttpErrorKind::InvalidRequest, error)
}
