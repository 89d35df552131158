//! Reboots of scratch hosts, which have a made-up `/proc` and a command that only takes a note.

use crate::server::answer;
use crate::support::*;
use crate::windows::{ROLE, at, closed, fleet_of, now, roll_out, seen};
use imprint_tests::Host;
use std::sync::Arc;

const WHEN_NEEDED: &str = "reboot: when_needed\n";
const BOOT_ID: &str = "proc/sys/kernel/random/boot_id";
const RUNNING_KERNEL: &str = "proc/sys/kernel/osrelease";
const FLAG: &str = "run/reboot-required";

fn make_bootable(host: &Host) {
    host.root.write(BOOT_ID, "boot");
    host.root
        .script("etc/imprint/reboot-command", &note("reboot"));
}

fn needs_reboot(host: &Host) {
    make_bootable(host);
    host.root.write(FLAG, "");
}

fn boot(host: &Host) {
    host.root.write(BOOT_ID, host.root.read(BOOT_ID) + "+");
    let _ = std::fs::remove_file(host.root.join(FLAG));
}

fn install_kernel(host: &Host, release: &str) {
    host.root
        .write(&format!("lib/modules/{release}/modules.dep"), "");
    host.root.write(&format!("boot/vmlinuz-{release}"), "");
}

fn reboots(host: &Host) -> bool {
    host.fetch(&["switch"]);
    ran(host).iter().any(|it| it == "reboot")
}

/// Polls each host, last first, and gives the numbers of those that reboot.
fn rebooting(hosts: &[Host]) -> Vec<usize> {
    let numbered = hosts.iter().enumerate().rev();
    let rebooting = numbered.filter(|(_, host)| reboots(host));
    rebooting.map(|(index, _)| index + 1).collect()
}

#[test]
fn by_default_a_host_only_reports_that_it_needs_a_reboot() {
    let (fleet, hosts, _server) = fleet_of(1, "", "");
    let host = &hosts[0];
    make_bootable(host);
    host.root.write(RUNNING_KERNEL, "6.1.0-9-amd64\n");
    install_kernel(host, "6.1.0-8-amd64");
    host.root.write("lib/modules/6.2.0-1-amd64/left-over", "");
    host.switch().never_says("reboot");

    install_kernel(host, "6.1.0-10-amd64");
    host.root.write(FLAG, "");
    host.root
        .write("run/reboot-required.pkgs", "libc6\ndbus\nlibc6\n");
    assert!(!reboots(host));
    let text = host.fetch(&["status"]).says("healthy");
    text.says("names libc6, dbus; kernel 6.1.0-10-amd64 is installed");
    host.fetch(&["status", "--prometheus"])
        .says("imprint_reboot_needed 1");
    host.fetch(&["switch", "--dry-run"])
        .says("would only report");
    assert_eq!(seen(&fleet, "web1")["state"], "current");
    fleet.imprint(&["status"]).says("reboot needed: web1");
    let metrics = fleet.imprint(&["status", "--prometheus"]);
    metrics.says("imprint_hosts_needing_reboot{fleet=\"test\"} 1");

    boot(host);
    host.root.write("run/systemd/container", "lxc");
    host.switch().never_says("reboot");
}

#[test]
fn a_host_is_healthy_only_once_all_its_checks_pass_on_the_new_boot() {
    let role = format!("{WHEN_NEEDED}checks: {{costly: {{run: 'test ! -e ill', poll: false}}}}");
    let (fleet, hosts, _server) = fleet_of(1, &role, "");
    let host = &hosts[0];
    needs_reboot(host);
    host.fetch(&["switch", "--dry-run"]).says("would reboot");
    assert!(ran(host).is_empty());
    assert_eq!([reboots(host), reboots(host)], [true, false]);
    assert_eq!(seen(&fleet, "web1")["state"], "pending");

    boot(host);
    assert_eq!(status(host)["outcome"], "pending");
    host.root.write("ill", "");
    host.fetch(&["switch"]).fails().says("costly");
    host.fetch(&["switch"]).fails();
    host.root.remove("ill");
    host.switch();
    assert_eq!(seen(&fleet, "web1")["state"], "current");
    host.fetch(&["log"])
        .says("rebooting")
        .says("the host is back");
}

