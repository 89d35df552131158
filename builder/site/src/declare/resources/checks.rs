//! `checks:`.

use super::Overlay;
use imprint_data::typed::{Duration, Shell};
use schemars::JsonSchema;
use serde::Deserialize;

resource! {
    /// A command that shows whether the host is well.
    Check {
        /// A shell command that succeeds when the host is well.
        run: Option<Shell>,
        /// Further tries after the first. The default is 0.
        retries: Option<u32>,
        /// The pause between tries. The default is 1s.
        interval: Option<Duration>,
        /// The limit on each try. The default is 1m.
        timeout: Option<Duration>,
        /// `false` for a costly check, which then runs only after a change.
        poll: Option<bool>,
        absent: Option<bool>,
    }
}
