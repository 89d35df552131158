use imprint_tests::Fleet;
use serde_json::json;

use crate::{Files, show, tree};

pub const EXAMPLE: Files = &[
    (
        "roles.yml",
        "# Who does what\nDNS:\n- heron\n- wren\nSQL:\n- heron\nWWW:\n- finch\n",
    ),
    ("facts/heron.qa.example.com.yml", "os: CentOS/4.2\n"),
    (
        "facts/wren.live.example.com.yml",
        "os: CentOS/4.2\nrack: 7\n",
    ),
    ("facts/finch.live.example.com.yml", "os: Solaris/9\n"),
    ("OS/CentOS/4.2/root/etc/sudoers.whole", "root ALL\n"),
    ("OS/Solaris/9/root/etc/release.whole", "sun\n"),
    ("DOMAIN/QA/root/etc/sudoers.part", "%testers ALL\n"),
    (
        "DOMAIN/live.example.com/root/etc/sudoers.part",
        "%oncall ALL\n",
    ),
    ("ROLES/DNS/root/etc/sudoers.part", "%dns rndc\n"),
    ("ROLES/SQL/root/etc/sudoers.part", "%dba sql\n"),
    ("ROLES/WWW/root/var/www/index.html.whole", "hello\n"),
    ("HOSTS/heron/root/etc/sudoers.part", "sam report\n"),
];

#[test]
fn sudoers_is_built_through_four_layers() {
    let fleet = Fleet::new(EXAMPLE);
    fleet.build();
    let heron = fleet.enroll("heron");
    let wren = fleet.enroll("wren");
    let finch = fleet.enroll("finch");
    heron.root.write("etc/sudoers", "from the installer\n");
    finch.root.write("etc/sudoers", "from the installer\n");
    [&heron, &wren, &finch]
        .iter()
        .for_each(|host| drop(host.switch()));
    assert_eq!(
        heron.root.read("etc/sudoers"),
        "root ALL\n%testers ALL\n%dns rndc\n%dba sql\nsam report\n"
    );
    assert_eq!(
        wren.root.read("etc/sudoers"),
        "root ALL\n%oncall ALL\n%dns rndc\n"
    );
    assert_eq!(
        finch.root.read("etc/sudoers"),
        "from the installer\n%oncall ALL\n"
    );
    assert_eq!(show(&fleet, "heron")["roles"], json!(["DNS", "SQL"]));
    assert_eq!(show(&fleet, "wren")["facts"], json!({"rack": 7}));

    let explained = fleet
        .imprint(&["explain", "heron", "/etc/sudoers", "--json"])
        .ok()
        .json();
    let layers: Vec<&str> = explained["layers"]
        .as_array()
        .unwrap()
        .iter()
        .map(|source| source["layer"].as_str().unwrap())
        .collect();
    assert_eq!(
        layers,
        [
            "OS/CentOS/4.2",
            "DOMAIN/QA",
            "ROLES/DNS",
            "ROLES/SQL",
            "HOSTS/heron"
        ]
    );
}

#[test]
fn scripts_run_in_layer_order_and_roles_install_once() {
    let fleet = Fleet::new(EXAMPLE);
    let log = |layer: &str, hooks: &[&str]| {
        for hook in hooks {
            fleet.site.script(
                &format!("{layer}/scripts/{hook}"),
                &format!("echo {hook} {layer} >>\"$IMPRINT_ROOT/log\""),
            );
        }
    };
    log("OS/CentOS/4.2", &["pre", "post"]);
    log("DOMAIN/QA", &["pre"]);
    log("ROLES/SQL", &["pre", "fix", "install", "uninstall", "post"]);
    log("HOSTS/heron", &["post"]);
    fleet
        .site
        .script("OS/CentOS/4.2/scripts/fix", "chmod 440 etc/sudoers");
    fleet.build();
    let heron = fleet.enroll("heron");
    heron.switch();
    heron.switch();
    let expected = "pre OS/CentOS/4.2\npre DOMAIN/QA\npre ROLES/SQL\nfix ROLES/SQL\ninstall ROLES/SQL\n\
                    post OS/CentOS/4.2\npost ROLES/SQL\npost HOSTS/heron\n";
    assert_eq!(heron.root.read("log"), expected);
    assert_eq!(heron.root.mode("etc/sudoers"), 0o440);

    heron.root.remove("log");
    fleet.site.write("roles.yml", "DNS: [heron, wren]\n");
    fleet.build();
    heron.switch();
    assert!(heron.root.read("log").starts_with("uninstall ROLES/SQL\n"));
    assert_eq!(
        heron.root.read("etc/sudoers"),
        "root ALL\n%testers ALL\n%dns rndc\nsam report\n"
    );
}

#[test]
fn a_whole_beats_a_part_beside_it_and_a_file_needs_one_ending() {
    let fleet = tree(EXAMPLE);
    fleet
        .site
        .write("HOSTS/heron/root/etc/sudoers.whole", "only me\n");
    fleet
        .imprint(&["check"])
        .ok()
        .says("HOSTS/heron/root/etc/sudoers.part")
        .says("not used");
    fleet.imprint(&["render", "heron", "out"]).ok();
    assert_eq!(fleet.scratch.read("out/etc/sudoers"), "only me\n");
    fleet.site.write("ROLES/DNS/root/etc/named.conf", "");
    fleet
        .imprint(&["check"])
        .fails()
        .says("ROLES/DNS/root/etc/named.conf")
        .says("`.whole` or `.part`");
}

#[test]
fn a_short_name_must_mean_one_host() {
    let fleet = tree(EXAMPLE);
    fleet
        .site
        .write("facts/wren.qa.example.com.yml", "os: CentOS/4.2\n");
    fleet
        .imprint(&["check"])
        .fails()
        .says("`wren` could mean wren.live.example.com or wren.qa")
        .says("roles.yml:4:3");
    fleet
        .site
        .write("roles.yml", "DNS: [wren.qa.example.com, owl]\n");
    fleet
        .imprint(&["check"])
        .ok()
        .says("`owl` has no facts file");
    fleet.site.write("HOSTS/wren/root/etc/motd.whole", "");
    fleet
        .imprint(&["check"])
        .fails()
        .says("could mean")
        .says("HOSTS/wren");
}

#[test]
fn a_host_without_its_os_is_an_error() {
    let fleet = tree(EXAMPLE);
    fleet.site.write("facts/heron.qa.example.com.yml", "");
    fleet
        .imprint(&["show", "heron"])
        .fails()
        .says("no `os`")
        .says("facts/heron.qa.example.com.yml");
}
