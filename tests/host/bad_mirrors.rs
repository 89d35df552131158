use crate::server::{Interceptor, Server, answer};
use crate::support::*;
use imprint_tests::{Fleet, Host, Nginx, Run, Tree, free_port};
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

const MOTD: &str = "roles/web/root/etc/motd";

/// A host on the first release, with a second on offer over HTTP.
fn host_with_update() -> (Fleet, Server, Host) {
    let (fleet, _) = site(&[(MOTD, "1")]);
    let server = Server::of(fleet.mirror.path());
    let host = fleet.enroll_with("web1", &["--mirror", &server.url]);
    host.switch();
    publish(&fleet, &[(MOTD, "2"), ("common/root/etc/new", "")]);
    (fleet, server, host)
}

/// Lets `interceptor` answer for `head`, and then for every object, and checks that the host is unharmed.
fn is_refused(
    causes: [&str; 2],
    interceptor: impl Fn(&[u8], &mut std::net::TcpStream) -> bool + Send + Sync + 'static,
) {
    let (_fleet, server, host) = host_with_update();
    let before = snapshot(&host);
    let interceptor = Arc::new(interceptor);
    for (target, cause) in ["/head", "/objects"]
        .into_iter()
        .zip(causes)
        .filter(|(_, cause)| !cause.is_empty())
    {
        let interceptor = interceptor.clone();
        server.intercept(Some(Arc::new(move |path, body, stream| {
            path.starts_with(target) && interceptor(body, stream)
        })));
        server.take_requests();
        let run = host
            .fetch(&["switch", "--timeout", "1"])
            .fails()
            .says(cause);
        assert_eq!(run.output().lines().count(), 1, "{}", run.output());
        assert!(server.take_requests().len() <= 7);
        assert_eq!(snapshot(&host), before);
    }
    server.intercept(None);
    host.switch().says("switched to generation 2");
}

#[test]
fn a_truncated_body() {
    is_refused(["cut short"; 2], |body, stream| {
        let _ = write!(
            stream,
            "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n",
            body.len()
        );
        stream.write_all(&body[..body.len() / 2]).is_ok()
    });
}

#[test]
fn an_endless_body() {
    is_refused(["larger than the limit", "wrong length"], |_, stream| {
        let _ = stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
        while stream.write_all(&[b'x'; 4096]).is_ok() {}
        true
    });
}

#[test]
fn a_body_that_trickles() {
    is_refused(
        [if is_thorough() { "too slow" } else { "" }, "too slow"],
        |_, stream| {
            let _ = stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
            while stream.write_all(b"x").is_ok() {
                std::thread::sleep(Duration::from_millis(200));
            }
            true
        },
    );
}

#[test]
fn a_server_that_never_answers() {
    is_refused(["too slow"; 2], |_, stream| {
        std::io::copy(stream, &mut std::io::sink()).is_ok()
    });
}

#[test]
fn a_loop_of_redirects() {
    is_refused(["redirects"; 2], |_, stream| {
        answer(stream, "302 Found\r\nLocation: ?again", b"")
    });
}

#[test]
fn a_missing_file() {
    is_refused(["head is missing", "is missing"], |_, stream| {
        answer(stream, "404 Not Found", b"")
    });
}

#[test]
fn a_server_error() {
    is_refused(["answered 503"; 2], |_, stream| {
        answer(stream, "503 Unavailable", b"")
    });
}

#[test]
fn a_captive_portal() {
    is_refused(["not a valid head", "damaged"], |_, stream| {
        answer(stream, "200 OK", b"<html>Please log in</html>")
    });
}

#[test]
fn a_changed_byte() {
    is_refused(["bad signature", "wrong hash"], |body, stream| {
        let at = String::from_utf8_lossy(body)
            .find("\"expires\":")
            .map_or(9, |at| at + 12);
        let mut body = body.to_vec();
        body[at] ^= 1;
        answer(stream, "200 OK", &body)
    });
}

