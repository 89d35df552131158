//! What a host remembers of users and groups, which its account files cannot say.

mod undo;

pub use undo::FormerField;

use super::undo::UndoLog;

use imprint_format::is_default;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AccountRecords {
    #[serde(skip_serializing_if = "is_default")]
    pub undo: UndoLog<FormerField>,
    /// Each local user that the site has declared at some time.
    #[serde(skip_serializing_if = "is_default")]
    pub users: BTreeMap<String, UserRecord>,
    /// The ids that imprint has taken from accounts. Their files may well be there still.
    #[serde(skip_serializing_if = "is_default")]
    pub retired: Vec<Retired>,
    /// The entry of each name that a directory service has answered for.
    #[serde(skip_serializing_if = "is_default")]
    pub directory: ByKind<Vec<String>>,
    /// The people whose access a release has ended, with its environment. They stay out even if the
    /// host switches back to a generation that declares them.
    #[serde(skip_serializing_if = "is_default")]
    pub locked_out: BTreeMap<String, String>,
    /// Someone is no longer locked out, and has yet to be let in.
    #[serde(skip_serializing_if = "is_default")]
    pub reopening: bool,
    /// Something is declared absent, and is removed once the checks have passed.
    #[serde(skip_serializing_if = "is_default")]
    pub removing: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    User,
    Group,
}

/// Something for each name of each kind.
pub type ByKind<T> = BTreeMap<Kind, BTreeMap<String, T>>;

/// A user or a group.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Account {
    pub kind: Kind,
    pub name: String,
}

/// One thing that can be said of an account. A group has only an id.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Field {
    /// An account without one does not exist.
    Id,
    /// The gid of a user's primary group.
    Group,
    Comment,
    Home,
    Shell,
    Password,
    /// The day on which the password was last changed, or 0 if the user has to change it.
    PasswordDate,
    /// The least and greatest age of the password, and the days of warning and of grace, as in `/etc/shadow`.
    Ageing,
    /// In days since 1970, or empty for never.
    Expiry,
    /// It has a value, which is empty, while the user is a member of this further group.
    Member(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct UserRecord {
    /// imprint made the account.
    #[serde(skip_serializing_if = "is_default")]
    pub made: bool,
    /// The further groups that the user had before imprint came.
    #[serde(skip_serializing_if = "is_default")]
    pub own_groups: BTreeSet<String>,
    /// Those that the site has given since.
    #[serde(skip_serializing_if = "is_default")]
    pub given_groups: BTreeSet<String>,
    /// Where the site has given a user who was there before another primary group.
    #[serde(skip_serializing_if = "is_default")]
    pub primary_group: Option<PrimaryGroup>,
    /// The expiry date that the account had, while imprint has it expired.
    #[serde(skip_serializing_if = "is_default")]
    pub expiry_before: Option<String>,
}

/// The gid that a user had before imprint came, and the one that the site has given since.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PrimaryGroup {
    pub own: String,
    pub given: String,
}

/// An id that an account has had.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retired {
    #[serde(flatten)]
    pub account: Account,
    pub id: u32,
    /// The account lost it because the host went back to before it got it, or repaired drift.
    #[serde(default, skip_serializing_if = "is_default")]
    pub undone: bool,
    /// Another name had the same id, as `toor` has root's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub shared: bool,
}

impl Account {
    pub fn user(name: &str) -> Self {
        Self {
            kind: Kind::User,
            name: name.to_owned(),
        }
    }

    pub fn group(name: &str) -> Self {
        Self {
            kind: Kind::Group,
            name: name.to_owned(),
        }
    }
}

impl AccountRecords {
    /// Whether the accounts may differ from what the current generation should give.
    pub fn are_unsettled(&self) -> bool {
        self.reopening || self.undo.is_leaving()
    }

    /// The id that `account` had when it was removed.
    pub fn retired_id(&self, account: &Account) -> Option<u32> {
        self.retired
            .iter()
            .rfind(|it| it.account == *account)
            .map(|it| it.id)
    }

    pub fn retire(&mut self, retired: Retired) {
        self.retired
            .retain(|it| it.account != retired.account || it.id != retired.id);
        self.retired.push(retired);
    }

    /// What a directory service has once said of `account`.
    pub fn directory_entry(&self, account: &Account) -> Option<&Vec<String>> {
        self.directory.get(&account.kind)?.get(&account.name)
    }
}
