use crate::server::{Reporter, Server, failing, now, request};
use crate::support::{Scenario, contains, fleet_of, motd_after_switch, states};
use imprint_format::checkin::Outcome;
use imprint_tests::Nginx;
use serde_json::json;

#[test]
fn serve_is_mirror_and_collector_before_and_across_builds() {
    let fleet = fleet_of(2);
    let server = Server::start(&fleet);
    assert_eq!([server.get("/head").0, server.get("/").0], [404, 200]);
    let mirror = server.url("");
    let checkins = server.url("/checkins");
    let enroll = |name| fleet.enroll_with(name, &["--mirror", &mirror, "--checkin", &checkins]);
    let first = enroll("web1");
    fleet.build();
    first.switch();
    assert_eq!(
        Vec::from_iter(states(&fleet.status("checkins"))),
        [("web1", "current"), ("web2", "never-seen")]
    );

    fleet.site.write("hosts/web3.yml", "");
    fleet.imprint(&["keys", "rotate"]).ok();
    fleet.publish_motd("two");
    assert_eq!(motd_after_switch(&enroll("web3")), "two");
    fleet
        .imprint(&["keys", "export", "status", "--to", "status.key"])
        .ok();
    let status = fleet
        .with_key(
            "status.key",
            &[
                "status",
                "--mirror",
                &mirror,
                "--checkins",
                &checkins,
                "--json",
            ],
        )
        .ok()
        .json();
    assert_eq!(
        Vec::from_iter(states(&status).into_values()),
        ["behind", "never-seen", "current"]
    );
    fleet
        .with_key("status.key", &["enroll", "web1", "--mirror", "mirror"])
        .fails()
        .says("`sealing` part");
    fleet
        .with_key("status.key", &["refresh", "--mirror", "mirror"])
        .fails();
}

#[test]
fn a_stopped_collector_changes_no_switch() {
    let fleet = fleet_of(1);
    let server = Server::start(&fleet);
    fleet.site.write(
        "imprint.yml",
        format!(
            "name: test\ncheckin: {{url: {:?}}}\n",
            server.url("/checkins")
        ),
    );
    fleet.build();
    let host = fleet.enroll("web1");
    host.switch();
    fleet
        .on_mirror(&["status", "--nagios"])
        .ok()
        .says("1 current");
    drop(server);
    fleet.publish_motd("two");
    assert_eq!(motd_after_switch(&host), "two");
    fleet
        .on_mirror(&["status", "--nagios"])
        .exits(3)
        .says("UNKNOWN");
}

#[test]
fn serve_ignores_and_counts_what_it_cannot_believe() {
    let fleet = fleet_of(2);
    fleet.build();
    let [one, two] = &Reporter::all(&fleet)[..] else {
        unreachable!()
    };
    let server = Server::start(&fleet);
    let old = one.seal(|_| ());
    let new = one.seal(failing("broken", 2));
    assert_eq!(
        [server.put(&one.name, &old), server.put(&one.name, &new)],
        [204, 204]
    );
    assert_eq!(
        server.put(&one.name, &two.seal(|report| report.sequence = 9)),
        403
    );
    assert_eq!(
        server.put(&one.name, &one.tamper(|report| report.sequence = 9)),
        403
    );
    assert_eq!(server.put(&one.name, &vec![0; 70_000]), 413);
    assert_eq!(
        [
            server.put(&"0".repeat(32), &new),
            server.put("..%2fescape", &new)
        ],
        [404, 404]
    );

    drop(server);
    let server = Server::start(&fleet);
    assert_eq!(server.put(&one.name, &old), 409);
    assert_eq!(server.get(&format!("/checkins/{}", one.name)), (200, new));
    for place in ["checkins", &server.url("/checkins")] {
        let status = fleet.status(place);
        assert_eq!(states(&status)["web1"], "failed");
        assert_eq!(
            status["ignored"],
            json!({"forged": 2, "replayed": 1, "oversized": 1, "unknown": 2})
        );
    }
    for path in [
        "/checkins/",
        "/checkins/.ignored.json",
        "/objects/../../site.key",
        "/objects/..%2f../site.key",
    ] {
        assert_ne!(server.get(path).0, 200, "{path}");
    }
}

