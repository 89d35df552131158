//! What these scenarios share.

use crate::server::private_key;
use imprint_format::envelope::Signed;
use imprint_format::head::HeadFile;
use imprint_format::keys::SigningKey;
use imprint_tests::{Fleet, Host, Run};
use serde_json::Value;
use std::collections::BTreeMap;
use std::process::Command;
use std::time::{Duration, Instant};

pub const MOTD: &str = "common/root/etc/motd";

/// Hosts `web1` and on, with an `/etc/motd` that says `one`.
pub fn fleet_of(hosts: usize) -> Fleet {
    let fleet = Fleet::new(&[(MOTD, "one\n")]);
    for number in 1..=hosts {
        fleet.site.write(&format!("hosts/web{number}.yml"), "");
    }
    fleet
}

pub trait Scenario {
    /// Runs a command on the scratch mirror.
    fn on_mirror(&self, args: &[&str]) -> Run;
    /// Runs a command with another key file of the scratch folder.
    fn with_key(&self, key: &str, args: &[&str]) -> Run;
    fn publish_motd(&self, text: &str) -> u64;
    fn releases(&self) -> Vec<Value>;
    fn status(&self, checkins: &str) -> Value;
    fn git(&self, args: &[&str]) -> String;
    /// Every commit has the same time, so that only ancestry can order them.
    fn commit(&self, message: &str) -> String;
}

impl Scenario for Fleet {
    fn on_mirror(&self, args: &[&str]) -> Run {
        self.imprint(&[args, &["--mirror", self.mirror.as_str()]].concat())
    }

    fn with_key(&self, key: &str, args: &[&str]) -> Run {
        self.imprint(&[args, &["--key", key]].concat())
    }

    #[track_caller]
    fn publish_motd(&self, text: &str) -> u64 {
        self.site.write(MOTD, format!("{text}\n"));
        self.on_mirror(&["build", "--json"]).ok().json()["serial"]
            .as_u64()
            .unwrap()
    }

    fn releases(&self) -> Vec<Value> {
        self.on_mirror(&["log", "--json"]).ok().json()["releases"]
            .as_array()
            .unwrap()
            .clone()
    }

    #[track_caller]
    fn status(&self, checkins: &str) -> Value {
        self.on_mirror(&["status", "--checkins", checkins, "--json"])
            .ok()
            .json()
    }

    fn git(&self, args: &[&str]) -> String {
        let mut git = Command::new("git");
        git.env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .env("HOME", self.scratch.path());
        git.env("GIT_COMMITTER_DATE", "2030-01-01T00:00:00Z")
            .current_dir(self.site.path());
        git.args([
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.com",
            "-c",
            "init.defaultBranch=main",
        ]);
        Run::of(git.args(args)).ok().stdout.trim().to_owned()
    }

    fn commit(&self, message: &str) -> String {
        self.git(&["init", "-q"]);
        self.git(&["add", "-A"]);
        self.git(&["commit", "-q", "--allow-empty", "-m", message]);
        self.git(&["rev-parse", "HEAD"])
    }
}

/// Switches, and says what the host's `/etc/motd` is then.
#[track_caller]
pub fn motd_after_switch(host: &Host) -> String {
    host.switch();
    host.root.read("etc/motd").trim().to_owned()
}

pub fn states(status: &Value) -> BTreeMap<&str, &str> {
    let hosts = status["hosts"].as_array().unwrap().iter();
    hosts
        .map(|host| {
            (
                host["name"].as_str().unwrap(),
                host["state"].as_str().unwrap(),
            )
        })
        .collect()
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(
            started.elapsed() < Duration::from_secs(120),
            "still waiting until {what}"
        );
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn contains(bytes: &[u8], text: &str) -> bool {
    bytes
        .windows(text.len())
        .any(|window| window == text.as_bytes())
}

/// Signs the head again as if it had been made so many days earlier.
pub fn age_head(fleet: &Fleet, days: u64) {
    let mut head = HeadFile::parse(fleet.mirror.read("head").as_bytes())
        .unwrap()
        .head
        .unverified()
        .clone();
    head.created -= days * 86_400;
    head.expires -= days * 86_400;
    let mut head = Signed::new(head);
    head.sign(&SigningKey::from_seed(&private_key(fleet, "signer")));
    fleet.mirror.write("head", head.to_string());
}

/// Gives the signer whose key file is `name` what it takes to check a proposal.
pub fn let_check(fleet: &Fleet, name: &str) {
    let parts = fleet.imprint(&["keys", "export", "sealing", "secrets"]);
    let key = fleet.scratch.read(name) + &parts.ok().stdout;
    fleet.scratch.write(name, key);
}
