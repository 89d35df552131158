//! `imprint.yml`.

mod fleet;
mod lock;

pub use fleet::{CheckinSettings, CheckinUrl, HostLimit, RolloutSettings, Wave, checkin_address};
pub use lock::LockSettings;

use crate::layer::{unreadable, within_site};
use crate::layout::LayoutKind;
use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use imprint_data::typed::{self, Duration, Spanned};
use schemars::JsonSchema;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::Path;

/// The environment variable that can hold the text of a key file. No program that imprint starts
/// is given it.
pub const KEY_VARIABLE: &str = "IMPRINT_KEY";

const FILE_NAMES: [&str; 2] = ["imprint.yml", "imprint.yaml"];

/// The settings of an imprint site.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The fleet's name. Hosts refuse the releases of any other fleet.
    pub name: Option<String>,
    /// How the tree is laid out. Without it, the layout is recognised from the files.
    pub(crate) layout: Option<LayoutKind>,
    /// The layers, from general to specific, as path patterns over a host's facts.
    pub(crate) hierarchy: Option<Vec<Spanned<String>>>,
    /// In a Hiera tree, the key that lists a host's roles: `roles` by default, else `classes`.
    pub(crate) roles_key: Option<String>,
    /// The folder or URL that commands use when they are given no `--mirror` or `--to`.
    pub mirror: Option<String>,
    /// How long hosts accept a published head. The default is 30d.
    pub expires: Option<Duration>,
    /// When hosts look for a new release.
    pub(crate) poll: Poll,
    /// How long a script or step may run. The default is 30m.
    pub(crate) script_timeout: Option<Duration>,
    /// The `fetch` binary that hosts are to run: a file of the site for each platform, such as `x86_64-linux`.
    pub fetchers: BTreeMap<String, Spanned<String>>,
    pub checkin: CheckinSettings,
    pub rollout: RolloutSettings,
    pub lock: LockSettings,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Poll {
    /// The default is 5m.
    pub every: Option<Duration>,
    /// Each host waits its own fixed part of this, to spread the load. The default is `every`.
    pub splay: Option<Duration>,
    /// How often to run every script again, changed or not. The default is never.
    pub rerun: Option<Duration>,
}

impl Settings {
    /// Reads `imprint.yml` or `imprint.yaml`. Without either, all settings are the defaults.
    pub fn read(root: &Path) -> Result<Self, Diagnostics> {
        match FILE_NAMES.map(|name| root.join(name).exists()) {
            [false, false] => Ok(Self::default()),
            [true, true] => Err(Diagnostic::error("imprint.yaml exists too; keep one")
                .in_file(FILE_NAMES[0])
                .into()),
            [yml, _] => {
                let name = FILE_NAMES[usize::from(!yml)];
                let root = root.canonicalize().map_err(|why| unreadable(name, &why))?;
                within_site(&root, name)?;
                typed::read(&root, name)
            }
        }
    }

    /// The settings that every bundle carries, except for the `fetch` binaries.
    pub fn for_hosts(&self) -> imprint_format::bundle::Settings {
        let poll_every = self.poll.every.map_or(5 * 60, Duration::seconds).max(1);
        imprint_format::bundle::Settings {
            poll_every,
            poll_splay: self.poll.splay.map_or(poll_every, Duration::seconds),
            rerun_every: self.poll.rerun.map(Duration::seconds),
            script_timeout: self.script_timeout.map_or(30 * 60, Duration::seconds),
            checkin: self.checkin.address(),
            checkin_output: self.checkin.output,
            fetchers: BTreeMap::new(),
            maintenance: None,
        }
    }
}
