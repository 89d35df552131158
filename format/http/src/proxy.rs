//! Which proxy, if any, the environment names for a URL.

use crate::no_proxy;
use percent_encoding::percent_decode_str;
use std::ffi::{OsStr, OsString};
use std::fmt;
use ureq::ProxyProtocol;
use ureq::http::Uri;
use ureq::http::uri::Authority;

/// Every variable that says how to reach a web server. `HTTP_PROXY` does so only to other programs.
pub const PROXY_VARIABLES: [&str; 8] = [
    "http_proxy",
    "HTTP_PROXY",
    "https_proxy",
    "HTTPS_PROXY",
    "all_proxy",
    "ALL_PROXY",
    "no_proxy",
    "NO_PROXY",
];

// In each list, the first that is set counts. curl leaves out HTTP_PROXY, because a web server
// sets it for a CGI program from a request's `Proxy` header.
const FOR_HTTP: &[&str] = &["http_proxy", "all_proxy", "ALL_PROXY"];
const FOR_HTTPS: &[&str] = &["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"];
const FOR_EXCEPTIONS: &[&str] = &["no_proxy", "NO_PROXY"];

/// The values of the proxy variables. It has no `Debug`, as they may hold passwords.
#[derive(Clone, PartialEq)]
pub struct Proxies(Vec<(&'static str, OsString)>);

/// A proxy server. It is displayed without its user and password.
#[derive(Clone, PartialEq)]
pub struct Proxy {
    variable: &'static str,
    pub(crate) server: ureq::Proxy,
}

/// A variable that cannot be honoured. No part of its value is shown: in a malformed one, there
/// is no telling which part is the password.
#[derive(Debug, thiserror::Error)]
#[error("cannot use {variable}: {problem}")]
pub struct BadProxy {
    variable: &'static str,
    problem: &'static str,
}

impl Proxies {
    /// Those of this process.
    pub fn from_env() -> Self {
        Self::from_lookup(|name| std::env::var_os(name))
    }

    /// Those of another environment. An empty variable counts as unset.
    pub fn from_lookup(value_of: impl Fn(&str) -> Option<OsString>) -> Self {
        let set = PROXY_VARIABLES
            .into_iter()
            .filter_map(|name| Some((name, value_of(name)?)))
            .filter(|(_, value)| !value.is_empty());
        Self(set.collect())
    }

    /// `None` means a direct connection. A variable that does not bear on `url` is not judged.
    pub fn for_url(&self, url: &Uri) -> Result<Option<Proxy>, BadProxy> {
        let candidates = match url.scheme_str() {
            Some("https") => FOR_HTTPS,
            _ => FOR_HTTP,
        };
        let is_exception = self.first_set(FOR_EXCEPTIONS).is_some_and(|(_, list)| {
            no_proxy::covers(&list.to_string_lossy(), url.host().unwrap_or_default())
        });
        match self.first_set(candidates) {
            Some((variable, value)) if !is_exception => match parse(value) {
                Ok(server) => Ok(Some(Proxy { variable, server })),
                Err(problem) => Err(BadProxy { variable, problem }),
            },
            _ => Ok(None),
        }
    }

    fn first_set(&self, names: &[&str]) -> Option<(&'static str, &OsStr)> {
        let find = |wanted: &&str| self.0.iter().find(|(name, _)| name == wanted);
        let (name, value) = names.iter().find_map(find)?;
        Some((name, value))
    }
}

impl Proxy {
    /// For another HTTP library: a URL with its scheme, port and password all spelt out.
    pub fn url_with_password(&self) -> String {
        self.server.uri().to_string()
    }
}

impl fmt::Display for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { variable, server } = self;
        let host = server.host();
        write!(f, "the proxy {host}:{} of {variable}", server.port())
    }
}

const MALFORMED: &str = "it is not [SCHEME://][USER:PASSWORD@]HOST[:PORT]";

