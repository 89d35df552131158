//! `services:`.

use super::Overlay;
use imprint_data::typed::Spanned;
use schemars::JsonSchema;
use serde::Deserialize;

/// Whether a service is to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ServiceState {
    Running,
    Stopped,
}

resource! {
    /// A systemd unit or an init script.
    Service {
        /// The default is `running`.
        state: Option<ServiceState>,
        /// Whether it starts at boot. By default it does unless it is `stopped`.
        enabled: Option<bool>,
        /// Reloads it when one of these paths, or anything below one, changes.
        reload: Vec<Spanned<String>>,
        /// Restarts it when one of these paths, or anything below one, changes.
        restart: Vec<Spanned<String>>,
        /// `false` leaves it running when its package, or a library that it uses, is upgraded.
        restart_on_upgrade: Option<bool>,
        /// The source of a systemd unit to install for it.
        unit: Option<Spanned<String>>,
        /// The source of a script to install for it in `/etc/init.d`.
        init: Option<Spanned<String>>,
    }
}
