//! Against SeaweedFS's S3 server, on loopback.

use crate::server::{Background, request};
use crate::support::{MOTD, Scenario, fleet_of, motd_after_switch, wait_until};
use imprint_tests::{Fleet, Run, Tree, free_port};
use serde_json::json;
use std::fs::File;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

const MIRROR: &str = "s3://fleet/some/prefix";

struct S3 {
    address: String,
    _server: Background,
    _folder: tempfile::TempDir,
}

impl S3 {
    /// Has the bucket `fleet`, which anybody may read.
    fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = Tree::new(folder.path());
        let builder = json!({"name": "builder", "actions": ["Admin"], "credentials": [{"accessKey": "id", "secretKey": "secret"}]});
        home.write(
            "s3.json",
            json!({"identities": [builder, {"name": "anonymous", "actions": ["Read"]}]})
                .to_string(),
        );
        let mut weed = Command::new("weed");
        weed.args([
            "server",
            "-s3",
            "-s3.config=s3.json",
            "-dir=.",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
        ]);
        weed.args([
            "-master.volumeSizeLimitMB=64",
            "-master.telemetry=false",
            "-s3.port.iceberg=0",
        ]);
        let mut address = String::new();
        for service in ["master", "volume", "filer", "s3"] {
            let port = free_port();
            weed.args([
                format!("-{service}.port={port}"),
                format!("-{service}.port.grpc={}", free_port()),
            ]);
            address = format!("127.0.0.1:{port}");
        }
        let server = Background::start(
            weed.current_dir(home.path())
                .stdout(Stdio::null())
                .stderr(Stdio::null()),
        );
        let s3 = Self {
            address,
            _server: server,
            _folder: folder,
        };
        wait_until("the S3 server has a bucket", || {
            s3.signed(&["-X", "PUT"], "/fleet").code == Some(0)
        });
        wait_until("the S3 server takes files", || {
            s3.signed(&["-X", "PUT", "-d", "x"], "/fleet/probe").code == Some(0)
        });
        s3
    }

    fn signed(&self, options: &[&str], path: &str) -> Run {
        let mut curl = Command::new("curl");
        curl.args([
            "-fsS",
            "--noproxy",
            "*",
            "--aws-sigv4",
            "aws:amz:us-east-1:s3",
            "--user",
            "id:secret",
        ]);
        curl.args(["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]);
        Run::of(
            curl.args(options)
                .arg(format!("http://{}{path}", self.address)),
        )
    }

    fn command(&self, fleet: &Fleet, args: &[&str]) -> Command {
        let mut command = fleet.command(args);
        command
            .args(["--mirror", MIRROR])
            .env("AWS_ENDPOINT_URL", format!("http://{}", self.address));
        command
            .env("AWS_ALLOW_HTTP", "true")
            .env("AWS_ACCESS_KEY_ID", "id")
            .env("AWS_SECRET_ACCESS_KEY", "secret");
        command
    }

    fn run(&self, fleet: &Fleet, args: &[&str]) -> Run {
        Run::of(&mut self.command(fleet, args))
    }

    fn public_url(&self) -> String {
        format!("http://{}/fleet/some/prefix", self.address)
    }

    fn headers(&self, path: &str) -> String {
        let mut socket = TcpStream::connect(&self.address).unwrap();
        let mut answer = String::new();
        write!(
            socket,
            "HEAD /fleet/some/prefix/{path} HTTP/1.0\r\nHost: {}\r\n\r\n",
            self.address
        )
        .unwrap();
        socket.read_to_string(&mut answer).unwrap();
        answer
    }
}

#[test]
#[ignore = "needs seaweedfs and curl"]
fn from_a_commit_through_a_bucket_to_a_host() {
    let s3 = S3::start();
    let fleet = fleet_of(600);
    let commit = fleet.commit("Start");
    Run::of(
        s3.command(&fleet, &["build"])
            .env("AWS_SECRET_ACCESS_KEY", "wrong"),
    )
    .fails()
    .says(MIRROR);
    s3.run(&fleet, &["build"]).ok();
    let host = fleet.enroll_with("web1", &["--mirror", &s3.public_url()]);
    assert_eq!(motd_after_switch(&host), "one");
    let release = &s3.run(&fleet, &["log", "--json"]).ok().json()["releases"][0];
    assert_eq!(release["commit"], commit);
    let link: imprint_format::Link = release["release"].as_str().unwrap().parse().unwrap();
    assert!(
        s3.headers("head").contains("max-age=10\r")
            && s3.headers(&link.path()).contains("immutable")
    );

    let repaired = s3.run(&fleet, &["build", "--repair", "--json"]).ok().json();
    assert!(
        repaired["written"]["objects"].as_u64() < Some(10),
        "{repaired}"
    );

    fleet.site.write("hosts/web1/root/etc/motd", "bad\n");
    fleet.commit("Break it");
    s3.run(&fleet, &["build"]).ok();
    assert_eq!(motd_after_switch(&host), "bad");
    s3.run(&fleet, &["revert"]).ok();
    assert_eq!(motd_after_switch(&host), "one");

    fleet.imprint(&["keys", "rotate"]).ok();
    fleet.site.write("hosts/web1/root/etc/motd", "fixed\n");
    fleet.commit("Fix it under a new key");
    s3.run(&fleet, &["build"]).ok();
    s3.run(&fleet, &["refresh"]).ok();
    s3.run(&fleet, &["gc", "--keep", "1"]).ok();
    assert_eq!(
        request(
            &s3.address,
            "GET",
            &format!("/fleet/some/prefix/{}", link.path()),
            "Host: 127.0.0.1\r\n",
            &[]
        )
        .0,
        404
    );
    assert_eq!(motd_after_switch(&host), "fixed");
    assert_eq!(
        motd_after_switch(&fleet.enroll_with("web600", &["--mirror", &s3.public_url()])),
        "one"
    );
}

#[test]
#[ignore = "needs seaweedfs and curl"]
fn builds_and_gc_take_turns_in_a_bucket() {
    let s3 = S3::start();
    let fleet = fleet_of(1);
    let start = |name: &str, args: &[&str]| {
        let log = File::create(fleet.scratch.join(name)).unwrap();
        let process = Background::start(s3.command(&fleet, args).stdout(Stdio::null()).stderr(log));
        wait_until("it gives way", || {
            fleet.scratch.read(name).contains("waiting for")
        });
        process
    };
    let lease = |method: &str, name: &str| {
        s3.signed(
            &["-X", method, "-d", ""],
            &format!("/fleet/some/prefix/leases/{name}"),
        )
        .ok()
    };
    // The first pair races to create the head, and the second to replace it.
    for texts in [["a", "b"], ["c", "d"]] {
        lease("PUT", "collect-1");
        let builds = texts.map(|text| {
            fleet.site.write(MOTD, text);
            (text, start(text, &["build"]))
        });
        lease("DELETE", "collect-1");
        let mut results = builds.map(|(text, mut build)| (build.0.wait().unwrap().code(), text));
        results.sort();
        let [(Some(0), winner), (Some(1), loser)] = results else {
            panic!("{results:?}")
        };
        assert!(
            fleet
                .scratch
                .read(loser)
                .contains("another release reached")
        );
        assert_eq!(
            motd_after_switch(&fleet.enroll_with("web1", &["--mirror", &s3.public_url()])),
            winner
        );
    }
    lease("PUT", "publish-1");
    let mut gc = start("gc", &["gc"]);
    lease("DELETE", "publish-1");
    assert!(gc.0.wait().unwrap().success());
}

/// Relays to `server`, with one uplink of this speed for all connections. Returns its address.
fn slow_line(server: &str, bytes_per_second: u32) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let server = server.to_owned();
    let uplink = Arc::new(Mutex::new(()));
    let relay = move |mut near: TcpStream| {
        let mut far = TcpStream::connect(&server).unwrap();
        let mut answers = far.try_clone().unwrap();
        let mut back = near.try_clone().unwrap();
        std::thread::spawn(move || drop(std::io::copy(&mut answers, &mut back)));
        let uplink = uplink.clone();
        std::thread::spawn(move || {
            let mut buffer = [0; 16 << 10];
            while let Ok(length @ 1..) = near.read(&mut buffer) {
                let turn = uplink.lock().unwrap();
                std::thread::sleep(Duration::from_secs(length as u64) / bytes_per_second);
                drop(turn);
                if far.write_all(&buffer[..length]).is_err() {
                    break;
                }
                // The lock is not fair, so the others need a moment to take it.
                std::thread::sleep(Duration::from_micros(200));
            }
            drop(far.shutdown(Shutdown::Both));
        });
    };
    std::thread::spawn(move || listener.incoming().flatten().for_each(relay));
    address
}

#[test]
#[ignore = "needs seaweedfs and curl"]
fn an_object_may_take_longer_to_upload_than_any_other_request() {
    let s3 = S3::start();
    let fleet = fleet_of(1);
    let noise = Vec::from_iter((0..4 << 20).map(|_| fastrand::u8(..)));
    fleet.site.write("common/root/opt/big", &noise);
    // The one piece takes 35 seconds, and other requests are given up after 30.
    let line = format!("http://{}", slow_line(&s3.address, 120_000));
    Run::of(s3.command(&fleet, &["build"]).env("AWS_ENDPOINT_URL", line)).ok();
    let host = fleet.enroll_with("web1", &["--mirror", &s3.public_url()]);
    host.switch();
    assert!(std::fs::read(host.root.join("opt/big")).unwrap() == noise);
}
