//! Package versions.

use imprint_format::catalogue::ArchiveKind;
use std::cmp::Ordering;

/// Whether `version` is the one that the site states, which may lack the epoch and the revision.
pub(super) fn is_stated(version: &str, stated: &str) -> bool {
    let (epoch, rest) = version.split_once(':').unwrap_or(("0", version));
    let (stated_epoch, stated) = stated.split_once(':').unwrap_or((epoch, stated));
    let upstream = rest.rsplit_once('-').map_or(rest, |(upstream, _)| upstream);
    epoch == stated_epoch && (stated == rest || stated == upstream)
}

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
    fn only_the_epoch_and_the_revision_may_be_left_out() {
        for (version, stated, expected) in [
            ("1:1.2-3", "1.2", true),
            ("1:1.2-3", "1.2-3", true),
            ("1:1.2-3", "1:1.2", true),
            ("1.2-3", "0:1.2-3", true),
            ("1.2", "1.2", true),
            ("1:1.2-3", "2:1.2", false),
            ("1.20-1", "1.2", false),
            ("1.2.1-1", "1.2", false),
            ("1.2-30", "1.2-3", false),
            ("1.2-beta-1", "1.2", false),
        ] {
            assert_eq!(is_stated(version, stated), expected, "{version} {stated}");
        }
    }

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
