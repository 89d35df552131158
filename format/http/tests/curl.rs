//! The client and the real curl are given the same variables and URL, and must send the same
//! requests to the same places. Every name leads to loopback.

use imprint_http::ureq::config::Config;
use imprint_http::ureq::http::Uri;
use imprint_http::ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use imprint_http::ureq::unversioned::transport::{DefaultConnector, NextTimeout};
use imprint_http::ureq::{Agent, Error};
use imprint_http::{Client, Get, Proxies, Settings};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};

/// `$A` and `$B` are proxies, and `|` parts variables. Each line is tried with each of `URLS`.
const ENVIRONMENTS: &str = "
http_proxy=$A
HTTP_PROXY=$A
Http_Proxy=$A
https_proxy=$A
HTTPS_PROXY=$A
all_proxy=$A
ALL_PROXY=$A
ftp_proxy=$A
http_proxy=$A|https_proxy=$B
https_proxy=$A|HTTPS_PROXY=$B
all_proxy=$A|ALL_PROXY=$B
HTTP_PROXY=$A|ALL_PROXY=$B
HTTPS_PROXY=$A|all_proxy=$B
http_proxy=|https_proxy=
http_proxy=|https_proxy=|all_proxy=$A
https_proxy=|HTTPS_PROXY=$A|all_proxy=|ALL_PROXY=$B
all_proxy=http://$A/
all_proxy=HTTP://$A/path?query
all_proxy=https://$A
all_proxy=me:secret@$A
all_proxy=http://me@$A
all_proxy=http://:secret@$A
all_proxy=http://m%40e:a%2Fb:c^{}+@$A
all_proxy=socks://$A
all_proxy=socks4://$A
all_proxy=socks4a://$A
all_proxy=socks5://$A
all_proxy=SOCKS5H://$A
all_proxy=socks5h://me:s%40cret@$A
all_proxy=ftp://$A
all_proxy=http://
all_proxy=http://127.0.0.1:99999
all_proxy=http://127.0.0.1:squid
all_proxy= $A
all_proxy=$A|https_proxy=ftp://$B
all_proxy=ftp://$A|no_proxy=*
all_proxy=$A|NO_PROXY=*
all_proxy=$A|no_proxy=|NO_PROXY=*
all_proxy=$A|no_proxy=other.test|NO_PROXY=*";

/// Values of `no_proxy`, parted by `|`. `$P` is the port of the URLs.
const EXCEPTIONS: &str = "*| *|*,other.test|other.test,*|*.lab.test|mirror.*|lab.test|.lab.test|\
    ..lab.test|lab.test.|LAB.Test|ab.test|test|.|,|mirror|mirror.lab.test|.mirror.lab.test|\
    a.mirror.lab.test|lab.test:$P|http://lab.test|other.test,lab.test| other.test , lab.test |\
    ,,lab.test,|other.test;lab.test|localhost|127.0.0.1|127.0.0.1:$P|127.0.0.10|0.0.1|127.|127.*|\
    127.0.0.0/8|127.9.9.9/8|127.0.0.0/31|127.0.0.0/32|127.0.0.1/32|127.0.0.1/33|126.0.0.0/7|\
    126.0.0.0/8|127.0.0.1/0|127.0/16|::1|[::1]|::2|lab.test, 127.0.0.0/24";

const URLS: [&str; 10] = [
    "http://mirror.lab.test:$P/head?a=b",
    "https://mirror.lab.test:$P/head",
    "http://Lab.TEST.:$P/",
    "http://localhost:$P/",
    "http://127.0.0.1:$P/",
    "http://[::1]:$P/",
    "http://me:secret@mirror.lab.test:$P/head",
    "http://mirror.lab.test:$P/go/https://mirror.lab.test:$P/",
    "http://mirror.lab.test:$P/go/http://other.test:$P/go/http://lab.test:$P/",
    "http://me:secret@other.test:$P/go/http://127.0.0.1:$P/",
];

/// Listeners that note what each connection asks for.
struct Network {
    origin: u16,
    proxies: [u16; 2],
    seen: Arc<Mutex<Vec<String>>>,
}

impl Network {
    fn new() -> Self {
        let seen = Arc::<Mutex<Vec<String>>>::default();
        let serve = |name: &'static str, listener: TcpListener| {
            let seen = seen.clone();
            let port = listener.local_addr().unwrap().port();
            std::thread::spawn(move || {
                for mut stream in listener.incoming().flatten() {
                    let (request, answer) = hear(&mut stream).unwrap_or_default();
                    seen.lock().unwrap().push(format!("{name}: {request}"));
                    let _ = stream.write_all(answer.as_bytes());
                }
            });
            port
        };
        let [origin, a, b] =
            ["origin", "A", "B"].map(|name| serve(name, TcpListener::bind("127.0.0.1:0").unwrap()));
        if let Ok(listener) = TcpListener::bind(("::1", origin)) {
            serve("origin", listener);
        }
        Self {
            origin,
            proxies: [a, b],
            seen,
        }
    }

    fn expand(&self, text: &str) -> String {
        text.replace("$A", &format!("127.0.0.1:{}", self.proxies[0]))
            .replace("$B", &format!("127.0.0.1:{}", self.proxies[1]))
            .replace("$P", &self.origin.to_string())
    }

    fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.seen.lock().unwrap())
    }
}

