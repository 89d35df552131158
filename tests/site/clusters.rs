//! Roles by image and affiliation, clusters of a variable size, and steps ordered across hosts.

use crate::inspect::refused;
use imprint_tests::{Fleet, Host, free_port};
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

/// `imprint serve`, taking the fleet's check-ins.
struct Collector(Child);

impl Collector {
    /// Also builds the site.
    fn start(fleet: &Fleet) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        fleet.site.write(
            "imprint.yml",
            format!("name: test\ncheckin: {{url: 'http://{address}/checkins'}}"),
        );
        fleet.build();
        let mut serve = fleet.command(&[
            "serve",
            "--mirror",
            fleet.mirror.as_str(),
            "--checkins",
            "checkins",
            "--listen",
            &address,
        ]);
        let mut child = serve.stdout(Stdio::piped()).spawn().unwrap();
        BufReader::new(child.stdout.as_mut().unwrap())
            .read_line(&mut String::new())
            .unwrap();
        Self(child)
    }
}

impl Drop for Collector {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

fn state(fleet: &Fleet, host: &str) -> String {
    let status = fleet
        .imprint(&[
            "status",
            "--mirror",
            fleet.mirror.as_str(),
            "--checkins",
            "checkins",
            "--json",
        ])
        .json();
    let row = status["hosts"]
        .as_array()
        .unwrap()
        .iter()
        .find(|row| row["name"] == host)
        .unwrap();
    row["state"].as_str().unwrap().to_owned()
}

#[test]
fn a_vlan_goes_to_one_image_of_one_affiliation_with_an_exception() {
    let fleet = Fleet::new(&[
        (
            "common.yml",
            "assign: {vlan30: [{image: lab-desktop, affiliation: physics}]}\nexclude: {vlan30: [{provisioning: metal}]}",
        ),
        (
            "roles/vlan30.yml",
            "variables: {vlan: {type: int, default: 30, required: true}}\nsteps: {tag: {run: 'echo ${vlan} > $IMPRINT_ROOT/vlan'}}",
        ),
        (
            "hosts/meant.yml",
            "facts: {image: lab-desktop, affiliation: physics, provisioning: kvm}",
        ),
        (
            "hosts/excepted.yml",
            "facts: {image: lab-desktop, affiliation: physics, provisioning: metal}",
        ),
        (
            "hosts/elsewhere.yml",
            "facts: {image: lab-desktop, affiliation: law}",
        ),
        (
            "hosts/other-image.yml",
            "facts: {image: kiosk, affiliation: physics}",
        ),
    ]);
    fleet.build();
    for name in ["meant", "excepted", "elsewhere", "other-image"] {
        let host = fleet.enroll(name);
        host.switch();
        assert_eq!(
            host.root.has("vlan").then(|| host.root.read("vlan")),
            (name == "meant").then(|| "30\n".into()),
            "{name}"
        );
    }
    fleet
        .imprint(&["explain", "excepted", "vlan30"])
        .ok()
        .says("common.yml:2");
}

#[test]
fn a_master_waits_with_four_of_ten_workers_and_goes_ahead_with_eight() {
    let fleet = Fleet::new(&[
        (
            "roles/hadoop/master.yml",
            "needs: {'hadoop::worker': {min: 5, max: 10}}\nsteps: {format: {run: 'touch $IMPRINT_ROOT/formatted'}}",
        ),
        (
            "roles/hadoop/worker.yml",
            "checks: {up: {run: 'test ! -e $IMPRINT_ROOT/faulty'}}",
        ),
        ("hosts/master.yml", "roles: hadoop::master"),
    ]);
    for number in 0..10 {
        fleet
            .site
            .write(&format!("hosts/w{number}.yml"), "roles: hadoop::worker");
    }
    let _collector = Collector::start(&fleet);
    let master = fleet.enroll("master");
    let worker = |number: usize| fleet.enroll(&format!("w{number}"));
    for healthy in (0..4).map(worker) {
        healthy.switch();
    }
    for faulty in (4..6).map(worker) {
        faulty.root.write("faulty", "");
        faulty.fetch(&["switch"]).fails();
    }
    master.switch();
    assert_eq!(
        (master.root.has("formatted"), state(&fleet, "master")),
        (false, "pending".into())
    );
    for healthy in (6..10).map(worker) {
        healthy.switch();
    }
    master.switch();
    assert_eq!(
        (master.root.has("formatted"), state(&fleet, "master")),
        (true, "current".into())
    );

    fleet.site.write("hosts/w10.yml", "roles: hadoop::worker");
    fleet
        .imprint(&["check"])
        .fails()
        .says("at most 10 hosts must hold `hadoop::worker`");
}

#[test]
fn three_hosts_run_their_steps_in_one_order_however_they_start() {
    let parts = ["meta", "apps", "midtier"];
    let steps: Vec<(&str, &str)> = ["config", "start"]
        .iter()
        .flat_map(|step| parts.map(|part| (part, *step)))
        .collect();
    for order in [
        [0, 1, 2],
        [0, 2, 1],
        [1, 0, 2],
        [1, 2, 0],
        [2, 0, 1],
        [2, 1, 0],
    ] {
        let fleet = Fleet::new(&[]);
        for part in parts {
            let declare = |(position, (_, step)): (usize, &(&str, &str))| {
                let after = position
                    .checked_sub(1)
                    .map(|earlier| format!("sas::{}/{}", steps[earlier].0, steps[earlier].1));
                format!(
                    "  {step}: {{run: 'echo {part} {step} >> $IMPRINT_ROOT/../ran', after: [{}]}}\n",
                    after.unwrap_or_default()
                )
            };
            let own: String = steps
                .iter()
                .enumerate()
                .filter(|(_, (of, _))| *of == part)
                .map(declare)
                .collect();
            fleet
                .site
                .write(&format!("roles/sas/{part}.yml"), format!("steps:\n{own}"));
            fleet
                .site
                .write(&format!("hosts/{part}.yml"), format!("roles: sas::{part}"));
        }
        let _collector = Collector::start(&fleet);
        let hosts: [Host; 3] = order.map(|position| fleet.enroll(parts[position]));
        for host in hosts.iter().cycle().take(3 * steps.len()) {
            host.switch();
        }
        let expected: String = steps
            .iter()
            .map(|(part, step)| format!("{part} {step}\n"))
            .collect();
        assert_eq!(fleet.scratch.read("ran"), expected, "{order:?}");
    }
}

#[test]
fn waits_that_could_never_end_are_build_errors() {
    let settings = (
        "imprint.yml",
        "name: test\ncheckin: {url: 'http://127.0.0.1:1'}",
    );
    let a = ("hosts/a.yml", "roles: a");
    let b = ("hosts/b.yml", "roles: b");
    let waits = ("roles/a.yml", "steps: {go: {run: x, after: b/go}}");
    refused(&[a, b, waits, ("roles/b.yml", "steps: {go: {run: x}}")])
        .says("check-in address")
        .says("roles/a.yml:1");
    refused(&[
        settings,
        a,
        b,
        waits,
        ("roles/b.yml", "steps: {go: {run: x, after: a/go}}"),
    ])
    .says("a/go -> b/go -> a/go");
    refused(&[
        settings,
        a,
        b,
        waits,
        ("roles/b.yml", "steps: {goo: {run: x}}"),
    ])
    .says("did you mean `b/goo`?");
    refused(&[settings, a, waits, ("roles/b.yml", "")])
        .says("no host in this environment holds `b`");
    refused(&[
        settings,
        a,
        b,
        ("roles/a.yml", "needs: {b: {min: 2}}"),
        ("roles/b.yml", ""),
    ])
    .says("at least 2");
}
