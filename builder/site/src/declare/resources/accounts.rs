//! `groups:` and `users:`.

use super::OptionalList;
use super::Overlay;
use imprint_data::typed::{Data, Spanned};
use schemars::JsonSchema;
use serde::Deserialize;

resource! {
    /// A group to create or remove.
    Group {
        gid: Option<u32>,
        system: Option<bool>,
        absent: Option<bool>,
    }
}

resource! {
    /// An account to create or remove.
    User {
        uid: Option<u32>,
        /// The primary group, by name or number.
        #[serde(alias = "gid")]
        group: Option<String>,
        /// All the further groups to be a member of.
        groups: OptionalList,
        comment: Option<String>,
        home: Option<Spanned<String>>,
        shell: Option<Spanned<String>>,
        /// A hash, as `mkpasswd` or `openssl passwd -6` prints it.
        #[serde(alias = "password_hash")]
        password: Option<Data>,
        /// All the lines of `~/.ssh/authorized_keys`.
        ssh_keys: OptionalList,
        system: Option<bool>,
        /// Removes the account. Its home folder stays.
        absent: Option<bool>,
    }
}
