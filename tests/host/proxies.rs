//! Both programs behind a proxy. `format/http` tests what each variable means.

use crate::server::{Server, answer};
use crate::support::*;
use imprint_format::token::Token;
use imprint_tests::{Fleet, Host, Nginx, Run, free_port};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

const MOTD: &str = "roles/web/root/etc/motd";

/// `imprint enroll` would itself ask the mirror that it is given.
fn host_of(fleet: &Fleet, mirror: &str) -> Host {
    let token = fleet
        .imprint(&["enroll", "web1", "--mirror", &fleet.mirror_url()])
        .ok()
        .stdout;
    let token = Token {
        mirrors: vec![mirror.to_owned()],
        ..Token::parse(&token).unwrap()
    };
    let host = fleet.blank_host();
    Run::with_input(&mut host.command(&["enroll"]), token.encode()).ok();
    host
}

fn fetch_with(host: &Host, variables: &[(&str, &str)]) -> Run {
    Run::of(host.command(&["switch"]).envs(variables.iter().copied()))
}

fn log_with(fleet: &Fleet, mirror: &str, variables: &[(&str, &str)]) -> Run {
    let mut command = fleet.command(&["log", "--mirror", mirror]);
    command
        .env("AWS_ALLOW_HTTP", "true")
        .env("AWS_ACCESS_KEY_ID", "id")
        .env("AWS_SECRET_ACCESS_KEY", "secret");
    Run::of(command.envs(variables.iter().copied()))
}

/// Reads the mirror that `url` serves in each way there is: as a host, as the builder, and as a bucket.
fn each_client(fleet: &Fleet, url: &str, variables: &[(&str, &str)]) -> [Run; 3] {
    let host = host_of(fleet, &format!("{url}/mirror"));
    let bucket = [variables, &[("AWS_ENDPOINT_URL", url)]].concat();
    [
        fetch_with(&host, variables),
        log_with(fleet, &format!("{url}/mirror"), variables),
        log_with(fleet, "s3://mirror", &bucket),
    ]
}

#[test]
fn every_client_takes_the_same_route() {
    let (fleet, _) = site(&[(MOTD, "1")]);
    let [origin, proxy] = [(); 2].map(|()| Server::of(fleet.scratch.path()));
    let url = origin.url.replace("127.0.0.1", "localhost");
    let via = proxy.url.as_str();
    for (variables, used, unused) in [
        (&[("http_proxy", via)][..], &proxy, &origin),
        (&[("http_proxy", ""), ("ALL_PROXY", via)], &proxy, &origin),
        (&[("all_proxy", via), ("no_proxy", "a,*")], &proxy, &origin),
        (
            &[("https_proxy", via), ("HTTP_PROXY", via)],
            &origin,
            &proxy,
        ),
        (
            &[("all_proxy", via), ("no_proxy", "a .LOCALHOST.")],
            &origin,
            &proxy,
        ),
    ] {
        for run in each_client(&fleet, &url, variables) {
            run.ok();
        }
        assert_eq!(unused.take_requests(), [""; 0], "{variables:?}");
        let requests = used.take_requests();
        assert!(
            requests.iter().all(|it| it.starts_with("GET ")),
            "{requests:?}"
        );
    }
    for run in each_client(&fleet, &origin.url, &[("HTTP_PROXY", via)]) {
        run.ok();
    }
    assert_eq!(proxy.take_requests(), [""; 0]);
}

#[test]
fn a_proxy_that_cannot_be_used_is_named_and_never_bypassed() {
    let (fleet, _) = site(&[(MOTD, "1")]);
    let [origin, strict] = [(); 2].map(|()| Server::of(fleet.scratch.path()));
    strict.intercept(Some(Arc::new(|_, _, stream| {
        answer(stream, "407 Who", b"")
    })));
    for proxy in [
        "gopher://me:hunter2@127.0.0.1".to_owned(),
        "http://me:hunter2@127.0.0.1:99999".to_owned(),
        format!("socks5://me:hunter2@127.0.0.1:{}", free_port()),
        strict.url.replace("//", "//me:hunter2@"),
    ] {
        for run in each_client(&fleet, &origin.url, &[("ALL_PROXY", &proxy)]) {
            run.fails().says("ALL_PROXY").never_says("hunter2");
        }
    }
    assert_eq!(origin.take_requests(), [""; 0]);
}

#[test]
fn a_redirect_takes_the_route_of_its_own_url() {
    let (fleet, _) = site(&[(MOTD, "1")]);
    let [front, proxy] = [(); 2].map(|()| Server::of(fleet.mirror.path()));
    let hidden = format!("http://127.0.0.1:{}", free_port());
    front.intercept(Some(Arc::new(move |path, _, stream| {
        answer(
            stream,
            &format!("302 Found\r\nLocation: {hidden}{path}"),
            b"moved",
        )
    })));
    let url = front.url.replace("127.0.0.1", "localhost");
    let variables = [
        ("http_proxy", proxy.url.as_str()),
        ("no_proxy", "localhost"),
    ];
    let host = host_of(&fleet, &url);
    fetch_with(&host, &variables).ok();
    log_with(&fleet, &url, &variables).ok();
    // For the look at the way back, a redirect is answer enough.
    assert_eq!(front.take_requests().len(), proxy.take_requests().len() + 1);
}