#[test]
fn status_notices_bad_files_in_a_plain_folder() {
    let fleet = fleet_of(3);
    fleet.build();
    let [one, two, three] = &Reporter::all(&fleet)[..] else {
        unreachable!()
    };
    one.leave(&fleet, failing("broken", 2));
    fleet.status("checkins");
    one.leave(&fleet, |_| ());
    fleet
        .scratch
        .write(&format!("checkins/{}", two.name), one.seal(|_| ()));
    fleet
        .scratch
        .write(&format!("checkins/{}", three.name), vec![0; 1 << 20])
        .write("checkins/README", "");
    for _ in 0..2 {
        let status = fleet.status("checkins");
        assert_eq!(
            Vec::from_iter(states(&status).into_values()),
            ["failed", "never-seen", "never-seen"]
        );
        assert_eq!(
            status["ignored"],
            json!({"forged": 1, "replayed": 1, "oversized": 1, "unknown": 0})
        );
    }
}

#[test]
fn one_bad_signature_among_many_is_found() {
    let fleet = fleet_of(300);
    fleet.build();
    let reporters = Reporter::all(&fleet);
    reporters
        .iter()
        .for_each(|reporter| reporter.leave(&fleet, |_| ()));
    fleet.scratch.write(
        &format!("checkins/{}", reporters[7].name),
        reporters[7].tamper(failing("framed", 2)),
    );
    let status = fleet.status("checkins");
    assert_eq!(
        (&status["summary"]["current"], &status["ignored"]["forged"]),
        (&json!(299), &json!(1))
    );
    assert_eq!(states(&status)[&*reporters[7].host], "never-seen");
}

#[test]
fn mistaken_settings_are_errors_with_their_line() {
    let fleet = fleet_of(1);
    let settings = "checkin:\n  url: example.com/checkins\n  silence: {web1: tomorrow}\nrollout:\n  waves: [150%]\n";
    fleet.site.write("imprint.yml", settings);
    fleet
        .imprint(&["check"])
        .fails()
        .says("imprint.yml:2:8")
        .says("imprint.yml:3:19")
        .says("imprint.yml:5:11");
    fleet
        .on_mirror(&["enroll", "web1", "--checkin", "checkins"])
        .exits(2)
        .says("https://");
}

#[test]
fn each_state_is_told_apart() {
    let fleet = fleet_of(0);
    let names = [
        "behind",
        "current",
        "degraded",
        "failed",
        "held",
        "never-seen",
        "overdue",
        "pending",
        "silenced",
    ];
    for name in names {
        fleet.site.write(&format!("hosts/{name}.yml"), "");
    }
    fleet.site.write(
        "imprint.yml",
        "name: test\ncheckin: {overdue: 1h, silence: {silenced: 2999-01-01, failed: 2001-01-01}}",
    );
    fleet.build();
    for reporter in Reporter::all(&fleet)
        .iter()
        .filter(|reporter| reporter.host != "never-seen")
    {
        reporter.leave(&fleet, |report| match &*reporter.host {
            "behind" => report.bundle = None,
            "degraded" => report.outcome = Outcome::Degraded,
            "failed" | "silenced" => report.outcome = Outcome::Failed,
            "held" => report.outcome = Outcome::Held,
            "overdue" => report.time -= 3700,
            "pending" => report.outcome = Outcome::Pending,
            _ => {}
        });
    }
    assert_eq!(
        Vec::from_iter(states(&fleet.status("checkins"))),
        names.map(|name| (name, name))
    );
    let status =
        |args: &[&str]| fleet.on_mirror(&[&["status", "--checkins", "checkins"], args].concat());
    status(&["--nagios"])
        .exits(2)
        .says("IMPRINT CRITICAL")
        .says("never-seen=1");
    status(&["--nagios", "held"]).exits(1);
    status(&["--prometheus"])
        .ok()
        .says("imprint_hosts{fleet=\"test\",state=\"held\"} 1\n")
        .says("host=\"overdue\"");
    assert_eq!(
        states(&status(&["--json", "--state", "held,behind"]).ok().json()).len(),
        2
    );
    status(&["curent"]).fails().says("did you mean `current`");
}

