//! What git leaves in a file's place when the filter that would give its content has not run.

use imprint_data::diagnostic::Diagnostic;
use imprint_data::files::read_bounded;
use std::path::Path;

/// Git LFS's specification keeps a pointer below this size.
const MAX_POINTER_BYTES: usize = 1024;
const POINTER_VERSIONS: [&str; 2] = [
    "version https://git-lfs.github.com/spec/v1",
    "version https://hawser.github.com/spec/v1",
];
const GIT_CRYPT_HEADER: &[u8] = b"\0GITCRYPT\0";

/// What a commit holds for a file in Git LFS.
pub struct LfsPointer {
    /// The SHA-256 of the content, as 64 hexadecimal digits.
    pub oid: String,
}

impl LfsPointer {
    /// `None` unless `bytes` are a pointer.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let small = Some(bytes).filter(|it| it.len() < MAX_POINTER_BYTES)?;
        let mut lines = str::from_utf8(small).ok()?.lines();
        lines.next().filter(|it| POINTER_VERSIONS.contains(it))?;
        let oid = lines.find_map(|line| line.strip_prefix("oid sha256:"))?;
        let is_digest = oid.len() == 64 && oid.bytes().all(|it| it.is_ascii_hexdigit());
        is_digest.then(|| Self { oid: oid.into() })
    }

    /// `None` unless the file at the absolute `path` is a pointer.
    pub fn read(path: &Path) -> Option<Self> {
        Self::parse(&first_bytes(path)?)
    }
}

/// The error if the file at the absolute `path` is not its own content.
pub(super) fn problem(root: &Path, path: &Path) -> Option<Diagnostic> {
    let bytes = first_bytes(path)?;
    let problem = if bytes.starts_with(GIT_CRYPT_HEADER) {
        Diagnostic::error("git-crypt has this file locked").help("run `git-crypt unlock`")
    } else {
        LfsPointer::parse(&bytes)?;
        Diagnostic::error("this is a Git LFS pointer, and not the file itself")
            .help("run `git lfs install` and `git lfs pull`")
    };
    Some(problem.in_file(super::shown(root, path)))
}

/// Only of a regular file that no link leads to, since a link may lead out of the site.
fn first_bytes(path: &Path) -> Option<Vec<u8>> {
    if path.canonicalize().ok()? != path || !path.is_file() {
        return None;
    }
    read_bounded(path, MAX_POINTER_BYTES as u64).ok()?
}
