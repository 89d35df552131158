use crate::server::{Reporter, Server, failing};
use crate::support::{Scenario, fleet_of, wait_until};
use imprint_tests::Fleet;

const NOTIFY: &str =
    r#"test ! -e ../mail-is-down && echo "$IMPRINT_EVENT|$IMPRINT_SUBJECT|$(cat)" >>../alerts"#;

fn alerting_fleet(hosts: usize) -> (Fleet, Vec<Reporter>) {
    let fleet = fleet_of(hosts);
    configure(&fleet, "{}");
    fleet.scratch.write("alerts", "");
    fleet.build();
    let reporters = Reporter::all(&fleet);
    (fleet, reporters)
}

fn configure(fleet: &Fleet, silence: &str) {
    fleet.site.write(
        "imprint.yml",
        format!("name: test\ncheckin: {{notify: {NOTIFY:?}, silence: {silence}}}\n"),
    );
}

#[test]
fn one_alert_for_trouble_and_one_for_recovery() {
    let (fleet, reporters) = alerting_fleet(3);
    let notify = || fleet.on_mirror(&["status", "--checkins", "checkins", "--notify"]);
    let alerts = || {
        notify().ok();
        notify().ok();
        let sent = fleet.scratch.read("alerts");
        fleet.scratch.write("alerts", "");
        sent
    };
    assert_eq!(alerts(), "");

    reporters[0].leave(&fleet, failing("$(touch ../run)", 1));
    reporters[1].leave(&fleet, |report| report.time -= 3 * 3600);
    fleet.scratch.write("mail-is-down", "");
    notify().fails().says("`notify` command failed");
    fleet.scratch.remove("mail-is-down");
    let lines = "web1 failed $(touch ../run)\nweb2 overdue no check-in for 3h\n";
    assert_eq!(
        alerts(),
        format!("problem|imprint test: web1, web2 failed or overdue|{lines}")
    );

    configure(&fleet, "{web2: forever, web3: forever}");
    reporters[2].leave(&fleet, failing("broken", 1));
    reporters[0].leave(&fleet, |report| report.sequence = 2);
    assert_eq!(
        alerts(),
        "recovery|imprint test: web1 recovered|web1 current\n"
    );
}

#[test]
fn serve_alerts_once_even_across_a_restart() {
    let (fleet, reporters) = alerting_fleet(1);
    let server = Server::start(&fleet);
    server.put(&reporters[0].name, &reporters[0].seal(failing("broken", 1)));
    wait_until("the alert is on record", || {
        fleet.scratch.has("checkins/.alerts.json")
    });
    drop(server);

    let server = Server::start(&fleet);
    server.put(
        &reporters[0].name,
        &reporters[0].seal(|report| report.sequence = 2),
    );
    wait_until("the recovery is announced", || {
        fleet.scratch.read("alerts").contains("recovery")
    });
    let events: Vec<String> = fleet
        .scratch
        .read("alerts")
        .lines()
        .map(|line| line[..7].to_owned())
        .collect();
    assert_eq!(events, ["problem", "recover"]);
}

#[test]
fn a_failure_after_an_irreversible_step_alerts_even_if_the_host_was_failing_before() {
    let (fleet, reporters) = alerting_fleet(1);
    for (sequence, irreversible, alerts) in
        [(1, false, 1), (2, false, 1), (3, true, 2), (4, true, 2)]
    {
        reporters[0].leave(&fleet, |report| {
            failing("broken", sequence)(report);
            report.irreversible = irreversible;
        });
        fleet
            .on_mirror(&["status", "--checkins", "checkins", "--notify"])
            .ok();
        assert_eq!(fleet.scratch.read("alerts").lines().count(), alerts);
    }
}