#[test]
fn a_host_does_not_reboot_while_held_or_failed_or_outside_its_window() {
    let role = format!("{WHEN_NEEDED}checks: {{well: {{run: 'test ! -e ill'}}}}\n");
    let (fleet, hosts, _server) = fleet_of(1, &role, "");
    let host = &hosts[0];
    needs_reboot(host);
    host.fetch(&["hold", "busy"]).ok();
    assert!(!reboots(host));
    host.fetch(&["resume"]).ok();
    for file in ["ill", "etc/imprint/.ignore"] {
        host.root.write(file, "");
        assert!(!reboots(host), "{file}");
        host.root.remove(file);
    }
    assert!(!with_mirror_down(&fleet, || reboots(host)));
    publish(&fleet, &[(ROLE, &(role.clone() + &closed()))]);
    assert!(!reboots(host));
    assert_eq!(seen(&fleet, "web1")["state"], "scheduled");
    publish(&fleet, &[(ROLE, &role)]);
    // Without a command of its own, a tree that is not the running system has none.
    host.root.remove("etc/imprint/reboot-command");
    host.switch().says("needs a reboot");
    make_bootable(host);
    assert!(reboots(host));
}

#[test]
fn a_reboot_that_does_not_help_or_cannot_start_is_not_repeated() {
    let (_fleet, host) = site(&[(ROLE, WHEN_NEEDED)]);
    make_bootable(&host);
    host.root.write(RUNNING_KERNEL, "6.1.0-9-amd64");
    install_kernel(&host, "6.1.0-10-amd64");
    assert!(reboots(&host));
    boot(&host);
    assert!(!reboots(&host));
    host.fetch(&["switch"]).fails().says("has not helped");

    install_kernel(&host, "6.1.0-11-amd64");
    host.root
        .script("etc/imprint/reboot-command", &(note("reboot") + "; exit 4"));
    host.fetch(&["switch"]).fails().says("exit status 4");
    assert_eq!(ran(&host), ["reboot"]);
    assert!(!reboots(&host));
    make_bootable(&host);
    host.root.write(BOOT_ID, "boot+");
    host.fetch(&["switch", "--force"]).ok().says("rebooting");
    boot(&host);
    host.root.write(RUNNING_KERNEL, "6.1.0-11-amd64");
    host.switch().says("up to date");
}

#[test]
fn the_hosts_of_a_role_take_turns_and_a_sick_one_stops_the_rest() {
    let role = format!("{WHEN_NEEDED}checks: {{well: {{run: 'test ! -e ill'}}}}");
    let (_fleet, hosts, _server) = fleet_of(3, &role, "");
    hosts.iter().for_each(needs_reboot);
    assert_eq!(rebooting(&hosts), [3]);
    assert_eq!(rebooting(&hosts), [0; 0]);
    let waiting = hosts[0].fetch(&["status"]);
    waiting.says("waits for web3 of the role web, which is rebooting");
    boot(&hosts[2]);
    assert_eq!(rebooting(&hosts), [1]);
    boot(&hosts[0]);
    hosts[0].root.write("ill", "");
    hosts[0].fetch(&["switch"]).fails();
    hosts[1]
        .switch()
        .says("web1 of the role web, which is failing");
    hosts[0].fetch(&["hold", "looking"]).ok();
    hosts[0].fetch(&["switch"]);
    assert!(!reboots(&hosts[1]));
    hosts[0].fetch(&["resume"]).ok();
    hosts[0].root.remove("ill");
    hosts[0].switch();
    assert_eq!(rebooting(&hosts), [2]);
}

