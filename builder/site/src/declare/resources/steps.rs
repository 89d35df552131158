//! `steps:`, and the `needs:` that they wait for.

use super::Overlay;
use imprint_data::typed::{Data, Duration, Shell, Spanned};
use schemars::JsonSchema;
use serde::Deserialize;

/// When in a switch a step runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// Before the new files go live.
    StartLoad,
    /// After they have.
    PostLoad,
}

resource! {
    /// Work that runs during a switch.
    Step {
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
        /// Once it has started, a host does not switch back, and a rollback across it takes `--force`.
        irreversible: Option<bool>,
        /// The names that it has had: `NAME` in this role, `ROLE/NAME`, or `/NAME` outside roles. It keeps their history.
        renamed_from: Vec<String>,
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
    }
}

resource! {
    /// How many hosts must hold another role.
    Need {
        /// The fewest hosts. This role's steps wait until so many are healthy. The default is 1.
        min: Option<usize>,
        max: Option<usize>,
    }
}
