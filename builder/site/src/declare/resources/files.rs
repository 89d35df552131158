//! `files:`, `dirs:` and `crontabs:`.

use super::Overlay;
use imprint_data::typed::{Data, Mode, Shell, Spanned};
use schemars::JsonSchema;
use serde::Deserialize;

resource! {
    /// A file or symlink.
    File {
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
    }
}

impl File {
    /// A file with nothing stated but where its content comes from.
    pub fn from_source(source: Spanned<String>) -> Self {
        Self {
            source: Some(source),
            ..Self::default()
        }
    }
}

resource! {
    /// A folder.
    Dir {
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
    }
}

resource! {
    /// A file in `/etc/cron.d`.
    Crontab {
        /// The template, if it is not `cron.NAME`.
        source: Option<Spanned<String>>,
        absent: Option<bool>,
    }
}
