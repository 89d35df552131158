use imprint_tests::{Fleet, Run};
use serde_json::json;

use crate::{Files, show, tree};

const ROLES: &str = "\
role front
  has server   # everything that both kinds need
  crontab front
role batch
        has server
        crontab batch
role batch
  crontab batch-upload
role server
  service app
  dir app_dir /opt/app/$tuttle:id$ mode=0750
    file app.conf
    file peers conf/peers mode=0600
    tree skeleton
    forcelink logs /var/log/$$
    setup echo $tuttle: app_dir $ $tuttle:port$ \"it's\" > setup.log
  file banner /etc/banner.$$
";

const PRELUDE: &str = "config_search_path . ../shared\ndefine port 1\ndefine port 8001\ndefine mail ops@example.com\ninclude roles.inc\n";

pub const CLUSTER: Files = &[
    ("shared/roles.inc", ROLES),
    (
        "shared/cron.front",
        "MAILTO=$tuttle:mail$\n0 * * * * app $tuttle:app_dir$/rotate\n",
    ),
    ("shared/cron.batch", "1 * * * * app run $tuttle:id$\n"),
    ("shared/cron.batch-upload", "2 * * * * app upload\n"),
    ("shared/service.app", "#!/bin/sh\necho $$ $tuttle:port$\n"),
    ("shared/app.conf", "port=$tuttle:port$\n"),
    ("shared/banner", "servers: $tuttle:hosts:server$\n"),
    (
        "shared/peers",
        "$tuttle:if_hosts_for:batch$\nbatch:\n  $tuttle:hosts_by_line:batch$\n$tuttle:endif$\nend\n",
    ),
    (
        "shared/skeleton/bin/start",
        "exec app --in $tuttle:app_dir$\n",
    ),
    (
        "trial/Roles.conf",
        "config_files_from ../shared\ndefine port 9001\ndefine mail dev@example.com\ninclude roles.inc\nrole front\n  hosts node6\n",
    ),
    ("trial/app.conf", "trial on $tuttle:port$\n"),
];

fn assign(fleet: &Fleet, roles: &str) {
    fleet
        .site
        .write("live/Roles.conf", format!("{PRELUDE}{roles}"));
}

fn cluster(roles: &str) -> Fleet {
    let fleet = Fleet::new(CLUSTER);
    assign(&fleet, roles);
    fleet
}

#[test]
fn a_web_server_becomes_a_batch_server_leaves_and_is_wiped() {
    let fleet = cluster("role front\n  hosts node6 node5\nrole batch\n  hosts calc2 calc1\n");
    fleet.build();
    let host = fleet.enroll("node5");
    let root = &host.root;
    let crontabs = || {
        root.files()
            .into_keys()
            .filter_map(|path| Some(path.strip_prefix("etc/cron.d/")?.to_owned()))
            .collect::<Vec<_>>()
    };
    let become_ = |roles: &str| {
        assign(&fleet, roles);
        fleet.build();
        host.switch();
    };
    host.switch();
    assert_eq!(
        root.read("etc/cron.d/live-front"),
        "MAILTO=ops@example.com\n0 * * * * app /opt/app/live/rotate\n"
    );
    assert_eq!(
        (
            root.read("etc/init.d/live.app"),
            root.mode("etc/init.d/live.app")
        ),
        ("#!/bin/sh\necho $$ 8001\n".into(), 0o755)
    );
    assert_eq!(
        root.read("etc/banner.live"),
        "servers: calc1 calc2 node5 node6\n"
    );
    assert_eq!(
        root.read("opt/app/live/conf/peers"),
        "batch:\n  calc1\n  calc2\nend\n"
    );
    assert_eq!(
        root.read("opt/app/live/bin/start"),
        "exec app --in /opt/app/live\n"
    );
    assert_eq!(
        root.read("opt/app/live/setup.log"),
        "/opt/app/live 8001 it's\n"
    );
    assert_eq!(
        root.join("opt/app/live/logs").read_link().unwrap().to_str(),
        Some("/var/log/live")
    );
    let modes = ["", "bin", "bin/start", "conf/peers"]
        .map(|path| root.mode(&format!("opt/app/live/{path}")));
    assert_eq!(modes, [0o750, 0o750, 0o750, 0o600]);
    root.write("opt/app/live/data/orders", "precious");

    become_("role front\n  hosts node6\nrole batch\n  hosts node5 calc1\n");
    assert_eq!(crontabs(), ["live-batch", "live-batch-upload"]);
    assert!(root.has("etc/init.d/live.app"));

    become_("role front\n  hosts node6\n");
    assert!(crontabs().is_empty() && !root.has("etc/init.d/live.app"));
    assert!(
        [
            "opt/app/live/app.conf",
            "opt/app/live/bin/start",
            "opt/app/live/data/orders",
            "etc/banner.live"
        ]
        .iter()
        .all(|path| root.has(path))
    );

    become_("role front\n  hosts node6\nrole wipeout\n  hosts node5\n");
    assert!(!root.has("opt/app/live") && !root.has("etc/banner.live") && root.has("opt/app"));
}

