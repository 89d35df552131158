//! A running `imprint serve`, a bare HTTP client, and reports made without a fetcher.

use imprint_format::Object;
use imprint_format::checkin::{CheckinReader, Outcome, Report};
use imprint_format::seal::{HostKey, Key, Kind, Sealer};
use imprint_tests::Fleet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::{SystemTime, UNIX_EPOCH};

/// Killed when it is dropped.
pub struct Background(pub Child);

impl Background {
    pub fn start(command: &mut Command) -> Self {
        Self(command.stdin(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Server {
    pub address: String,
    _process: Background,
}

impl Server {
    /// Keeps its check-ins in the scratch folder `checkins`.
    pub fn start(fleet: &Fleet) -> Self {
        Self::start_with(fleet, &["--listen", "127.0.0.1:0"])
    }

    pub fn start_with(fleet: &Fleet, options: &[&str]) -> Self {
        let mut command = fleet.command(&["serve", "--mirror", "mirror", "--checkins", "checkins"]);
        let mut process = Background::start(command.args(options).stdout(Stdio::piped()));
        let mut line = String::new();
        BufReader::new(process.0.stdout.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        let (_, port) = line
            .trim()
            .rsplit_once(':')
            .expect("the server says where it listens");
        Self {
            address: format!("127.0.0.1:{port}"),
            _process: process,
        }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub fn get(&self, path: &str) -> (u16, Vec<u8>) {
        request(&self.address, "GET", path, "Host: localhost\r\n", &[])
    }

    pub fn put(&self, name: &str, report: &[u8]) -> u16 {
        request(
            &self.address,
            "PUT",
            &format!("/checkins/{name}"),
            "Host: localhost\r\n",
            report,
        )
        .0
    }
}

/// One request on a connection of its own, as a host makes them.
pub fn request(
    address: &str,
    method: &str,
    path: &str,
    headers: &str,
    body: &[u8],
) -> (u16, Vec<u8>) {
    let mut socket = TcpStream::connect(address).unwrap();
    let head = format!(
        "{method} {path} HTTP/1.1\r\n{headers}Connection: close\r\nContent-Length: {}\r\n\r\n",
        body.len()
    );
    let mut answer = Vec::new();
    // A server may answer and hang up before it has read a body that is too long.
    let _ = socket.write_all(&[head.as_bytes(), body].concat());
    let _ = socket.read_to_end(&mut answer);
    let end = answer
        .windows(4)
        .position(|bytes| bytes == b"\r\n\r\n")
        .expect("an HTTP answer");
    (
        str::from_utf8(&answer[9..12]).unwrap().parse().unwrap(),
        answer[end + 4..].to_vec(),
    )
}

pub fn now() -> u64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_secs()
}

pub fn private_key(fleet: &Fleet, part: &str) -> Key {
    let line = fleet.imprint(&["keys", "export", part]).ok().stdout;
    Key::parse(line.split_whitespace().last().unwrap()).unwrap()
}

/// Speaks for one host of the live release.
pub struct Reporter {
    pub host: String,
    /// The name of its check-in file.
    pub name: String,
    pub healthy: Report,
    key: HostKey,
}

impl Reporter {
    /// One for each host, in the order of their names.
    pub fn all(fleet: &Fleet) -> Vec<Self> {
        let sealer = Sealer::new("test", private_key(fleet, "sealing"));
        std::fs::create_dir_all(fleet.scratch.join("checkins")).unwrap();
        let status = fleet
            .imprint(&[
                "status",
                "--mirror",
                "mirror",
                "--checkins",
                "checkins",
                "--json",
            ])
            .ok()
            .json();
        let reporter = |host: &serde_json::Value| {
            let name = host["name"].as_str().unwrap();
            let id = host["wanted"].as_str().unwrap().parse().ok();
            let healthy = Report {
                host: name.into(),
                instance: "first".into(),
                sequence: 1,
                time: now(),
                fetcher: "0.1.0".into(),
                generation: 1,
                serial: status["serial"].as_u64().unwrap(),
                bundle: id,
                offered: id,
                outcome: Outcome::Healthy,
                reached_mirror: Some(true),
                ..Report::default()
            };
            let key = sealer.host_key(name, 0);
            Self {
                host: name.into(),
                name: key.checkin_name().to_string(),
                healthy,
                key,
            }
        };
        status["hosts"]
            .as_array()
            .unwrap()
            .iter()
            .map(reporter)
            .collect()
    }

    pub fn seal(&self, change: impl FnOnce(&mut Report)) -> Vec<u8> {
        let mut report = self.healthy.clone();
        change(&mut report);
        report.seal("test", &self.key).unwrap()
    }

    /// A changed report under the signature of the real one, as whoever can read this host's reports could make.
    pub fn tamper(&self, change: impl FnOnce(&mut Report)) -> Vec<u8> {
        let key = CheckinReader::of(&self.key).key;
        let [honest, changed] = [self.seal(|_| ()), self.seal(change)].map(|sealed| {
            key.open(Kind::Checkin, "test", Object::new(sealed))
                .unwrap()
        });
        key.seal(
            Kind::Checkin,
            "test",
            [&honest[..64], &changed[64..]].concat(),
        )
        .into_bytes()
    }

    /// Leaves the report as a plain web server would.
    pub fn leave(&self, fleet: &Fleet, change: impl FnOnce(&mut Report)) {
        fleet
            .scratch
            .write(&format!("checkins/{}", self.name), self.seal(change));
    }
}

pub fn failing(error: &str, sequence: u64) -> impl FnOnce(&mut Report) {
    move |report| {
        report.outcome = Outcome::Failed;
        report.error = Some(error.into());
        report.sequence = sequence;
    }
}
