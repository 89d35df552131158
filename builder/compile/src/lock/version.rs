//! Package versions.

use imprint_format::catalogue::ArchiveKind;
use std::cmp::Ordering;

pub(super) use imprint_format::package_version::is_stated;

/// In the package manager's own order.
pub(super) fn compare(kind: ArchiveKind, one: &str, other: &str) -> Ordering {
    match kind {
        ArchiveKind::Deb => {
            let parse = |text: &str| text.parse::<debversion::Version>().ok();
            parse(one).cmp(&parse(other))
        }
        ArchiveKind::Rpm => rpm_version::rpm_evr_compare(one, other),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_ordered_by_number_and_epoch() {
        for kind in [ArchiveKind::Deb, ArchiveKind::Rpm] {
            for (lower, higher) in [
                ("1.9-1", "1.10-1"),
                ("1.0~rc1-1", "1.0-1"),
                ("9-1", "1:1-1"),
                ("99999999999999999998-1", "99999999999999999999-1"),
            ] {
                assert_eq!(compare(kind, lower, higher), Ordering::Less, "{lower}");
            }
        }
    }
}