#[test]
fn a_stale_mirror_never_takes_a_host_back() {
    let (fleet, host) = site(&[(MOTD, "1")]);
    let token = fleet
        .imprint(&["enroll", "web1", "--mirror", fleet.mirror.as_str()])
        .ok()
        .stdout;
    let stale = fleet.mirror.read("head");
    publish(&fleet, &[(MOTD, "2")]);
    host.switch();
    fleet.mirror.write("head", stale);
    Run::with_input(&mut host.command(&["enroll"]), token).ok();
    host.fetch(&["switch", "--force"])
        .fails()
        .says("older than");
    assert_eq!(host.root.read("etc/motd"), "2");
}

#[test]
fn another_fleets_mirror_is_refused_even_under_the_same_name() {
    let (fleet, host) = site(&[(MOTD, "ours")]);
    for (name, cause) in [
        ("name: other", "belongs to fleet `other`"),
        ("name: test", "bad signature"),
    ] {
        let (other, _) = site(&[("imprint.yml", name), (MOTD, "theirs")]);
        fleet.mirror.copy_from(other.mirror.path());
        host.fetch(&["switch"]).fails().says(cause);
        assert!(!host.root.has("etc/motd"));
    }
}

#[test]
fn a_host_that_is_missing_from_the_release_stays_as_it_is() {
    let (fleet, host) = site(&[(MOTD, "1"), ("hosts/other.yml", "")]);
    host.switch();
    fleet.site.remove("hosts/web1.yml");
    fleet.build();
    host.fetch(&["switch"]).fails().says("no bundle for web1");
    assert_eq!(host.root.read("etc/motd"), "1");
}

#[test]
fn an_expiring_head_is_announced_and_an_expired_one_leaves_the_host_as_it_is() {
    let (fleet, host) = site(&[(MOTD, "1"), ("imprint.yml", "name: test\nexpires: 4s")]);
    let mut runs = Vec::new();
    while runs.last().is_none_or(|run: &Run| run.code == Some(0)) {
        runs.push(host.fetch(&["switch"]));
        std::thread::sleep(Duration::from_millis(200));
    }
    runs.pop().unwrap().fails().says("expired").says("clock");
    runs.pop().unwrap().says("head expires at");
    host.root.write("etc/motd", "drift");
    host.fetch(&["switch"]).fails();
    assert_eq!(host.root.read("etc/motd"), "1");
    host.fetch(&["status"]).ok().says("EXPIRED");
    publish(&fleet, &[("imprint.yml", "name: test")]);
    host.switch().never_says("expires");
}

#[test]
fn a_mirror_that_syncs_in_any_order_never_wedges_a_host() {
    for seed in 0..4 {
        let (fleet, _) = site(&[(MOTD, "1")]);
        let copy = Tree::new(fleet.scratch.join("copy of #1"));
        copy.copy_from(fleet.mirror.path());
        let host = fleet.enroll_with("web1", &["--mirror", copy.as_str()]);
        host.switch();
        publish(&fleet, &[(MOTD, "2"), ("common/root/etc/issue", "2")]);
        let mut files: Vec<_> = fleet
            .mirror
            .files()
            .into_iter()
            .filter(|(path, _)| path == "head" || !copy.has(path))
            .collect();
        fastrand::Rng::with_seed(seed).shuffle(&mut files);
        for (path, bytes) in files {
            for written in [&bytes[..bytes.len() / 2], &bytes] {
                copy.write(&path, written);
                host.fetch(&["switch"]);
                assert_eq!(
                    host.root.read("etc/motd") == "2",
                    host.root.has("etc/issue")
                );
            }
        }
        host.switch();
        assert_eq!(host.root.read("etc/motd"), "2");
    }
}

