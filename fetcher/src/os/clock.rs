//! Times as seconds since 1970, and as people read them.

use std::time::{Duration, SystemTime};

pub fn since_epoch() -> Duration {
    SystemTime::now()
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default()
}

pub fn now() -> u64 {
    since_epoch().as_secs()
}

pub fn show(time: u64) -> String {
    let stamp = i64::try_from(time)
        .ok()
        .and_then(|seconds| jiff::Timestamp::from_second(seconds).ok());
    stamp.map_or_else(|| time.to_string(), |stamp| stamp.to_string())
}

/// A date that is given in days since 1970.
pub fn show_day(days: u64) -> String {
    show(days.saturating_mul(24 * 60 * 60)).replace("T00:00:00Z", "")
}
