//! A scratch site with its keys and mirror, and scratch hosts enrolled in it.

use crate::{Run, Tree, binary, repository};
use imprint_format::checkin::Address;
use imprint_format::token::Token;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use tempfile::TempDir;

pub struct Fleet {
    pub site: Tree,
    pub mirror: Tree,
    /// Holds the site, the mirror, the key file and the hosts, and has room for more.
    pub scratch: Tree,
    hosts: AtomicUsize,
    folder: Arc<TempDir>,
}

impl Fleet {
    /// An empty folder for a site, with no settings and no keys.
    pub fn bare() -> Self {
        let folder = Arc::new(tempfile::tempdir().expect("a temporary folder"));
        let scratch = Tree::new(folder.path());
        let site = Tree::new(scratch.join("site"));
        let mirror = Tree::new(scratch.join("mirror"));
        std::fs::create_dir(site.path()).expect("a scratch folder");
        Self {
            site,
            mirror,
            scratch,
            hosts: AtomicUsize::new(0),
            folder,
        }
    }

    /// A site named `test` that has keys and these files.
    pub fn new(files: &[(&str, &str)]) -> Self {
        let fleet = Self::bare();
        fleet.site.write("imprint.yml", "name: test\n");
        for (path, text) in files {
            fleet.site.write(path, text);
        }
        fleet.imprint(&["keys", "new"]).ok();
        fleet
    }

    /// What `archive` in `tests/vectors` holds: a site, its keys and its mirror, with more beside them.
    pub fn stored(archive: &str) -> Self {
        let fleet = Self::bare();
        let mut tar = Command::new("tar");
        tar.arg("-C").arg(fleet.scratch.path()).arg("-xpzf");
        Run::of(tar.arg(repository().join("tests/vectors").join(archive))).ok();
        fleet
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = clean_command("imprint", &self.scratch);
        command
            .arg("-C")
            .arg(self.site.path())
            .arg("--key")
            .arg(self.scratch.join("site.key"))
            .args(args);
        command
    }

    pub fn imprint(&self, args: &[&str]) -> Run {
        Run::of(&mut self.command(args))
    }

    #[track_caller]
    pub fn build(&self) -> Run {
        self.imprint(&["build", "--to", self.mirror.as_str()]).ok()
    }

    pub fn mirror_url(&self) -> String {
        format!("file://{}", self.mirror.as_str())
    }

    /// A new scratch host that reads the mirror's folder.
    #[track_caller]
    pub fn enroll(&self, name: &str) -> Host {
        self.enroll_with(name, &["--mirror", &self.mirror_url()])
    }

    #[track_caller]
    pub fn enroll_with(&self, name: &str, options: &[&str]) -> Host {
        let token = self
            .imprint(&[&["enroll", name], options].concat())
            .ok()
            .stdout;
        let host = self.blank_host();
        Run::with_input(&mut host.command(&["enroll"]), token).ok();
        host
    }

    pub fn blank_host(&self) -> Host {
        let root = Tree::new(self.scratch.join(&format!(
            "host{}",
            self.hosts.fetch_add(1, Ordering::Relaxed)
        )));
        std::fs::create_dir(root.path()).expect("a scratch folder");
        Host {
            root,
            folder: self.folder.clone(),
        }
    }
}

/// A folder that `fetch --root` manages. Its scripts run outside it and find it in `IMPRINT_ROOT`.
pub struct Host {
    pub root: Tree,
    folder: Arc<TempDir>,
}

impl Host {
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = clean_command("fetch", &Tree::new(self.folder.path()));
        command
            .arg("--root")
            .arg(self.root.path())
            .arg("--no-chroot")
            .args(args);
        command
    }

    pub fn fetch(&self, args: &[&str]) -> Run {
        Run::of(&mut self.command(args))
    }

    #[track_caller]
    pub fn switch(&self) -> Run {
        self.fetch(&["switch"]).ok()
    }
}

/// A stored token that names another mirror, and another place for check-ins.
pub fn redirected(token: &str, mirror: &str, checkins: &str) -> String {
    let token = Token {
        mirrors: vec![mirror.to_owned()],
        checkin: Some(Address {
            url: Some(checkins.to_owned()),
            command: None,
        }),
        ..Token::parse(token).expect("a stored token opens")
    };
    token.encode()
}

/// Nothing of the caller's keys, proxies or colours reaches the binary.
fn clean_command(name: &str, home: &Tree) -> Command {
    let mut command = Command::new(binary(name));
    command
        .env_clear()
        .env("HOME", home.path())
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command.current_dir(home.path());
    command
}
