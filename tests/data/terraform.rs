use imprint_tests::Fleet;
use serde_json::json;

use crate::{Files, show, tree, value};

const ROLE: &str = "linux::stores::sql::series::metrics";

pub const FARM: Files = &[
    (
        "common.yaml",
        "disk:\n  size: 20\n  kind: hdd\nbackup: yes\n",
    ),
    ("north.yaml", "region: north\n"),
    ("common/roles/linux::stores.yaml", "disk:\n  size: 200\n"),
    (
        "north/hosts/sql1.yaml",
        "server_role: linux::stores::sql\nip: 192.0.2.7\n",
    ),
];

#[test]
fn each_of_the_thirteen_files_overrides_those_before_it() {
    let steps: Vec<&str> = ROLE
        .match_indices("::")
        .map(|(end, _)| &ROLE[..end])
        .chain([ROLE])
        .collect();
    let of_roles = ["common", "north"]
        .iter()
        .flat_map(|at| steps.iter().map(move |role| format!("{at}/roles/{role}")));
    let files: Vec<String> = ["common".into(), "north".into()]
        .into_iter()
        .chain(of_roles)
        .chain(["north/hosts/sql1".into()])
        .collect();
    assert_eq!(files.len(), 13);
    let fleet = Fleet::bare();
    // File N sets the keys from N on, so key N is N only if the order is right.
    for (number, file) in files.iter().enumerate() {
        let keys: String = (number..13)
            .map(|key| format!("key{key}: {number}\n"))
            .collect();
        fleet.site.write(
            &format!("{file}.yaml"),
            format!("{keys}server_role: {ROLE}\n"),
        );
    }
    let host = show(&fleet, "sql1");
    (0..13).for_each(|number| assert_eq!(host["parameters"][format!("key{number}")], number));
    assert_eq!(
        (&host["roles"], &host["environment"]),
        (&json!(steps), &json!("north"))
    );
    let explained = fleet
        .imprint(&["explain", "sql1", "key12", "--json"])
        .ok()
        .json();
    let listed: Vec<&str> = explained["layers"]
        .as_array()
        .unwrap()
        .iter()
        .map(|source| source["file"].as_str().unwrap())
        .collect();
    assert_eq!(
        listed,
        files
            .iter()
            .map(|file| format!("{file}.yaml"))
            .collect::<Vec<_>>()
    );
}

#[test]
fn a_map_is_replaced_whole_and_references_stay_text() {
    let fleet = tree(FARM);
    fleet.site.write("north.yaml", "command: echo ${HOME}\n");
    assert_eq!(value(&fleet, "sql1", "disk"), json!({"size": 200}));
    assert_eq!(value(&fleet, "sql1", "command"), "echo ${HOME}");
    assert_eq!(
        fleet
            .imprint(&["show", "--fact", "server_role=linux::stores", "disk:size"])
            .ok()
            .stdout,
        "200\n"
    );
    fleet.site.write("north/hosts/bare.yaml", "ip: 192.0.2.8\n");
    fleet
        .imprint(&["show", "bare"])
        .fails()
        .says("server_role")
        .says("north/hosts/bare.yaml");
}

#[test]
fn a_host_in_two_environments_has_a_scope_in_each() {
    let fleet = tree(FARM);
    fleet.site.write(
        "south/hosts/sql1.yaml",
        "server_role: linux\nip: 192.0.2.9\n",
    );
    fleet
        .imprint(&["show", "sql1", "ip"])
        .fails()
        .says("--environment");
    assert_eq!(
        fleet
            .imprint(&["show", "sql1", "ip", "--environment", "south"])
            .ok()
            .stdout,
        "192.0.2.9\n"
    );
    let whole = show(&fleet, "sql1");
    assert_eq!(whole["parameters"], json!({"backup": true, "disk": {}}));
    assert_eq!(whole["scopes"][1]["roles"], json!(["linux"]));
}

#[test]
fn role_folders_give_the_hierarchy_its_files() {
    let fleet = Fleet::new(FARM);
    fleet.site.write(
        "roles/linux/stores/root/etc/disk.j2",
        "{{ disk.size }} {{ region }} {{ ip }}\n",
    );
    fleet.site.write("common/root/etc/motd", "hello\n");
    fleet.build();
    let host = fleet.enroll("sql1");
    host.switch();
    assert_eq!(
        (host.root.read("etc/disk"), host.root.read("etc/motd")),
        ("200 north 192.0.2.7\n".into(), "hello\n".into())
    );
}