/// A URL parser would refuse characters that curl takes in a password, and guess another port.
fn parse(value: &OsStr) -> Result<ureq::Proxy, &'static str> {
    let value = value.to_str().ok_or("it is not UTF-8")?;
    if value.contains(|it: char| it == ' ' || it.is_control()) {
        return Err("it holds a space or a control character");
    }
    let (scheme, rest) = value.split_once("://").unwrap_or(("http", value));
    let protocol = match scheme.to_ascii_lowercase().as_str() {
        "http" => ProxyProtocol::Http,
        "https" => ProxyProtocol::Https,
        "socks" | "socks4" => ProxyProtocol::Socks4,
        "socks4a" => ProxyProtocol::Socks4A,
        "socks5" => ProxyProtocol::Socks5,
        "socks5h" => ProxyProtocol::Socks5h,
        _ => return Err("its scheme is not http, https, socks4, socks4a, socks5 or socks5h"),
    };
    let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    if path.contains('@') {
        return Err("write / as %2F, ? as %3F and # as %23 in its user and password");
    }
    let (login, address) = authority.rsplit_once('@').unwrap_or(("", authority));
    let address: Authority = address.parse().map_err(|_| MALFORMED)?;
    let port = match address.as_str().strip_prefix(address.host()) {
        Some("" | ":") if protocol == ProxyProtocol::Https => 443,
        Some("" | ":") => 1080,
        _ => address
            .port_u16()
            .ok_or("its port is not a number up to 65535")?,
    };
    let is_socks = !matches!(protocol, ProxyProtocol::Http | ProxyProtocol::Https);
    if is_socks && address.host().eq_ignore_ascii_case("localhost") && path.len() > 1 {
        return Err("a SOCKS proxy on a Unix socket is not supported");
    }

    let mut proxy = ureq::Proxy::builder(protocol)
        .host(address.host())
        .port(port);
    if !login.is_empty() {
        if matches!(protocol, ProxyProtocol::Socks4 | ProxyProtocol::Socks4A) {
            return Err("a user is not supported with SOCKS 4");
        }
        let decode = |text| {
            let decoded = percent_decode_str(text).decode_utf8();
            decoded.map_err(|_| "its user or password is not UTF-8")
        };
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        proxy = proxy.username(&decode(user)?).password(&decode(password)?);
    }
    proxy.build().map_err(|_| MALFORMED)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::ffi::OsStrExt;

    fn proxy_of(value: &[u8]) -> Result<Option<Proxy>, BadProxy> {
        let value = OsStr::from_bytes(value);
        Proxies::from_lookup(|name| (name == "ALL_PROXY").then(|| value.into()))
            .for_url(&Uri::from_static("http://mirror.test/"))
    }

    #[test]
    fn what_is_left_out_is_as_in_curls_manual() {
        for (value, expected) in [
            ("p.test", "http://p.test:1080/"),
            ("p.test:", "http://p.test:1080/"),
            ("p.test:3128", "http://p.test:3128/"),
            ("http://p.test/ignored", "http://p.test:1080/"),
            ("HTTPS://p.test", "https://p.test:443/"),
            ("[::1]", "http://[::1]:1080/"),
            ("socks://p.test", "socks4://p.test:1080/"),
            ("socks5h://[::1]:9/", "socks5h://[::1]:9/"),
            ("me@p.test", "http://me:@p.test:1080/"),
            ("me:a%40{@p.test", "http://me:a%40%7b@p.test:1080/"),
        ] {
            let proxy = proxy_of(value.as_bytes()).unwrap().unwrap();
            assert_eq!(proxy.url_with_password().to_lowercase(), expected);
            assert!(!proxy.to_string().contains("me"), "{proxy}");
        }
    }

    #[test]
    fn what_cannot_be_honoured_is_named_and_not_shown() {
        for value in [
            &b"ftp://me:4242@p.test"[..],
            b"me:4242://x@p.test",
            b"http://me:4242/x@p.test",
            b"http://me:4242#x@p.test",
            b"http://me:4242@",
            b"http://me:4242@:80",
            b"http://me:4242@p.test:65536",
            b"http://me:4242@p.test:squid",
            b"http://me:4242@[::1",
            b"http://me:4242@::1",
            b"http://me:4242@p.test\r",
            b" http://me:4242@p.test",
            b"http://me:4242\xff@p.test",
            b"http://me:4242%ff@p.test",
            b"socks4://me:4242@p.test",
            b"socks5h://me:4242@localhost/run/socks",
        ] {
            let Err(error) = proxy_of(value) else {
                panic!("{} was taken", value.escape_ascii());
            };
            let error = format!("{error} {error:?}");
            assert!(error.starts_with("cannot use ALL_PROXY: "), "{error}");
            assert!(!error.contains("4242"), "{error}");
        }
    }

    #[test]
    fn each_set_of_variables_gives_the_first_in_curls_order() {
        for set in 0..64 {
            let is_set = |name: &str| {
                let index = PROXY_VARIABLES.iter().position(|it| *it == name);
                set >> index.unwrap() & 1 == 1
            };
            let proxies = Proxies::from_lookup(|name| is_set(name).then(|| "p.test".into()));
            for (url, order) in [
                ("http://m.test", "http_proxy all_proxy ALL_PROXY"),
                (
                    "HTTPS://m.test",
                    "https_proxy HTTPS_PROXY all_proxy ALL_PROXY",
                ),
            ] {
                let proxy = proxies.for_url(&url.parse().unwrap()).unwrap();
                let expected = order.split(' ').find(|name| is_set(name));
                assert_eq!(proxy.map(|it| it.variable), expected, "{set:06b} {url}");
            }
        }
    }
}
