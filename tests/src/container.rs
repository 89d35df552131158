//! A real Debian with a real systemd, booted in namespaces of its own. It needs root, and the tree
//! that `tests/machine/prepare.sh` makes.

use crate::{Run, binary, repository};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

/// Its network has only loopback. What it writes goes to an overlay in memory.
pub struct Container {
    shared: PathBuf,
    overlay: tempfile::TempDir,
    /// The shell that runs nspawn, and the container's init.
    running: Option<(Child, String)>,
}

impl Container {
    /// Inside, `shared` is `/shared`, and the two binaries are in `/opt/built`.
    pub fn boot(shared: &Path) -> Self {
        let overlay = tempfile::tempdir_in("/dev/shm").expect("a temporary folder");
        let mut container = Self {
            shared: shared.to_owned(),
            overlay,
            running: None,
        };
        container.start();
        container
    }

    /// Runs shell text as root, stopping at the first command that fails.
    pub fn sh(&self, script: &str) -> Run {
        self.sh_with_input(script, "")
    }

    pub fn sh_with_input(&self, script: &str, input: &str) -> Run {
        let (_, init) = self.running.as_ref().expect("the container is up");
        let mut command = Command::new("nsenter");
        let path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/built";
        command.env_clear().env("PATH", path).env("HOME", "/root");
        Run::with_input(
            command.args(["--all", "--target", init, "/bin/sh", "-ec", script]),
            input,
        )
    }

    /// Waits for shell text to succeed.
    #[track_caller]
    pub fn eventually(&self, script: &str) {
        for _ in 0..600 {
            if self.sh(script).code == Some(0) {
                return;
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        panic!(
            "never true: {script}\n{}",
            self.sh("journalctl --no-pager -n 40").output()
        );
    }

    pub fn reboot(&mut self) {
        self.stop();
        self.start();
    }

    /// Waits for a reboot that was started inside. nspawn then exits with 133, to be started again.
    pub fn await_own_reboot(&mut self) {
        let (shell, _) = self.running.as_mut().expect("the container is up");
        let ended = (0..600).find_map(|_| {
            std::thread::sleep(Duration::from_millis(100));
            shell.try_wait().expect("a child")
        });
        assert_eq!(ended.expect("no reboot within a minute").code(), Some(133));
        self.running = None;
        self.start();
    }

    fn start(&mut self) {
        let mut command = Command::new("unshare");
        command
            .args(["--mount", "sh"])
            .arg(repository().join("tests/machine/boot.sh"));
        command
            .arg(repository().join("target/machine/debian"))
            .arg(self.overlay.path())
            .arg(&self.shared)
            .arg(binary(""));
        let log = std::fs::File::create(self.overlay.path().join("console")).expect("a log");
        let mut shell = command
            .stdin(Stdio::null())
            .stdout(log.try_clone().expect("a log"))
            .stderr(log)
            .spawn()
            .expect("unshare");
        let init = loop {
            let is_init = |pid: &String| {
                std::fs::read_to_string(format!("/proc/{pid}/comm"))
                    .is_ok_and(|name| name == "systemd\n")
            };
            if let Some(init) = children(&shell.id().to_string())
                .iter()
                .flat_map(|nspawn| children(nspawn))
                .find(is_init)
            {
                break init;
            }
            let console =
                || std::fs::read_to_string(self.overlay.path().join("console")).unwrap_or_default();
            assert!(
                shell.try_wait().expect("a child").is_none(),
                "the container did not boot:\n{}",
                console()
            );
            std::thread::sleep(Duration::from_millis(20));
        };
        self.running = Some((shell, init));
        self.eventually("systemctl is-system-running --wait | grep -qE 'running|degraded'");
    }

    fn stop(&mut self) {
        if let Some((mut shell, _)) = self.running.take() {
            Run::of(Command::new("kill").args(children(&shell.id().to_string())));
            let _ = shell.wait();
        }
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        self.stop();
    }
}

fn children(pid: &str) -> Vec<String> {
    Run::of(Command::new("pgrep").args(["--parent", pid]))
        .stdout
        .lines()
        .map(str::to_owned)
        .collect()
}