/// What a connection asks for, and the answer. A tunnel, TLS and SOCKS go no further than that.
fn hear(stream: &mut TcpStream) -> Option<(String, String)> {
    let mut reader = BufReader::new(stream.try_clone().ok()?);
    let first = reader.fill_buf().ok()?.to_vec();
    let mut ask = |reply: &[u8]| {
        let mut buffer = [0; 512];
        stream.write_all(reply).ok()?;
        let length = stream.read(&mut buffer).ok()?;
        Some(buffer[..length].escape_ascii().to_string())
    };
    let request = match &first[..] {
        [0x16, ..] => "TLS".to_owned(),
        [4, ..] => first.escape_ascii().to_string(),
        [5, _, methods @ ..] if methods.contains(&2) => ask(&[5, 2])? + &ask(&[1, 0])?,
        [5, ..] => ask(&[5, 0])?,
        _ => return hear_http(reader),
    };
    Some((request, String::new()))
}

fn hear_http(reader: impl BufRead) -> Option<(String, String)> {
    let lines = reader.lines().map_while(Result::ok);
    let mut head = lines.take_while(|line| !line.is_empty());
    let request = head.next()?.to_lowercase();
    let mut logins: Vec<String> = head
        .filter_map(|line| {
            let (name, value) = line.split_once(':')?;
            let name = name.to_lowercase();
            name.ends_with("authorization").then(|| name + value)
        })
        .collect();
    logins.sort();
    let status = match request.split(' ').nth(1)?.split_once("/go/") {
        Some((_, target)) => format!("302 Found\r\nLocation: {target}"),
        None => "403 Forbidden".to_owned(),
    };
    let answer = format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n");
    Some((format!("{request} {logins:?}"), answer))
}

#[derive(Debug)]
struct Loopback;

impl Resolver for Loopback {
    fn resolve(&self, url: &Uri, _: &Config, _: NextTimeout) -> Result<ResolvedSocketAddrs, Error> {
        let literal = url.authority().unwrap().as_str().parse();
        let mut addresses = self.empty();
        addresses.push(literal.unwrap_or((Ipv4Addr::LOCALHOST, url.port_u16().unwrap()).into()));
        Ok(addresses)
    }
}

fn get_with_client(variables: &[(&str, &str)], url: &str) {
    let proxies = Proxies::from_lookup(|wanted| {
        let found = variables.iter().find(|(name, _)| *name == wanted);
        found.map(|(_, value)| value.into())
    });
    let make_agent = |settings: Settings| {
        // No handshake gets as far as a certificate, and the system's take long to read.
        let tls = imprint_http::tls_config([].into_iter().into());
        Agent::with_parts(
            settings.tls_config(tls).build(),
            DefaultConnector::new(),
            Loopback,
        )
    };
    let _ = Client::new(proxies, make_agent).get(url, Get::default());
}

fn get_with_curl(variables: &[(&str, &str)], url: &str, port: u16) {
    let mut curl = Command::new("curl");
    curl.env_clear().envs(variables.iter().copied());
    curl.args([
        "--disable",
        "--location",
        "--globoff",
        "--insecure",
        "--proxy-insecure",
    ]);
    for host in [
        "mirror.lab.test",
        "lab.test",
        "lab.test.",
        "other.test",
        "localhost",
    ] {
        curl.args(["--resolve", &format!("{host}:{port}:127.0.0.1")]);
    }
    curl.arg(url).output().expect("curl");
}

#[test]
#[ignore = "needs curl"]
fn requests_go_where_curl_sends_them() {
    let network = Network::new();
    let with_exceptions = |list| format!("all_proxy=$A|no_proxy={list}");
    let environments = ENVIRONMENTS.lines().map(str::to_owned);
    let mut differences = Vec::new();
    let mut places = std::collections::BTreeSet::new();
    for environment in environments.chain(EXCEPTIONS.split('|').map(with_exceptions)) {
        let environment = network.expand(&environment);
        let variables = environment.split('|').filter_map(|it| it.split_once('='));
        let variables: Vec<_> = variables.collect();
        for url in URLS.map(|url| network.expand(url)) {
            // SOCKS 4 has no IPv6, and 4a has two equal ways to give an address.
            let is_socks4 = environment.contains("socks4") || environment.contains("socks:");
            if is_socks4 && (url.starts_with("http://127.") || url.starts_with("http://[")) {
                continue;
            }
            get_with_curl(&variables, &url, network.origin);
            let expected = network.take();
            get_with_client(&variables, &url);
            let found = network.take();
            places.extend(expected.iter().filter_map(|it| it.chars().next()));
            if found != expected {
                differences.push(format!(
                    "{environment} {url}\n curl {expected:?}\n ours {found:?}"
                ));
            }
        }
    }
    assert_eq!(String::from_iter(places), "ABo", "curl missed a listener");
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