#[test]
fn environments_share_a_host_and_strays_are_removed() {
    let fleet = cluster("role front\n  hosts node6.example.com\nrole batch\n  hosts calc1\n");
    fleet.build();
    let shared = fleet.enroll("node6");
    let calc = fleet.enroll("calc1");
    for stray in [
        "etc/cron.d/live-old",
        "etc/cron.d/trial-old",
        "etc/init.d/trial.old",
        "etc/cron.d/lively",
    ] {
        calc.root.write(stray, "left over");
    }
    shared.switch();
    calc.switch();
    assert_eq!(shared.root.read("opt/app/live/app.conf"), "port=8001\n");
    assert_eq!(
        shared.root.read("opt/app/trial/app.conf"),
        "trial on 9001\n"
    );
    assert_eq!(shared.root.read("opt/app/trial/conf/peers"), "end\n");
    assert!(
        !calc.root.has("etc/cron.d/live-old")
            && !calc.root.has("etc/cron.d/trial-old")
            && !calc.root.has("etc/init.d/trial.old")
    );
    assert!(calc.root.has("etc/cron.d/lively"));
    let trial = fleet
        .imprint(&["show", "node6", "--environment", "trial", "--json"])
        .ok()
        .json();
    assert_eq!(
        (&trial["roles"], &trial["parameters"]["port"]),
        (&json!(["server", "front"]), &json!("9001"))
    );
}

#[test]
fn a_broken_environment_is_left_as_it_is_while_the_other_moves_on() {
    let fleet = cluster("role front\n  hosts node5 node6\n");
    fleet.build();
    let alone = fleet.enroll("node5");
    let shared = fleet.enroll("node6");
    alone.switch();
    shared.switch();
    assign(&fleet, "rol front\n  hosts node5 node6\n");
    fleet.site.write("trial/app.conf", "changed\n");
    fleet
        .imprint(&["build", "--to", fleet.mirror.as_str()])
        .fails();
    fleet
        .imprint(&["build", "--to", fleet.mirror.as_str(), "--keep-going"])
        .says("live/Roles.conf:6:1");
    alone.switch();
    shared.switch();
    assert_eq!(shared.root.read("opt/app/trial/app.conf"), "changed\n");
    assert!(alone.root.has("etc/cron.d/live-front") && shared.root.has("etc/cron.d/live-front"));
}

#[test]
fn a_host_keeps_its_roles_when_its_full_name_is_first_written() {
    let fleet = cluster("role front\n  hosts node5\n");
    fleet.build();
    let host = fleet.enroll("node5");
    host.switch();
    assign(&fleet, "role batch\n  hosts node5.example.com\n");
    fleet.build();
    host.switch();
    assert!(host.root.has("etc/cron.d/live-batch") && host.root.has("etc/init.d/live.app"));
}

#[test]
fn a_release_is_an_atomic_tree_without_tokens() {
    let fleet = cluster("role code\n  hosts app1\n  dir code_dir /srv/code\n    release v1\n");
    fleet
        .site
        .write("shared/v1/main.pl", "$tuttle:undefined$")
        .write("shared/v1/CVS/Root", "");
    fleet.build();
    let host = fleet.enroll("app1");
    host.root.write("srv/code/old.pl", "");
    host.switch();
    assert_eq!(host.root.read("srv/code/main.pl"), "$tuttle:undefined$");
    assert!(!host.root.has("srv/code/old.pl") && !host.root.has("srv/code/CVS"));
}

#[test]
fn owners_and_packages_are_read_as_tuttle_writes_them() {
    let roles = "define user app\ndefine user $tuttle:user$1\nrole a\n  hosts h\n  package libxml2\n  \
                 dir one /one owner=$tuttle:user$.staff\n  dir two $tuttle:one$/two owner=j.doe:www\n";
    let fleet = cluster(roles);
    fleet
        .imprint(&["explain", "h", "/one"])
        .ok()
        .says("owner app1, group staff");
    fleet
        .imprint(&["explain", "h", "/one/two"])
        .ok()
        .says("owner j.doe, group www")
        .says("live/Roles.conf:12");
    fleet.build();
    assign(&fleet, &roles.replace("libxml2", "libxml2 xsltproc"));
    fleet
        .imprint(&["diff", "--mirror", fleet.mirror.as_str()])
        .ok()
        .says("xsltproc");
    assign(&fleet, "");
    fleet
        .imprint(&["diff", "--mirror", fleet.mirror.as_str()])
        .ok()
        .says("libxml2")
        .never_says("keeps what it has");
}

#[test]
fn errors_name_the_file_and_line() {
    let fleet = tree(CLUSTER);
    let refused = |roles: &str| -> Run {
        assign(&fleet, roles);
        fleet.imprint(&["check"]).fails()
    };
    refused("role a\n  crontb x\n")
        .says("live/Roles.conf:7:3")
        .says("did you mean `crontab`?");
    refused("role a\n  crontab absent\n")
        .says("live/Roles.conf:7:11")
        .says("`cron.absent` is not on the search path");
    refused("role a\n  dir d /$tuttle:prot$\n")
        .says("live/Roles.conf:7:9")
        .says("did you mean `port`?");
    refused("role a\n  hosts h\n  has b\nrole b\n  has a\n").says("a -> b -> a");
    refused("include Roles.conf\n").says("includes itself");
    refused("role front\n  hosts h\nrole to_be_wiped\n  hosts h\n").says("cannot stand beside");
    refused("role a\n  file ../../site.key /etc/key\n").says("live/Roles.conf:7");
    fleet
        .site
        .write("live/banner", "one\ntwo $tuttle:nothing$\n");
    refused("")
        .says("live/banner:2:5")
        .says("`nothing` is not defined");
    fleet.site.write(
        "live/banner",
        "if $tuttle:if_hosts_for:front$\n$tuttle:endif$\n",
    );
    refused("")
        .says("live/banner:1:4")
        .says("alone on its line");
    assert_eq!(show(&fleet, "node6")["roles"], json!(["server", "front"]));
}