#[test]
fn equal_failures_are_grouped_and_a_hosts_text_stays_text() {
    let fleet = fleet_of(3);
    fleet.build();
    for reporter in Reporter::all(&fleet) {
        reporter.leave(
            &fleet,
            failing(
                &format!("check on {}: \u{1b}[2J\nrefused", reporter.host),
                1,
            ),
        );
    }
    let status = |args: &[&str]| {
        let mut command =
            fleet.command(&["status", "--mirror", "mirror", "--checkins", "checkins"]);
        imprint_tests::Run::of(command.args(args).env("CLICOLOR_FORCE", "1"))
            .ok()
            .never_says("\u{1b}")
    };
    status(&[]).says("3 hosts (web1, web2, web3): check on HOST:  [2J refused");
    status(&["web2"]).says("generation").never_says("web1");
}

#[test]
fn machines_that_share_a_token_report_apart() {
    let fleet = fleet_of(1);
    fleet.build();
    let server = Server::start(&fleet);
    let reporter = &Reporter::all(&fleet)[0];
    let put = |instance: &str, outcome, age: u64| {
        let report = reporter.seal(|report| {
            report.instance = instance.into();
            report.outcome = outcome;
            report.time = now() - age;
        });
        assert_eq!(server.put(&reporter.name, &report), 204);
        states(&fleet.status("checkins"))["web1"].to_owned()
    };
    assert_eq!(put("reinstalled since", Outcome::Failed, 86_400), "overdue");
    assert_eq!(put("../one", Outcome::Healthy, 0), "current");
    assert_eq!(put("two", Outcome::Failed, 60), "failed");
}

#[test]
fn host_names_are_shown_only_locally_or_for_a_password() {
    let fleet = fleet_of(1);
    fleet.build();
    let shows = |server: &Server, headers: &str| {
        let answers = ["/", "/status.json", "/metrics"]
            .map(|path| request(&server.address, "GET", path, headers, &[]));
        assert_eq!(contains(&answers[0].1, "web1"), answers[0].0 == 200);
        assert_eq!(
            request(&server.address, "GET", "/head", headers, &[]).0,
            200
        );
        answers.map(|(code, _)| code)
    };
    let local = Server::start(&fleet);
    assert_eq!(shows(&local, "Host: 127.0.0.1:80\r\n"), [200; 3]);
    assert_eq!(shows(&local, "Host: fleet.example.com\r\n"), [403; 3]);
    assert_eq!(
        shows(&local, "Host: localhost\r\nX-Forwarded-For: 192.0.2.1\r\n"),
        [403; 3]
    );
    assert_eq!(
        shows(
            &Server::start_with(&fleet, &["--listen", "0.0.0.0:0"]),
            "Host: localhost\r\n"
        ),
        [403; 3]
    );

    fleet.scratch.write("password", "sesame\r\n");
    let guarded = Server::start_with(
        &fleet,
        &["--listen", "127.0.0.1:0", "--password-file", "password"],
    );
    assert_eq!(shows(&guarded, "Host: localhost\r\n"), [401; 3]);
    assert_eq!(
        shows(
            &guarded,
            "Host: localhost\r\nAuthorization: Basic YTpzZXNhbQ==\r\n"
        ),
        [401; 3]
    );
    assert_eq!(
        shows(
            &guarded,
            "Host: fleet.example.com\r\nAuthorization: Basic YTpzZXNhbWU=\r\n"
        ),
        [200; 3]
    );
}

#[test]
#[ignore = "needs nginx"]
fn nginx_collects_by_webdav() {
    let fleet = fleet_of(2);
    fleet.build();
    std::fs::create_dir(fleet.mirror.join("checkins")).unwrap();
    let nginx = Nginx::serve(
        fleet.mirror.path(),
        "location /checkins/ { dav_methods PUT; client_max_body_size 64k; }",
    );
    let checkins = format!("{}/checkins", nginx.http);
    fleet
        .enroll_with("web1", &["--mirror", &nginx.http, "--checkin", &checkins])
        .switch();
    for place in ["mirror/checkins", &checkins] {
        assert_eq!(
            Vec::from_iter(states(&fleet.status(place)).into_values()),
            ["current", "never-seen"]
        );
    }
    let mut log = fleet.command(&["log", "--mirror", &nginx.https]);
    imprint_tests::Run::of(&mut log).fails();
    imprint_tests::Run::of(log.env("SSL_CERT_FILE", nginx.authority()))
        .ok()
        .says("web1, web2");
}
