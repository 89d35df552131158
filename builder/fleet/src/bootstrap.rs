//! Putting `fetch` on a new machine and enrolling it, over ssh.

use super::process::{Finished, last_line};
use super::ssh::Ssh;
use anyhow::{Context, Result, ensure};
use imprint_format::token::Token;
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::path::PathBuf;

const SCRIPT: &str = include_str!("bootstrap.sh");
const UPLOAD: &str = r#"file=$(mktemp) && cat >"$file" && echo "$file""#;
const RUN_ONCE: &str = r#"IMPRINT_BOOTSTRAP_TRIES=1 IMPRINT_BOOTSTRAP_CONFIRM=1 sh -c "$1" bootstrap "$2" "$3"; code=$?; rm -f "$2"; exit $code"#;

/// Where the binary for a machine comes from.
pub enum Fetchers {
    One(PathBuf),
    /// By platform, such as `x86_64-linux`.
    ByPlatform(BTreeMap<String, PathBuf>),
}

/// Uploads and installs `fetch`, enrols the machine with `token`, and switches it.
pub fn bootstrap(ssh: &Ssh, address: &str, fetchers: &Fetchers, token: &Token) -> Result<Finished> {
    let answer = |script: &str, input: Vec<u8>| {
        let finished = ssh.run(address, script, input)?;
        ensure!(finished.status.success(), finished.failure_message());
        Ok(last_line(&finished.stdout).unwrap_or_default().to_owned())
    };
    let file = match fetchers {
        Fetchers::One(file) => file,
        Fetchers::ByPlatform(files) => {
            let platform = answer(r#"echo "$(uname -m)-$(uname -s)""#, Vec::new())?.to_lowercase();
            let platform = platform
                .replace("amd64", "x86_64")
                .replace("arm64", "aarch64")
                .replace("darwin", "macos");
            files
                .get(&platform)
                .with_context(|| format!("there is no fetch binary for {platform}; pass --fetch"))?
        }
    };
    let binary = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    let hash = hex::encode(Sha256::digest(&binary));
    let uploaded = answer(UPLOAD, binary)?;
    ssh.run_and_confirm(
        address,
        RUN_ONCE,
        &[SCRIPT, &uploaded, &hash],
        format!("{}\n", token.encode()).into_bytes(),
    )
}
