//! What one path holds.

use imprint_format::Digest;
use serde::{Deserialize, Serialize};

/// The kind of a path, and its content.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    #[default]
    Absent,
    File(Digest),
    Symlink(String),
    Directory,
    /// A device, socket or pipe.
    Special,
}

/// Mode and owner.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "[u32; 3]", into = "[u32; 3]")]
pub struct Attrs {
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
}

impl Attrs {
    /// Whether someone who may not read a file with the attributes `other` may read one with these.
    pub fn reveals_more_than(self, other: Self) -> bool {
        let others_read = |attrs: Self| attrs.mode & 0o004 != 0;
        let reading_group = |attrs: Self| (attrs.mode & 0o040 != 0).then_some(attrs.gid);
        let has_new_group =
            reading_group(self).is_some_and(|gid| reading_group(other) != Some(gid));
        let has_new_owner = self.uid != other.uid && self.uid != 0;
        !others_read(other) && (others_read(self) || has_new_group || has_new_owner)
    }
}

impl From<[u32; 3]> for Attrs {
    fn from([mode, uid, gid]: [u32; 3]) -> Self {
        Self { mode, uid, gid }
    }
}

impl From<Attrs> for [u32; 3] {
    fn from(attrs: Attrs) -> Self {
        [attrs.mode, attrs.uid, attrs.gid]
    }
}

/// Extended attributes, ACLs and SELinux labels among them.
pub type Xattrs = Vec<(String, Vec<u8>)>;

/// All that imprint compares of a path.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    pub body: Body,
    pub attrs: Attrs,
}

impl Node {
    pub fn is_absent(&self) -> bool {
        self.body == Body::Absent
    }

    pub fn is_directory(&self) -> bool {
        self.body == Body::Directory
    }

    pub fn digest(&self) -> Option<Digest> {
        match self.body {
            Body::File(digest) => Some(digest),
            _ => None,
        }
    }

    /// Whether this is the same kind of thing as `body`.
    pub fn has_kind_of(&self, body: &Body) -> bool {
        std::mem::discriminant(&self.body) == std::mem::discriminant(body)
    }
}
