//! Finding and running the binaries.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("tests/ is in the repository")
}

/// `imprint` or `fetch`: from `IMPRINT_TEST_BINARIES` if that is set, else built now.
pub fn binary(name: &str) -> PathBuf {
    static FOLDER: LazyLock<PathBuf> =
        LazyLock::new(|| match std::env::var_os("IMPRINT_TEST_BINARIES") {
            Some(folder) => repository().join(folder),
            None => build_binaries(),
        });
    FOLDER.join(name)
}

fn build_binaries() -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([
        "build",
        "--workspace",
        "--bins",
        "--message-format=json-render-diagnostics",
    ]);
    // Build scripts watch the variables that cargo sets for a test, and would run again.
    for (name, _) in std::env::vars()
        .filter(|(name, _)| name.starts_with("CARGO_PKG") || name.contains("MANIFEST"))
    {
        cargo.env_remove(name);
    }
    let messages = Run::of(cargo.current_dir(repository())).ok().json_lines();
    let built = messages
        .iter()
        .find_map(|message| message["executable"].as_str())
        .expect("cargo names its binaries");
    Path::new(built).with_file_name("")
}

/// A loopback port that was free a moment ago.
pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0")
        .and_then(|socket| socket.local_addr())
        .expect("a loopback port")
        .port()
}

/// A finished command. Its assertions show all that it printed.
#[derive(Debug)]
pub struct Run {
    pub command: String,
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        Self::with_input(command, "")
    }

    pub fn with_input(command: &mut Command, input: impl AsRef<[u8]>) -> Self {
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command
            .spawn()
            .unwrap_or_else(|why| panic!("cannot start {command:?}: {why}"));
        // A command may exit without reading.
        let _ = child
            .stdin
            .take()
            .expect("stdin is piped")
            .write_all(input.as_ref());
        let output = child
            .wait_with_output()
            .expect("the command can be waited for");
        Self {
            command: format!("{command:?}"),
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{}", self.command, self.output());
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn fails(self) -> Self {
        self.exits(1)
    }

    /// Asserts that `text` is on standard output or standard error.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.output().contains(text),
            "no {text:?} from {}\n{}",
            self.command,
            self.output()
        );
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(
            !self.output().contains(text),
            "{text:?} from {}\n{}",
            self.command,
            self.output()
        );
        self
    }

    pub fn output(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|why| panic!("{why} in\n{}", self.output()))
    }

    pub fn json_lines(&self) -> Vec<serde_json::Value> {
        self.stdout
            .lines()
            .map(|line| serde_json::from_str(line).expect("a line of JSON"))
            .collect()
    }
}
