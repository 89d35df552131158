//! Whether the site gives anybody a way to log in to a host.

use crate::assemble::Host;
use crate::render::PLACEHOLDER;
use imprint_format::HostPath;
use imprint_format::action::User;
use imprint_format::bundle::Scope;
use imprint_format::entry::{Entry, EntryKind};

/// How the names of OpenSSH's key types begin.
const KEY_TYPES: [&str; 5] = ["ssh-", "ecdsa-sha2-", "rsa-sha2-", "sk-", "webauthn-sk-"];

/// The `authorized_keys` files that a host gets as plain files, and that let somebody in.
#[derive(Default)]
pub(crate) struct KeyFiles(Vec<HostPath>);

impl KeyFiles {
    pub(crate) fn of(host: &Host) -> Self {
        let mut found = Self::default();
        for item in host.scopes.iter().flat_map(|scope| scope.files.iter()) {
            // A file that cannot be read is reported when it is packed.
            if let Some(entry) = item.entry().filter(|entry| home_of(entry).is_some())
                && let Ok(bytes) = item.body.read()
            {
                found.add(entry, &bytes);
            }
        }
        found
    }

    /// Adds `entry`, if it is such a file.
    pub(crate) fn add(&mut self, entry: &Entry, bytes: &[u8]) {
        if home_of(entry).is_some() && String::from_utf8_lossy(bytes).lines().any(opens_a_shell) {
            self.0.push(entry.path.clone());
        }
    }

    /// Whether these files, or the users of `scopes`, give a login.
    pub(crate) fn give_login<'a>(&self, scopes: impl IntoIterator<Item = &'a Scope>) -> bool {
        let users: Vec<&User> = scopes.into_iter().flat_map(|it| &it.users).collect();
        let is_of_barred_user = |file: &HostPath| {
            users
                .iter()
                .any(|user| is_barred(user) && home(file) == Some(&home_folder(user)))
        };
        users.iter().any(|user| can_log_in(user))
            || self.0.iter().any(|file| !is_of_barred_user(file))
    }
}

/// Whether the site gives `host` a login.
pub(crate) fn has_login(host: &Host) -> bool {
    KeyFiles::of(host).give_login(host.scopes.iter().map(|scope| &scope.actions))
}

fn can_log_in(user: &User) -> bool {
    let has_key = user.ssh_keys.iter().flatten().any(|it| opens_a_shell(it));
    // A hash that starts with `!` or `*` is locked. Without a key, a secret is taken to be usable.
    let has_password = user
        .password
        .as_ref()
        .is_some_and(|hash| hash.starts_with('$') || hash.starts_with(PLACEHOLDER));
    (has_key || has_password) && !is_barred(user)
}

fn is_barred(user: &User) -> bool {
    let shell = user.shell.as_ref().map(HostPath::file_name);
    user.absent || matches!(shell, Some("nologin" | "false" | "true" | "git-shell"))
}

/// Whether a line of `authorized_keys` is a key that is not tied to one command.
fn opens_a_shell(line: &str) -> bool {
    // Without a key, a secret is taken to be usable.
    let is_secret = line.contains(PLACEHOLDER);
    let line = line.trim().to_ascii_lowercase();
    // The type is followed by the key itself. Anything else, such as the name of a key file, lets nobody in.
    let mut words = line.split_whitespace();
    let is_key =
        words.any(|word| KEY_TYPES.iter().any(|it| word.starts_with(it))) && words.next().is_some();
    let is_forced = line.starts_with("command=\"") || line.contains(",command=\"");
    (is_key || is_secret) && !line.starts_with('#') && !is_forced
}

fn home_folder(user: &User) -> String {
    match &user.home {
        Some(home) => home.to_string(),
        None if user.name == "root" => "/root".to_owned(),
        None => format!("/home/{}", user.name),
    }
}

fn home_of(entry: &Entry) -> Option<&str> {
    home(&entry.path).filter(|_| matches!(entry.kind, EntryKind::File | EntryKind::Append))
}

/// The home folder whose `authorized_keys` is at `path`.
fn home(path: &HostPath) -> Option<&str> {
    path.as_str().strip_suffix("/.ssh/authorized_keys")
}
