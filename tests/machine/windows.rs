//! Packages of a release that waits for its window.

use crate::ROLE;
use crate::tiny::PackageHost;
use std::time::SystemTime;

const IMPRINT: &str = "imprint -C /shared/site --key /shared/site.key";
const REPOSITORY: &str =
    "repositories: {tiny2: {url: 'file:/srv/tiny', suites: [./], trusted: true}}";

#[test]
#[ignore = "needs root and the container's tree"]
fn locked_packages_are_downloaded_before_the_window() {
    let host = PackageHost::new("apt");
    host.switch_to("files: {/etc/first: {content: x}}").ok();
    let hour = (SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() / 3600 + 3) % 24;
    let role = format!("packages: [tool]\nwindow: {hour}:00-{hour}:30 UTC\nswitch: in_window");
    let site = &host.machine.fleet.site;
    site.write("hosts/web1.yml", "os: debian/12\nroles: [web]")
        .write("os/debian/12/init.yml", REPOSITORY)
        .write(ROLE, role);
    host.sh(&format!(
        "offer tool 1.0; {IMPRINT} lock; {IMPRINT} build --to /shared/mirror; rm -r /srv/tiny"
    ))
    .ok();
    host.sh("fetch switch").ok().says("the switch is scheduled");
    host.expect("tool", "-");
    host.sh("rm -r /shared/mirror/objects; fetch switch --force")
        .ok();
    host.expect("tool", "1.0");
}
