//! How much to upload at once.
//!
//! Requests that share a slow line all crawl, until servers drop them and the lease cannot be
//! renewed. So each batch is what the line was seen to carry in a few seconds.

use std::time::Duration;

const FIRST_BATCH_BYTES: u64 = 8 << 20;
const BATCH_TIME: Duration = Duration::from_secs(10);
/// A short batch may have gone no further than a buffer, so its speed is trusted only this far.
const MAX_GROWTH: u64 = 8;

pub(super) struct Pace {
    batch_bytes: u64,
}

impl Default for Pace {
    fn default() -> Self {
        Self {
            batch_bytes: FIRST_BATCH_BYTES,
        }
    }
}

impl Pace {
    /// How many of the objects with these sizes to send next. It is at least one.
    pub(super) fn batch_length(&self, sizes: impl Iterator<Item = u64>) -> usize {
        let totals = sizes.scan(0, |total, size| {
            *total += size;
            Some(*total)
        });
        let fitting = totals.take_while(|total| *total <= self.batch_bytes);
        fitting.count().max(1)
    }

    /// Learns from a batch that has been sent.
    pub(super) fn record(&mut self, bytes: u64, took: Duration) {
        let in_time = u128::from(bytes) * BATCH_TIME.as_millis() / took.as_millis().max(1);
        let limit = self.batch_bytes.saturating_mul(MAX_GROWTH);
        self.batch_bytes = u64::try_from(in_time).unwrap_or(limit).clamp(1, limit);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many pieces of 4 MiB go at once, after some batches on a line of this speed.
    fn pieces_at_once(bytes_per_second: u64) -> usize {
        let mut pace = Pace::default();
        let mut length = 0;
        for _ in 0..4 {
            length = pace.batch_length(std::iter::repeat_n(4 << 20, 1000));
            let bytes = length as u64 * (4 << 20);
            pace.record(
                bytes,
                Duration::from_millis(bytes * 1000 / bytes_per_second),
            );
        }
        length
    }

    #[test]
    fn a_batch_is_what_the_line_carries_in_ten_seconds() {
        let speeds = [10_000, 1_250_000, 12_500_000, 1_250_000_000];
        assert_eq!(speeds.map(pieces_at_once), [1, 2, 29, 1000]);
    }
}
