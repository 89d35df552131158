//! What the status says about the lock and the hosts' packages.

use imprint_data::text::{count, name_some};
use imprint_fleet::status::FleetStatus;
use imprint_format::checkin::PackageReport;
use imprint_publish::clock;

/// The lock's age, and the hosts that have something to say about their packages.
pub fn summary(status: &FleetStatus<'_>) -> Vec<String> {
    let age = status.lock_updated.map(|time| {
        let age = clock::roughly(status.time.saturating_sub(time));
        format!("the lock was updated {age} ago")
    });
    let hosts_with = |what: &str, has: fn(&PackageReport) -> bool| {
        let hosts = status.hosts.iter();
        let hosts = hosts.filter(|host| host.report.is_some_and(|it| has(&it.packages)));
        let names: Vec<&str> = hosts.map(|host| host.name).collect();
        let number = count(names.len(), "host");
        (!names.is_empty())
            .then(|| format!("{number} ({}): {what}", name_some(&names, names.len())))
    };
    let lines = [
        age,
        hosts_with("packages outside the lock", |it| {
            !it.outside_lock.is_empty()
        }),
        hosts_with("replaced code is still running", |it| {
            !it.need_restart.is_empty()
        }),
    ];
    lines.into_iter().flatten().collect()
}

/// The rows of one host in detail.
pub fn fields(report: &PackageReport) -> Vec<(&'static str, String)> {
    let unlisted = report
        .outside_lock_count
        .saturating_sub(report.outside_lock.len());
    let outside = report.outside_lock.iter().cloned();
    let outside = outside.chain((unlisted > 0).then(|| format!("{unlisted} more")));
    let restarts = report
        .need_restart
        .iter()
        .map(|name| ("needs restart", name.clone()));
    outside
        .map(|it| ("outside lock", it))
        .chain(restarts)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_that_the_host_has_cut_says_how_much_is_missing() {
        let report = PackageReport {
            outside_lock: vec!["vim 9.0".into()],
            outside_lock_count: 3,
            need_restart: vec!["dbus".into()],
        };
        let rows = Vec::from_iter(
            fields(&report)
                .iter()
                .map(|(name, it)| format!("{name}: {it}")),
        );
        assert_eq!(
            rows,
            [
                "outside lock: vim 9.0",
                "outside lock: 2 more",
                "needs restart: dbus"
            ]
        );
    }
}
