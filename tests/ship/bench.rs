//! Times the fleet commands on a large fleet, and checks their results. It makes its files in `TMPDIR`.
//!
//! ```text
//! cargo build --release --workspace --bins --examples
//! export IMPRINT_TEST_BINARIES=target/release
//! target/release/examples/fleet-bench checkins 100000    # serve and status
//! target/release/examples/fleet-bench history 10000      # log, gc and revert
//! ```

#[expect(dead_code, reason = "the scenarios use the rest")]
mod server;

use imprint_tests::Fleet;
use serde_json::json;
use server::{Reporter, Server};
use std::fs::File;
use std::time::{Duration, Instant};

const CLIENTS: usize = 32;

fn main() {
    match &Vec::from_iter(std::env::args().skip(1))[..] {
        [work, hosts] if work == "checkins" => checkins(hosts.parse().expect("a number of hosts")),
        [work, hosts] if work == "history" => history(hosts.parse().expect("a number of hosts")),
        _ => panic!("usage: fleet-bench checkins|history HOSTS"),
    }
}

fn published_fleet(hosts: usize) -> Fleet {
    let fleet = Fleet::new(&[("common/root/etc/motd", "one\n"), ("roles/web.yml", "")]);
    for number in 0..hosts {
        fleet.site.write(
            &format!("hosts/web{number}.example.com.yml"),
            "roles: [web]\n",
        );
    }
    fleet.build();
    fleet
}

fn checkins(hosts: usize) {
    let fleet = published_fleet(hosts);
    let reporters = Reporter::all(&fleet);
    let reports = |sequence: u64| -> Vec<Vec<u8>> {
        let facts = json!({"os": "debian/12", "architecture": "x86_64", "addresses": ["192.0.2.10", "2001:db8::10"]});
        let facts: std::collections::BTreeMap<_, _> = serde_json::from_value(facts).unwrap();
        reporters
            .iter()
            .map(|reporter| {
                reporter.seal(|report| {
                    report.sequence = sequence;
                    report.facts = facts.clone();
                })
            })
            .collect()
    };

    // The first round creates each host's file, and the second replaces it.
    for sequence in [1, 2] {
        let server = Server::start(&fleet);
        load(&server, &reporters, &reports(sequence));
        // It is killed before anything is counted, so only what it had written can count.
        let cpu = cpu_of_children();
        drop(server);
        println!(
            "  {:.2?} of the server's CPU, start-up included",
            cpu_of_children() - cpu
        );
        let status = time(&fleet, &["status", "--checkins", "checkins", "--json"]);
        let is_kept = |host: &&serde_json::Value| {
            host["state"] == "current" && host["report"]["sequence"] == sequence
        };
        let kept = status["hosts"]
            .as_array()
            .unwrap()
            .iter()
            .filter(is_kept)
            .count();
        assert_eq!(kept, hosts, "check-ins were lost");
        println!("  none of {hosts} check-ins lost");
    }
}

fn history(hosts: usize) {
    let fleet = published_fleet(hosts);
    for number in 0..3 {
        fleet
            .site
            .write("common/root/etc/motd", format!("change {number}\n"));
        fleet.build();
    }
    assert_eq!(
        time(&fleet, &["log", "--json"])["releases"]
            .as_array()
            .unwrap()
            .len(),
        4
    );
    assert!(
        time(&fleet, &["gc", "--keep", "3", "--json"])["removed"]["objects"].as_u64()
            >= Some(hosts as u64)
    );
    assert_eq!(
        time(&fleet, &["revert", "--json"])["changed"]
            .as_array()
            .unwrap()
            .len(),
        hosts
    );
}

/// Each host polls once and checks in once, every request on a new connection.
fn load(server: &Server, reporters: &[Reporter], reports: &[Vec<u8>]) {
    let head = server.get("/head");
    let started = Instant::now();
    let visit = |(reporter, report): (&Reporter, &Vec<u8>)| {
        let started = Instant::now();
        assert_eq!(server.get("/head"), head);
        assert_eq!(server.put(&reporter.name, report), 204);
        started.elapsed()
    };
    let mut waits: Vec<Duration> = std::thread::scope(|scope| {
        let share = |client: usize| reporters.iter().zip(reports).skip(client).step_by(CLIENTS);
        let clients = Vec::from_iter(
            (0..CLIENTS)
                .map(|client| scope.spawn(move || Vec::from_iter(share(client).map(visit)))),
        );
        clients
            .into_iter()
            .flat_map(|client| client.join().unwrap())
            .collect()
    });
    let rate = waits.len() as f64 / started.elapsed().as_secs_f64();
    waits.sort();
    println!(
        "serve: {rate:.0} polls and {rate:.0} check-ins a second; 99% of pairs within {:.0?}",
        waits[waits.len() * 99 / 100]
    );
}

fn time(fleet: &Fleet, args: &[&str]) -> serde_json::Value {
    let mut command = fleet.command(args);
    command
        .args(["--mirror", "mirror"])
        .stdout(File::create(fleet.scratch.join("output")).unwrap());
    let started = Instant::now();
    let cpu = cpu_of_children();
    assert!(command.status().unwrap().success());
    println!(
        "{}: {:.2?}, {:.2?} of CPU",
        args[0],
        started.elapsed(),
        cpu_of_children() - cpu
    );
    serde_json::from_str(&fleet.scratch.read("output")).unwrap()
}

/// Of the child processes that have ended. Linux counts it in hundredths of a second.
fn cpu_of_children() -> Duration {
    let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
    let fields = stat.rsplit_once(')').unwrap().1.split_whitespace();
    Duration::from_millis(
        10 * fields
            .skip(13)
            .take(2)
            .map(|ticks| ticks.parse::<u64>().unwrap())
            .sum::<u64>(),
    )
}
