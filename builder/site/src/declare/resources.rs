//! The bodies of declarations. Every field is optional, since a later layer may set just one.

use imprint_data::typed::{Data, Duration, Mode, Shell, Spanned};
use schemars::JsonSchema;
use serde::Deserialize;

/// Lays a later layer's declaration over an earlier one's: values replace and lists append.
pub trait Overlay: Clone + Default {
    fn overlay(&mut self, later: &Self);
}

impl<T: Clone> Overlay for Option<T> {
    fn overlay(&mut self, later: &Self) {
        if later.is_some() {
            self.clone_from(later);
        }
    }
}

impl<T: Clone> Overlay for Vec<T> {
    fn overlay(&mut self, later: &Self) {
        self.extend_from_slice(later);
    }
}

/// A list for which saying "none" differs from saying nothing.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(from = "Vec<String>")]
#[schemars(inline)]
pub struct StatedList(pub Option<Vec<String>>);

impl From<Vec<String>> for StatedList {
    fn from(items: Vec<String>) -> Self {
        Self(Some(items))
    }
}

impl Overlay for StatedList {
    fn overlay(&mut self, later: &Self) {
        if let Some(later) = &later.0 {
            self.0.get_or_insert_default().overlay(later);
        }
    }
}

macro_rules! resource {
    ($name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty,)* }) => {
        #[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $($(#[$attribute])* pub $field: $type,)*
        }

        impl Overlay for $name {
            fn overlay(&mut self, later: &Self) {
                $(self.$field.overlay(&later.$field);)*
            }
        }
    };
}

resource!(Package {
    /// The exact version, as the package manager spells it.
    version: Option<String>,
    absent: Option<bool>,
});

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

resource!(File {
    /// A file of a layer's folder, looked for in the most specific layer first. `.j2` makes it a template.
    source: Option<Spanned<String>>,
    /// The file's text.
    content: Option<Data>,
    /// Makes it a symlink to this.
    link: Option<String>,
    /// Adds `source` or `content` to the end of the file, as a `.part` does.
    append: Option<bool>,
    /// Takes `source` as it is, whatever its name ends in.
    verbatim: Option<bool>,
    absent: Option<bool>,
    mode: Option<Mode>,
    /// A user, or `user:group`.
    owner: Option<String>,
    group: Option<String>,
    /// A command that must accept the new files before they go live. `{}` is this one.
    validate: Option<Shell>,
    /// In place before accounts and packages.
    early: Option<bool>,
    /// Stays on the host when it is no longer declared.
    keep: Option<bool>,
});

resource!(Dir {
    /// A folder of a layer to fill it from, under the rules of `root/`.
    source: Option<Spanned<String>>,
    /// Takes the files of `source` as they are, whatever their names end in.
    verbatim: Option<bool>,
    /// The mode of this folder and of those from `source`.
    mode: Option<Mode>,
    /// The mode of the files from `source`.
    file_mode: Option<Mode>,
    /// A user, or `user:group`. It owns what comes from `source` too.
    owner: Option<String>,
    group: Option<String>,
    /// The folder holds only what the site gives it, and changes in one exchange.
    atomic: Option<bool>,
    /// In place before accounts and packages.
    early: Option<bool>,
    /// Stays on the host, with its files, when it is no longer declared.
    keep: Option<bool>,
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ServiceState {
    Running,
    Stopped,
}

resource!(Service {
    /// The default is `running`.
    state: Option<ServiceState>,
    /// Whether it starts at boot. By default it does unless it is `stopped`.
    enabled: Option<bool>,
    /// Reloads it when one of these paths, or anything below one, changes.
    reload: Vec<Spanned<String>>,
    /// Restarts it when one of these paths, or anything below one, changes.
    restart: Vec<Spanned<String>>,
    /// The source of a systemd unit to install for it.
    unit: Option<Spanned<String>>,
    /// The source of a script to install for it in `/etc/init.d`.
    init: Option<Spanned<String>>,
});

resource!(Crontab {
    /// The template, if it is not `cron.NAME`.
    source: Option<Spanned<String>>,
    absent: Option<bool>,
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// Before the new files go live.
    StartLoad,
    /// After they have.
    PostLoad,
}

resource!(Step {
    /// A shell command.
    run: Option<Shell>,
    /// `shell`, `packages`, or the name of an executable in the site's `types/` folder.
    r#type: Option<Spanned<String>>,
    /// What the type's executable gets on standard input: text as it is, anything else as JSON.
    data: Option<Data>,
    /// A file or template of a layer, in place of `data`.
    source: Option<Spanned<String>>,
    /// The working directory.
    directory: Option<Spanned<String>>,
    /// Runs it when one of these paths, or anything below one, changes. Without any, it runs when it is new or has changed.
    on_change: Vec<Spanned<String>>,
    /// Never again after it has completed on a host.
    once: Option<bool>,
    /// `true` or `false`, or a shell command that must succeed for the step to run.
    when: Option<Shell>,
    /// The limit on running, and on waiting for other hosts before an alert.
    timeout: Option<Duration>,
    /// Steps of this host that must wait for it.
    before: Vec<Spanned<String>>,
    /// Steps to wait for: `NAME` on this host, or `ROLE/NAME` on every host of that role.
    after: Vec<Spanned<String>>,
    /// The default is `post_load`.
    stage: Option<Stage>,
    absent: Option<bool>,
});

resource!(Check {
    /// A shell command that succeeds when the host is well.
    run: Option<Shell>,
    /// Further tries after the first. The default is 0.
    retries: Option<u32>,
    /// The pause between tries. The default is 1s.
    interval: Option<Duration>,
    /// The limit on each try. The default is 1m.
    timeout: Option<Duration>,
    absent: Option<bool>,
});

resource!(Need {
    /// The fewest hosts. This role's steps wait until so many are healthy. The default is 1.
    min: Option<usize>,
    max: Option<usize>,
});
