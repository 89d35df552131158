//! One file of a site, and the rule that no link may lead out of the site.

use crate::secret::check_no_private_key;
use imprint_data::diagnostic::Diagnostic;
use imprint_format::Digest;
use std::borrow::Cow;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

const MAX_FILE_BYTES: u64 = 64 << 30;
/// A bigger file is no key file, and is not read just to look for a key.
const MAX_SEARCHED_BYTES: u64 = 1 << 20;

/// A file, link or empty folder that a layer can give to a host. It is read only when needed.
#[derive(Debug)]
pub struct SiteFile {
    /// What messages call it: its path within the site.
    pub name: Arc<str>,
    pub body: FileContent,
    pub executable: bool,
    /// Tells files apart within one run, more cheaply than their content can.
    pub id: u64,
    digest: OnceLock<Result<Digest, Diagnostic>>,
    key_search: OnceLock<Result<(), Diagnostic>>,
}

/// What a [`SiteFile`] is, and where its bytes are.
#[derive(Debug)]
pub enum FileContent {
    Disk {
        path: PathBuf,
        size: u64,
    },
    /// Made by a layout.
    Memory(Arc<[u8]>),
    Symlink(String),
    /// A folder that a `.gitkeep` asks for.
    Folder,
}

impl SiteFile {
    /// A file that is not executable.
    pub fn new(name: impl Into<Arc<str>>, body: FileContent) -> Arc<Self> {
        Arc::new(Self::plain(name, body))
    }

    /// An executable that a layout has generated.
    pub fn script(name: impl Into<Arc<str>>, text: &[u8]) -> Arc<Self> {
        Arc::new(Self {
            executable: true,
            ..Self::plain(name, FileContent::Memory(text.into()))
        })
    }

    /// A file with the same name and mode, and other content.
    pub(crate) fn with_content(&self, bytes: &[u8]) -> Arc<Self> {
        Arc::new(Self {
            executable: self.executable,
            ..Self::plain(self.name.clone(), FileContent::Memory(bytes.into()))
        })
    }

    fn plain(name: impl Into<Arc<str>>, body: FileContent) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            name: name.into(),
            body,
            executable: false,
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            digest: OnceLock::new(),
            key_search: OnceLock::new(),
        }
    }

    /// The regular file `root/name`, through any links that stay inside the site.
    pub fn open(root: &Path, name: &str) -> Result<Arc<Self>, Diagnostic> {
        let path = within_site(root, name)?;
        let metadata = fs::metadata(&path).map_err(|why| unreadable(name, &why))?;
        Self::regular(name, path, &metadata)
    }

    pub(super) fn regular(
        name: &str,
        path: PathBuf,
        metadata: &fs::Metadata,
    ) -> Result<Arc<Self>, Diagnostic> {
        if !metadata.is_file() {
            return Err(Diagnostic::error("not a regular file").in_file(name));
        }
        if metadata.len() > MAX_FILE_BYTES {
            let message = format!(
                "the file is larger than the limit of {} GiB",
                MAX_FILE_BYTES >> 30
            );
            return Err(Diagnostic::error(message).in_file(name));
        }
        let executable = metadata.permissions().mode() & 0o100 != 0;
        let body = FileContent::Disk {
            path,
            size: metadata.len(),
        };
        Ok(Arc::new(Self {
            executable,
            ..Self::plain(name, body)
        }))
    }

    /// The file that a symlink points to, as scripts and `source` need it. Any other file is
    /// returned as it is.
    pub fn followed(self: &Arc<Self>, root: &Path) -> Result<Arc<Self>, Diagnostic> {
        match self.body {
            FileContent::Symlink(_) => Self::open(root, &self.name),
            _ => Ok(self.clone()),
        }
    }

    /// Its length in bytes, which is 0 for a link or folder.
    pub fn size(&self) -> u64 {
        match &self.body {
            FileContent::Disk { size, .. } => *size,
            FileContent::Memory(bytes) => bytes.len() as u64,
            FileContent::Symlink(_) | FileContent::Folder => 0,
        }
    }

    /// Up to `most` bytes from `offset` on.
    pub fn read(&self, offset: u64, most: u64) -> Result<Cow<'_, [u8]>, Diagnostic> {
        let length = self.size().saturating_sub(offset).min(most) as usize;
        match &self.body {
            FileContent::Disk { path, .. } => {
                let mut bytes = vec![0; length];
                let read = File::open(path).and_then(|file| file.read_exact_at(&mut bytes, offset));
                read.map(|()| bytes.into())
                    .map_err(|why| unreadable(&self.name, &why))
            }
            FileContent::Memory(bytes) => Ok(bytes
                .get(offset as usize..offset as usize + length)
                .unwrap_or_default()
                .into()),
            FileContent::Symlink(_) | FileContent::Folder => Ok(Cow::default()),
        }
    }

    /// Fails if it has a private key in it. It is searched once.
    pub fn check_no_private_key(&self) -> Result<(), Diagnostic> {
        if self.size() > MAX_SEARCHED_BYTES {
            return Ok(());
        }
        let search = || check_no_private_key(&self.read(0, MAX_SEARCHED_BYTES)?, &self.name);
        self.key_search.get_or_init(search).clone()
    }

    /// The hash of its content, computed once.
    pub fn digest(&self) -> Result<Digest, Diagnostic> {
        let compute = || {
            let mut hasher = blake3::Hasher::new();
            match &self.body {
                FileContent::Disk { path, .. } => {
                    let hashed =
                        File::open(path).and_then(|file| hasher.update_reader(file).map(drop));
                    hashed.map_err(|why| unreadable(&self.name, &why))?;
                }
                FileContent::Memory(bytes) => drop(hasher.update(bytes)),
                FileContent::Symlink(target) => {
                    return Ok(Digest(blake3::derive_key("symlink", target.as_bytes())));
                }
                FileContent::Folder => return Ok(Digest(blake3::derive_key("folder", &[]))),
            }
            Ok(Digest(hasher.finalize().into()))
        };
        self.digest.get_or_init(compute).clone()
    }
}

/// The real path of `root/name`, where `root` is one itself. A site must not be able to put the
/// build machine's files into a bundle, nor the credentials that CI leaves in `.git`.
pub fn within_site(root: &Path, name: &str) -> Result<PathBuf, Diagnostic> {
    let real = root
        .join(name)
        .canonicalize()
        .map_err(|why| unreadable(name, &why))?;
    match real.strip_prefix(root) {
        Ok(inside) if !inside.iter().any(|part| part == ".git") => Ok(real),
        _ => Err(Diagnostic::error("this leads out of the site")
            .in_file(name)
            .help("copy what it points to into the site")),
    }
}

pub(crate) fn unreadable(name: &str, why: &io::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot read it: {why}")).in_file(name)
}

/// What editors, merges and file managers leave behind.
pub(crate) fn is_junk_file(name: &str) -> bool {
    let swap_file = name.starts_with('.')
        && [".swp", ".swo", ".swn"]
            .iter()
            .any(|end| name.ends_with(end));
    swap_file
        || ["~", ".bak", ".orig", ".rej"]
            .iter()
            .any(|end| name.ends_with(end))
        || name.starts_with(".#")
        || name.starts_with("._")
        || (name.starts_with('#') && name.ends_with('#'))
        || matches!(name, ".git" | ".DS_Store" | "Thumbs.db" | "__pycache__")
}
