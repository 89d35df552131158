//! Times as seconds since 1970, and how people read them.

use jiff::Timestamp;

/// The current time.
pub fn now() -> u64 {
    seconds(std::time::SystemTime::now())
}

/// Converts a system time. One before 1970 becomes 0.
pub fn seconds(time: std::time::SystemTime) -> u64 {
    time.duration_since(std::time::UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs()
}

/// Formats a time in UTC, as RFC 3339 does.
pub fn timestamp(seconds: u64) -> String {
    let time = i64::try_from(seconds)
        .ok()
        .and_then(|seconds| Timestamp::from_second(seconds).ok());
    time.map_or_else(|| seconds.to_string(), |time| time.to_string())
}

/// Formats a duration in one unit, such as `45s`, `90m` or `3d`.
pub fn roughly(seconds: u64) -> String {
    match seconds {
        ..120 => format!("{seconds}s"),
        120..7200 => format!("{}m", seconds / 60),
        7200..172_800 => format!("{}h", seconds / 3600),
        _ => format!("{}d", seconds / 86_400),
    }
}