#[test]
fn check_ins_go_through_the_proxy() {
    let proxy_folder = tempfile::tempdir().unwrap();
    let proxy = Server::of(proxy_folder.path());
    let url = format!("http://127.0.0.1:{}/in", free_port());
    let (_fleet, host) = site(&[(
        "imprint.yml",
        &format!("name: test\ncheckin: {{url: '{url}'}}"),
    )]);
    fetch_with(&host, &[("http_proxy", &proxy.url)]).ok();
    let requests = proxy.take_requests();
    assert!(
        requests[0].starts_with(&format!("PUT {url}/")),
        "{requests:?}"
    );
}

#[test]
fn of_the_sites_programs_only_the_check_in_command_gets_the_proxy() {
    let look = |who: &str| format!("echo {who} `env | grep -ci _proxy=` >>$SEEN");
    let role = format!(
        "files: {{/etc/motd: {{validate: '{}'}}}}\nsteps: {{a: {{run: '{}'}}}}\nchecks: {{b: {{run: '{}'}}}}",
        look("validator"),
        look("step"),
        look("check"),
    );
    let (fleet, host) = site(&[
        (MOTD, "1"),
        (
            "imprint.yml",
            &format!("name: test\ncheckin: {{command: '{}'}}", look("check-in")),
        ),
        ("roles/web/init.yml", &role),
        ("roles/web/scripts/pre", &look("pre")),
        ("roles/web/scripts/post", &look("post")),
    ]);
    let fact = "etc/imprint/facts.d/fact";
    host.root
        .write(fact, format!("#!/bin/sh\n{}", look("fact")));
    host.root.chmod(fact, 0o755);
    let mut fetch = host.command(&["switch"]);
    for name in ["http_proxy", "https_proxy", "all_proxy", "no_proxy"] {
        fetch.env(name, "p.test").env(name.to_uppercase(), "p.test");
    }
    Run::of(fetch.env("SEEN", fleet.scratch.join("seen"))).ok();
    let seen = fleet.scratch.read("seen");
    let seen = std::collections::BTreeSet::from_iter(seen.lines());
    assert_eq!(
        Vec::from_iter(seen).join(", "),
        "check 0, check-in 8, fact 0, post 0, pre 0, step 0, validator 0"
    );
}

#[test]
fn a_proxy_with_a_password_is_blanked_in_what_a_program_prints() {
    let settings = "name: test\ncheckin: {command: 'echo no way to $https_proxy; false'}";
    let (_fleet, host) = site(&[("imprint.yml", settings)]);
    fetch_with(&host, &[("https_proxy", "me:hunter2@p.test")])
        .says("no way to")
        .never_says("hunter2");
}

/// A real proxy on loopback.
struct Daemon(Child);

impl Daemon {
    fn start(command: &mut Command, port: u16) -> Self {
        let command = command.stdout(Stdio::null()).stderr(Stdio::null());
        let daemon = Self(command.spawn().unwrap());
        for _ in 0..1000 {
            if TcpStream::connect(("127.0.0.1", port)).is_ok() {
                return daemon;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        panic!("{command:?} did not start");
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
#[ignore = "needs tinyproxy, microsocks, nginx and openssl"]
fn real_proxies_carry_http_and_https_for_those_who_know_the_password() {
    let (fleet, _) = site(&[(MOTD, "1")]);
    let nginx = Nginx::serve(fleet.scratch.path(), "");
    let [web_port, socks_port] = [(); 2].map(|()| free_port());
    // Like most, it tunnels only to the port of HTTPS.
    let tls_port = nginx.https.rsplit(':').next().unwrap();
    fleet.scratch.write(
        "tinyproxy.conf",
        format!(
            "Listen 127.0.0.1\nPort {web_port}\nConnectPort {tls_port}\nBasicAuth me hunter2\n"
        ),
    );
    let mut tinyproxy = Command::new("tinyproxy");
    tinyproxy
        .args(["-d", "-c"])
        .arg(fleet.scratch.join("tinyproxy.conf"));
    let mut microsocks = Command::new("microsocks");
    microsocks.args(["-i", "127.0.0.1", "-u", "me", "-P", "hunter2", "-p"]);
    let _web = Daemon::start(&mut tinyproxy, web_port);
    let _socks = Daemon::start(microsocks.arg(socks_port.to_string()), socks_port);

    let authority = nginx.authority();
    for (scheme, port) in [
        ("http", web_port),
        ("socks5", socks_port),
        ("socks5h", socks_port),
    ] {
        for url in [&nginx.http, &nginx.https] {
            let with_password = |password: &str| {
                let proxy = format!("{scheme}://me:{password}@localhost:{port}");
                let trust = ("SSL_CERT_FILE", authority.to_str().unwrap());
                each_client(&fleet, url, &[("all_proxy", &proxy), trust])
            };
            for run in with_password("hunter%32") {
                run.ok();
            }
            nginx.take_requests();
            for run in with_password("hunter3") {
                run.fails().never_says("hunter3");
            }
            assert_eq!(nginx.take_requests(), [""; 0], "{scheme} {url}");
        }
    }
}
