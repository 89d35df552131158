//! How people name a mirror.

use anyhow::{Result, anyhow, bail};
use std::fmt;
use std::path::{Path, PathBuf};
use url::Url;

/// Where a mirror, or a collection of check-ins, is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    /// Absolute.
    Folder(PathBuf),
    Web(Url),
    Bucket(Url),
}

impl Location {
    /// Reads a command-line argument, in which a relative folder is below the working folder.
    pub fn from_argument(text: &str) -> Result<Self> {
        Self::parse(text, Path::new("."))
    }

    /// Reads a folder or URL. A relative folder is below `base`.
    pub fn parse(text: &str, base: &Path) -> Result<Self> {
        if text.is_empty() {
            bail!("a folder or URL is needed, but the text is empty");
        }
        if !text.contains("://") {
            return Ok(Self::Folder(std::path::absolute(base.join(text))?));
        }
        let url = Url::parse(text).map_err(|why| anyhow!("`{text}` is not a URL: {why}"))?;
        match url.scheme() {
            "file" => url
                .to_file_path()
                .map(Self::Folder)
                .map_err(|()| anyhow!("`{text}` must start with file:///")),
            "http" | "https" => Ok(Self::Web(url)),
            "s3" | "gs" | "az" => Ok(Self::Bucket(url)),
            other => bail!(
                "`{other}://` is not known; use a folder, http://, https://, s3://, gs:// or az://"
            ),
        }
    }

    /// The URL as a host's token has it.
    pub(crate) fn for_hosts(&self) -> Result<String> {
        let url = match self {
            Self::Folder(path) => {
                Url::from_file_path(path).map_err(|()| anyhow!("{self} cannot be made a URL"))?
            }
            Self::Web(url) => url.clone(),
            Self::Bucket(_) => bail!(
                "hosts cannot read {self}; give the https:// URL that serves it with --mirror"
            ),
        };
        Ok(url.as_str().trim_end_matches('/').to_owned())
    }
}

/// Leaves out a URL's password.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(path) => path.display().fmt(f),
            Self::Web(url) | Self::Bucket(url) => {
                let mut url = url.clone();
                // A URL that cannot have a password has none to hide.
                let _ = url.set_password(None);
                f.write_str(url.as_str().trim_end_matches('/'))
            }
        }
    }
}
