//! A build that reuses the last release must equal one that starts from nothing.

use crate::inspect::{bundle_in, token};
use fastrand::Rng;
use imprint_tests::{Fleet, Tree};

pub const HOSTS: [&str; 5] = ["a.x.net", "b.x.net", "c.y.net", "d.y.net", "e"];
const LAYERS: [&str; 9] = [
    "common",
    "os/debian",
    "os/debian/12",
    "domains/x.net",
    "environments/one",
    "roles/web",
    "roles/web/shop",
    "environments/two/roles/web",
    "hosts/a.x.net",
];

pub fn edit(fleet: &Fleet, random: &mut Rng) {
    let layer = random.choice(LAYERS).unwrap();
    let number = random.u8(..4);
    let toggle = |path: String, text: String| match fleet.site.has(&path) && number == 0 {
        true => fleet.site.remove(&path),
        false => fleet.site.write(&path, text),
    };
    match random.u8(..11) {
        0 => toggle(
            format!("{layer}/root/etc/joined.part"),
            format!("{number}\n"),
        ),
        1 => toggle(format!("{layer}/scripts/post"), format!("echo {number}")),
        2 if layer != "common" => toggle(format!("{layer}/piece"), format!("{number}")),
        3 if !layer.starts_with("hosts") => toggle(
            format!("{layer}/init.yml"),
            format!("parameters: {{port: {number}, l: [{number}]}}"),
        ),
        4 => fleet.site.write(
            "imprint.yml",
            format!("name: test\npoll: {{every: {}m}}", number + 1),
        ),
        5 => fleet.site.write("types/note", format!("echo {number}")),
        6 => fleet.site.write("library/target", format!("{number}")),
        7 => fleet.site.chmod(
            "roles/lb/root/etc/tool",
            [0o644, 0o755][usize::from(number % 2)],
        ),
        _ => write_host(fleet, random.choice(HOSTS).unwrap(), random),
    };
}

fn write_host<'a>(fleet: &'a Fleet, name: &str, random: &mut Rng) -> &'a Tree {
    let choices = [
        &["os: debian/12", "os: debian/11", ""][..],
        &["environment: one", "environment: two"],
        &[
            "roles: web",
            "roles: web::shop",
            "roles: lb",
            "roles: [lb, web]",
        ],
        &["facts: {ip: 1}", "facts: {ip: 2}"],
        &["parameters: {port: 9}", "", ""],
    ];
    fleet.site.write(
        &format!("hosts/{name}.yml"),
        choices
            .map(|lines| *random.choice(lines).unwrap())
            .join("\n"),
    )
}

pub fn random_site(random: &mut Rng) -> Fleet {
    let fleet = Fleet::new(&[
        (
            "common/root/etc/values.j2",
            "{{ port | default(0) }} {{ l | default([]) }} {% include 'piece' %}",
        ),
        ("common/piece", ""),
        ("environments/one/root/etc/one", ""),
        ("environments/two.yml", ""),
        ("roles/web/shop/root/etc/shop", ""),
        (
            "roles/lb/init.yml",
            "steps: {s: {type: note}}\nfiles: {/etc/linked: {source: link}}",
        ),
        ("roles/lb/root/etc/tool", ""),
        (
            "roles/lb/root/etc/lb.j2",
            "{% for h in hosts('web') %}{{ h }} {{ h.facts.ip }} {{ h.port | default(0) }}\n{% endfor %}",
        ),
        ("types/note", "true"),
        ("library/target", ""),
    ]);
    fleet.site.symlink("roles/lb/link", "../../library/target");
    for name in HOSTS {
        write_host(&fleet, name, random);
    }
    fleet
}

#[test]
fn an_incremental_build_equals_a_full_one() {
    let seeds = std::env::var("IMPRINT_TEST_SEEDS").map_or(2, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let mut random = Rng::with_seed(seed);
        let fleet = random_site(&mut random);
        fleet.build();
        let tokens = HOSTS.map(|name| token(&fleet, name));
        for round in 0..25 {
            edit(&fleet, &mut random);
            fleet.build();
            let fresh = Tree::new(fleet.scratch.join(&format!("fresh{round}")));
            fleet.imprint(&["build", "--to", fresh.as_str()]).ok();
            for token in &tokens {
                assert_eq!(
                    bundle_in(&fleet.mirror, token).bundle,
                    bundle_in(&fresh, token).bundle,
                    "seed {seed}, round {round}"
                );
            }
        }
    }
}

#[test]
fn a_one_host_edit_writes_few_objects() {
    let fleet = Fleet::new(&[
        ("common/root/etc/name.j2", "{{ host.facts.ip }}"),
        ("common/root/etc/plain", ""),
    ]);
    for number in 0..300 {
        fleet.site.write(
            &format!("hosts/h{number}.yml"),
            format!("facts: {{ip: {number}}}"),
        );
    }
    fleet.build();
    let before = fleet.mirror.files().len();
    fleet.site.write("hosts/h7.yml", "facts: {ip: new}");
    fleet.build().says("1 changed");
    assert!((3..=10).contains(&(fleet.mirror.files().len() - before)));
}
