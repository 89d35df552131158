//! What Nagios and node_exporter make of imprint's output.

use crate::support::{Scenario, fleet_of, wait_until};
use imprint_tests::{Run, free_port};
use std::process::{Command, Stdio};

#[test]
fn wrong_usage_is_unknown_to_nagios_and_not_critical() {
    let fleet = fleet_of(1);
    for arguments in [
        &["status", "--nagios", "--no-such-option"][..],
        &["status", "--no-such-option", "--nagios"],
        &["status", "--nagios", "--mirror"],
        &["status", "--nagios", "--json"],
        &["status", "--nagios=yes"],
        &["stauts", "--nagios"],
    ] {
        let said = fleet.imprint(arguments).exits(3).stdout;
        assert!(
            said.starts_with("IMPRINT UNKNOWN - ") && said.lines().count() == 1,
            "{said}"
        );
    }
    fleet.imprint(&["status", "--nagios", "--help"]).ok();
    fleet.imprint(&["status", "--no-such-option"]).exits(2);
}

#[test]
#[ignore = "needs prometheus-node-exporter and curl"]
fn node_exporter_loads_the_metrics_of_a_host_and_of_the_fleet_together() {
    let fleet = fleet_of(1);
    fleet.build();
    let host = fleet.enroll("web1");
    host.root.write("etc/imprint/metrics.d/.keep", "");
    host.switch();
    fleet.scratch.write("checkins/.keep", "");
    let status = fleet.on_mirror(&["status", "--checkins", "checkins", "--prometheus"]);
    host.root
        .write("etc/imprint/metrics.d/fleet.prom", status.ok().stdout);

    let address = format!("127.0.0.1:{}", free_port());
    let mut exporter = Command::new("prometheus-node-exporter")
        .args(["--collector.disable-defaults", "--collector.textfile"])
        .args([
            "--web.listen-address",
            &address,
            "--collector.textfile.directory",
        ])
        .arg(host.root.join("etc/imprint/metrics.d"))
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let url = format!("http://{address}/metrics");
    let scrape = || Run::of(Command::new("curl").args(["-s", "--noproxy", "*", &url]));
    wait_until("node_exporter listens", || scrape().code == Some(0));
    let page = scrape().says("node_textfile_scrape_error 0");
    exporter.kill().unwrap();
    exporter.wait().unwrap();

    let count = |text: &str| {
        text.lines()
            .filter(|line| line.starts_with("imprint_"))
            .count()
    };
    let files =
        ["imprint", "fleet"].map(|it| host.root.read(&format!("etc/imprint/metrics.d/{it}.prom")));
    assert_eq!(
        count(&page.stdout),
        count(&files.concat()),
        "{}",
        page.stdout
    );
    assert_eq!(page.stdout.matches("\nimprint_release_serial").count(), 2);
}