#[test]
fn hosts_that_poll_at_the_same_moment_keep_to_the_limit() {
    for (limit, expected) in [("", 1), ("max_unavailable: 2", 2)] {
        let (_fleet, hosts, _server) = fleet_of(6, &format!("{WHEN_NEEDED}{limit}"), "");
        hosts.iter().for_each(needs_reboot);
        let mut count = 0;
        for _ in 0..3 {
            std::thread::scope(|threads| {
                let polls = hosts.iter().map(|host| threads.spawn(|| reboots(host)));
                for poll in Vec::from_iter(polls) {
                    count += usize::from(poll.join().unwrap());
                }
            });
        }
        assert_eq!(count, expected, "{limit}");
    }
}

#[test]
fn a_round_of_polls_takes_a_few_requests_for_each_host() {
    let (_fleet, hosts, server) = fleet_of(9, WHEN_NEEDED, "");
    let reads_in_a_round = || {
        server.take_requests();
        rebooting(&hosts);
        let requests = server.take_requests();
        requests.iter().filter(|it| it.starts_with("GET")).count()
    };
    assert_eq!(reads_in_a_round(), 0);
    hosts.iter().for_each(needs_reboot);
    rebooting(&hosts);
    let reads = reads_in_a_round();
    assert!((1..=2 * hosts.len()).contains(&reads), "{reads}");
}

#[test]
fn no_host_reboots_unless_its_claim_and_all_its_peers_can_be_read() {
    let (fleet, hosts, server) = fleet_of(2, WHEN_NEEDED, "");
    let host = &hosts[0];
    needs_reboot(host);
    for status in ["500 Broken", "200 Dropped"] {
        server.intercept(Some(Arc::new(move |_, body, stream| {
            answer(stream, status, body)
        })));
        assert!(!reboots(host), "{status}");
    }
    server.intercept(None);
    publish(&fleet, &[("hosts/web3.yml", "roles: [web]")]);
    host.switch().says("web3 of the role web, which is silent");

    // A revoked host reports under another name, which the next build tells the others.
    let settings = fleet.site.read("imprint.yml") + "  silence: {web3: forever}";
    publish(&fleet, &[("imprint.yml", &settings)]);
    fleet.imprint(&["revoke", "web2"]).ok();
    fleet.build();
    host.switch().says("web2 of the role web, which is silent");
    fleet.enroll("web2").switch();
    assert!(reboots(host));
}

#[test]
#[ignore = "needs faketime"]
fn a_host_that_never_comes_back_stops_the_rest_for_good() {
    let (_fleet, hosts, _server) = fleet_of(2, &(closed() + WHEN_NEEDED), "");
    hosts.iter().for_each(needs_reboot);
    let opens = status(&hosts[0])["scheduled"]["at"].as_u64().unwrap();
    assert!(opens > now());
    at(opens - 60, &hosts[1], &["switch"]).says("the reboot is scheduled");
    at(opens, &hosts[0], &["switch"]).says("rebooting");
    at(opens + 60, &hosts[1], &["switch"]).says("which is rebooting");
    at(opens + 86_400, &hosts[1], &["switch"]).says("which is silent");
    assert!(ran(&hosts[1]).is_empty());
}

#[test]
fn a_rollout_waits_for_the_canary_to_come_back_from_its_reboot() {
    let (fleet, hosts, _server) = fleet_of(2, WHEN_NEEDED, "");
    hosts.iter().for_each(make_bootable);
    let step = "steps: {patch: {run: 'mkdir -p run; touch run/reboot-required'}}";
    fleet.site.write(ROLE, format!("{WHEN_NEEDED}{step}"));
    let poll = || drop(rebooting(&hosts));
    let (passed, said) = roll_out(&fleet, &["--timeout", "3s"], poll);
    assert!(!passed && said.contains("web1: rebooting"), "{said}");
    assert_eq!(generation(&hosts[1]), 1);
    boot(&hosts[0]);
    let (passed, said) = roll_out(&fleet, &["--timeout", "1m"], || {
        for number in rebooting(&hosts) {
            boot(&hosts[number - 1]);
        }
    });
    assert!(passed, "{said}");
    assert_eq!(hosts[1].root.read(BOOT_ID), "boot+");
}
