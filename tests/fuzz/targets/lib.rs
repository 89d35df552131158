//! What the targets share.

use std::sync::{Arc, LazyLock};

use imprint_data::diagnostic::Diagnostics;
use imprint_site::resolve::resolve;
use imprint_site::{Site, SiteOptions};
use tempfile::TempDir;

/// An input stands for several files, with this between them.
pub const SEPARATOR: &str = "\n===\n";

/// An error must be printable, and must not be empty.
pub fn check_report(problems: impl Into<Diagnostics>) {
    let problems = problems.into();
    assert!(problems.has_errors());
    assert!(problems.to_string().contains("error"));
}

/// Writes the parts of `input` to `paths` in a scratch site, and resolves each of its hosts.
pub fn resolve_site(paths: &[&str], input: &str) -> Option<Arc<Site>> {
    static FOLDER: LazyLock<TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
    for (path, text) in paths
        .iter()
        .zip(input.split(SEPARATOR).chain(std::iter::repeat("")))
    {
        let path = FOLDER.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let site = Site::open(FOLDER.path(), &SiteOptions::default())
        .map_err(check_report)
        .ok()?;
    for name in site.hosts() {
        let host = site.classify(name);
        for scope in &host.scopes {
            resolve(&site, &host.identity, scope)
                .map_err(check_report)
                .ok();
        }
    }
    Some(site)
}
