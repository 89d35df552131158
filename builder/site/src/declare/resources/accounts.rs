//! `groups:` and `users:`.

use super::Overlay;
use super::StatedList;
use imprint_data::typed::{Data, Spanned};
use schemars::JsonSchema;
use serde::Deserialize;

resource!(Group {
    gid: Option<u32>,
    system: Option<bool>,
    absent: Option<bool>,
});

resource!(User {
    uid: Option<u32>,
    /// The primary group, by name or number.
    #[serde(alias = "gid")]
    group: Option<String>,
    /// All the further groups to be a member of.
    groups: StatedList,
    comment: Option<String>,
    home: Option<Spanned<String>>,
    shell: Option<Spanned<String>>,
    /// A hash, as `mkpasswd` or `openssl passwd -6` prints it.
    #[serde(alias = "password_hash")]
    password: Option<Data>,
    /// All the lines of `~/.ssh/authorized_keys`.
    ssh_keys: StatedList,
    system: Option<bool>,
    /// Removes the account. Its home folder stays.
    absent: Option<bool>,
});
