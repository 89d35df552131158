//! Running the user's own `git`.

use crate::settings::KEY_VARIABLE;
use anyhow::{Context, Result, ensure};
use std::path::Path;
use std::process::{Command, Stdio};

/// Runs git in one folder.
#[derive(Clone, Copy)]
pub struct Git<'a> {
    pub folder: &'a Path,
    /// An index file to use in place of the repository's own.
    pub index: Option<&'a Path>,
}

impl<'a> Git<'a> {
    /// Runs it in `folder`, with the repository's own index.
    pub fn at(folder: &'a Path) -> Self {
        Self {
            folder,
            index: None,
        }
    }

    /// Runs git, and returns its output without the final newline.
    pub fn run(self, arguments: &[&str]) -> Result<String> {
        let mut command = Command::new("git");
        command
            .arg("--no-optional-locks")
            .arg("-C")
            .arg(self.folder)
            .args(arguments)
            .stdin(Stdio::null());
        // git's filters and hooks must not see the private key.
        command
            .env_remove(KEY_VARIABLE)
            .envs(self.index.map(|index| ("GIT_INDEX_FILE", index)));
        let output = command.output().context("cannot run git")?;
        ensure!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(String::from_utf8_lossy(&output.stdout)
            .trim_end_matches('\n')
            .to_owned())
    }
}
