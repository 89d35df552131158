//! The site as a git revision has it.

use anyhow::{Context, Result};
use imprint_site::git::Git;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

/// A temporary copy of a revision, which is removed when this is dropped.
pub struct Checkout {
    /// `None` if the revision has no such folder.
    pub site: Option<PathBuf>,
    _folder: TempDir,
}

/// Checks a revision out into a temporary folder. It uses an index of its own, so the repository is
/// left as it was.
pub fn check_out(site: &Path, revision: &str) -> Result<Checkout> {
    let folder = tempfile::tempdir()?;
    let index = folder.path().join("index");
    let git = |folder: &Path, arguments: &[&str]| {
        Git {
            folder,
            index: Some(&index),
        }
        .run(arguments)
    };
    let top = git(site, &["rev-parse", "--show-toplevel"])
        .context("the site is not in git; compare with a release by giving --mirror")?;
    let commit = git(
        site,
        &[
            "rev-parse",
            "--verify",
            "--end-of-options",
            &format!("{revision}^{{commit}}"),
        ],
    )
    .with_context(|| {
        format!("git has no revision `{revision}` here; a shallow clone must fetch it first")
    })?;
    let tree = format!("{commit}:{}", git(site, &["rev-parse", "--show-prefix"])?);
    let Ok(tree) = git(site, &["rev-parse", "--verify", &tree]) else {
        return Ok(Checkout {
            site: None,
            _folder: folder,
        });
    };
    let copy = folder.path().join("site");
    git(
        Path::new(&top),
        &["read-tree", "--no-sparse-checkout", &tree],
    )?;
    git(
        Path::new(&top),
        &[
            "checkout-index",
            "--all",
            &format!("--prefix={}/", copy.display()),
        ],
    )?;
    Ok(Checkout {
        site: copy.exists().then_some(copy),
        _folder: folder,
    })
}