#[test]
fn a_passing_failure_is_retried_within_the_run() {
    let (_fleet, server, host) = host_with_update();
    let failures = std::sync::atomic::AtomicUsize::new(0);
    let twice: Interceptor = Arc::new(move |path, _, stream| {
        path != "/head"
            && failures.fetch_add(1, std::sync::atomic::Ordering::Relaxed) < 2
            && answer(stream, "404 Not Found", b"")
    });
    server.intercept(Some(twice));
    server.take_requests();
    host.switch();
    // Three tries, and then the look at the way back.
    assert_eq!(
        server
            .take_requests()
            .iter()
            .filter(|request| *request == "GET /head")
            .count(),
        4
    );
}

#[test]
fn mirrors_are_tried_in_turn_and_their_passwords_are_not_shown() {
    let (fleet, _) = site(&[(MOTD, "1")]);
    let [partial, whole] = [(); 2].map(|()| Server::of(fleet.mirror.path()));
    partial.intercept(Some(Arc::new(|path, _, stream| {
        path != "/head" && answer(stream, "404 Not Found", b"")
    })));
    let dead = format!("http://user:hunter2@127.0.0.1:{}", free_port());
    let host = fleet.enroll_with(
        "web1",
        &[
            "--mirror",
            &dead,
            "--mirror",
            &partial.url,
            "--mirror",
            &whole.url,
        ],
    );
    host.switch().says("refused").never_says("hunter2");
    assert_eq!(host.root.read("etc/motd"), "1");
}

#[test]
fn a_poll_with_nothing_new_is_one_request_and_a_small_change_needs_no_pack() {
    let mut random = fastrand::Rng::with_seed(1);
    let bulk: String = std::iter::repeat_with(|| random.alphanumeric())
        .take(50_000)
        .collect();
    let (fleet, server, host) = host_with_update();
    publish(&fleet, &[("roles/web/root/etc/bulk", &bulk)]);
    host.switch();
    server.take_requests();
    host.switch();
    assert_eq!(server.take_requests(), ["GET /head"]);
    publish(&fleet, &[(MOTD, "3")]);
    host.switch();
    let size = |request: &String| fleet.mirror.join(&request[4..]).metadata().unwrap().len();
    assert!(server.take_requests().iter().map(size).sum::<u64>() < 5000);
}

#[test]
fn an_exported_file_is_applied_under_the_same_checks() {
    let (fleet, host) = site(&[(MOTD, "1")]);
    let export = |name: &str| {
        drop(
            fleet
                .imprint(&[
                    "export",
                    "web1",
                    "--mirror",
                    fleet.mirror.as_str(),
                    "--to",
                    name,
                ])
                .ok(),
        )
    };
    let [old, new] =
        ["old.tar", "new.tar"].map(|name| fleet.scratch.join(name).to_str().unwrap().to_owned());
    export(&old);
    publish(&fleet, &[(MOTD, "2")]);
    export(&new);
    fleet.mirror.remove("");
    fleet
        .scratch
        .write("cut.tar", &std::fs::read(&new).unwrap()[..1300])
        .write("text.tar", "x".repeat(2000));
    host.fetch(&["switch", "--from", "cut.tar"]).fails();
    host.fetch(&["switch", "--from", "text.tar"])
        .fails()
        .says("tar file");
    host.fetch(&["switch", "--from", &new]).ok();
    host.fetch(&["switch", "--from", &old])
        .fails()
        .says("older than");
    assert_eq!(host.root.read("etc/motd"), "2");
}

#[test]
#[ignore = "needs nginx and openssl"]
fn https_trusts_only_the_systems_authorities() {
    let (fleet, _) = site(&[(MOTD, "1")]);
    let nginx = Nginx::serve(fleet.mirror.path(), "");
    let host = fleet.enroll_with("web1", &["--mirror", &nginx.https]);
    host.fetch(&["switch"]).fails().says("certificate");
    Run::of(
        host.command(&["switch"])
            .env("SSL_CERT_FILE", nginx.authority()),
    )
    .ok();
    assert_eq!(host.root.read("etc/motd"), "1");
}
