//! What a version that the site states stands for. The lock and the host have to agree on it.

/// Whether `version` is the one that the site states, which may lack the epoch and the revision.
pub fn is_stated(version: &str, stated: &str) -> bool {
    let (epoch, rest) = version.split_once(':').unwrap_or(("0", version));
    let (stated_epoch, stated) = stated.split_once(':').unwrap_or((epoch, stated));
    let upstream = rest.rsplit_once('-').map_or(rest, |(upstream, _)| upstream);
    epoch == stated_epoch && (stated == rest || stated == upstream)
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
}
