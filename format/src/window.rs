//! The hours of the week in which a host may be disturbed.
//!
//! A window is open while the zone's wall clock shows one of its times. The builder works out the
//! zone's offsets, so a host needs no time zone data and no calendar.

use crate::encoding::is_default;
use serde::{Deserialize, Serialize};

const DAY: i64 = 24 * 3600;
/// 1970-01-01 was a Thursday.
const FIRST_WEEKDAY: i64 = 3;

/// Such as `Sat,Sun 02:00-05:00 Europe/Amsterdam`. Times and durations are in seconds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    /// As the site wrote it, for messages.
    pub text: String,
    /// The days on which it opens. Monday is the lowest bit.
    pub days: u8,
    /// Since midnight.
    pub start: u32,
    /// On the wall clock. It may reach into the next day.
    pub length: u32,
    /// How far the wall clock is ahead of UTC before the first of `changes`.
    pub offset: i32,
    /// Each later offset, with the time from which it holds. Oldest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub changes: Vec<(i64, i32)>,
}

impl Window {
    /// Whether the window is open at `time`.
    pub fn is_open(&self, time: u64) -> bool {
        self.next_open(time) == Some(time)
    }

    /// The first moment from `time` on at which the window is open. `None` if it has no days.
    pub fn next_open(&self, time: u64) -> Option<u64> {
        // The limit is far beyond any clock, and keeps the sums below from overflowing.
        let mut time = i64::try_from(time).ok().filter(|time| *time < 1 << 60)?;
        let mut offset = self.offset;
        for &(change, next_offset) in &self.changes {
            if time < change {
                let open = self.next_open_at_offset(time, offset)?;
                if open < change {
                    return u64::try_from(open).ok();
                }
                time = change.min(1 << 60);
            }
            offset = next_offset;
        }
        u64::try_from(self.next_open_at_offset(time, offset)?).ok()
    }

    fn next_open_at_offset(&self, time: i64, offset: i32) -> Option<i64> {
        let wall = time + i64::from(offset);
        let today = wall.div_euclid(DAY);
        // Yesterday's window may still be open.
        let start = (today - 1..=today + 7)
            .filter(|day| self.days >> (day + FIRST_WEEKDAY).rem_euclid(7) & 1 == 1)
            .map(|day| day * DAY + i64::from(self.start))
            .find(|start| wall < start + i64::from(self.length))?;
        Some(start.max(wall) - i64::from(offset))
    }
}
