//! HTTP for `imprint` and `fetch`.
//!
//! [`Proxies`] is the one statement of what the proxy variables mean, which is what they mean to
//! curl. [`Client`] applies it to each request, and again to each redirect.

mod client;
mod error;
mod no_proxy;
mod proxy;
mod redirect;

pub use client::{Client, Get, Settings, describe_status, tls_config};
pub use error::Error;
pub use proxy::{BadProxy, PROXY_VARIABLES, Proxies, Proxy};
pub use ureq;
