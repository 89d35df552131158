//! Paths that are safe to join to a root.

use crate::FormatError;
use crate::encoding::serde_as_text;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

const MAX_PATH_BYTES: usize = 4000;
const MAX_NAME_BYTES: usize = 255;
const SYSTEM_FOLDERS: &str = "/bin /boot /dev /etc /etc/cron.d /etc/init.d /etc/ssh /etc/sudoers.d /etc/systemd \
    /etc/systemd/system /home /lib /lib64 /media /mnt /opt /proc /root /root/.ssh /run /sbin /srv /sys /tmp /usr \
    /usr/bin /usr/lib /usr/lib64 /usr/local /usr/local/bin /usr/local/etc /usr/local/lib /usr/local/sbin \
    /usr/local/share /usr/sbin /usr/share /var /var/cache /var/lib /var/log /var/run /var/spool /var/tmp";

/// An absolute path below `/`, with no empty, `.` or `..` part and no control character.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostPath(Arc<str>);

impl HostPath {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The path without its leading slash.
    pub fn relative(&self) -> &str {
        &self.0[1..]
    }

    pub fn file_name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    /// The folders above this path, nearest first, without `/` itself.
    pub fn ancestors(&self) -> impl Iterator<Item = &str> {
        self.0
            .rmatch_indices('/')
            .filter(|(at, _)| *at > 0)
            .map(|(at, _)| &self.0[..at])
    }

    pub fn parent(&self) -> Option<HostPath> {
        self.ancestors().next().map(|parent| Self(parent.into()))
    }

    pub fn join(&self, relative: &str) -> Result<HostPath, FormatError> {
        format!("{self}/{relative}").parse()
    }

    /// A role may declare such a folder to set its mode. That does not make it the role's to wipe.
    pub fn is_system_folder(&self) -> bool {
        SYSTEM_FOLDERS
            .split_whitespace()
            .any(|folder| folder == self.as_str())
    }

    /// Whether this is `folder` or lies below it.
    pub fn is_within(&self, folder: &HostPath) -> bool {
        is_within(self.as_str(), folder.as_str())
    }
}

/// Whether `path` is `folder` or lies below it.
pub fn is_within(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Checks a path that is to stay below the folder that it is joined to.
pub(crate) fn check_relative(path: &str) -> Result<(), &'static str> {
    if path.len() > MAX_PATH_BYTES {
        return Err("it is longer than 4000 bytes");
    }
    if path.bytes().any(|byte| byte.is_ascii_control()) {
        return Err("it holds a control character");
    }
    path.split('/').try_for_each(|name| match name {
        "" => Err("it has an empty part"),
        "." | ".." => Err("it has a `.` or `..` part"),
        _ if name.len() > MAX_NAME_BYTES => Err("it has a name longer than 255 bytes"),
        _ => Ok(()),
    })
}

impl FromStr for HostPath {
    type Err = FormatError;
    fn from_str(text: &str) -> Result<Self, FormatError> {
        text.strip_prefix('/')
            .ok_or("it does not start with `/`")
            .and_then(check_relative)
            .map(|()| Self(text.into()))
            .map_err(|why| FormatError::malformed("path", format!("{text:?}: {why}")))
    }
}

impl fmt::Display for HostPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl fmt::Debug for HostPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}

impl From<HostPath> for Arc<str> {
    fn from(path: HostPath) -> Self {
        path.0
    }
}

impl std::borrow::Borrow<str> for HostPath {
    fn borrow(&self) -> &str {
        &self.0
    }
}

serde_as_text!(HostPath);
