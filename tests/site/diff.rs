use crate::inspect::{commit, secret};
use imprint_tests::Fleet;

const WEB: &str = "parameters: {port: 80}\nservices: {nginx: {reload: [/etc/nginx/]}}\n";

fn fleet_of(hosts: usize) -> Fleet {
    let fleet = Fleet::new(&[
        ("roles/web/init.yml", WEB),
        (
            "roles/web/root/etc/nginx/site.j2",
            "name {{ host.name }}\nlisten {{ port }}\n",
        ),
        ("roles/web/scripts/post", "true"),
        ("roles/web/scripts/uninstall", "true"),
        ("hosts/idle.yml", ""),
    ]);
    for number in 0..hosts {
        fleet
            .site
            .write(&format!("hosts/web{number}.yml"), "roles: web");
    }
    commit(&fleet);
    fleet
}

#[test]
fn a_change_that_many_hosts_share_is_shown_once_with_what_it_will_run() {
    let fleet = fleet_of(40);
    fleet.scratch.remove("site.key");
    fleet.imprint(&["diff"]).ok().says("No changes on 41 hosts");
    fleet
        .site
        .write("roles/web/init.yml", WEB.replace("80", "81"));
    let run = fleet
        .imprint(&["diff"])
        .ok()
        .says("40 of 41 hosts")
        .says("-listen 80\n+listen 81");
    let run = run
        .says("will run: reload nginx")
        .says("will run: post script of roles/web")
        .never_says("\x1b");
    assert_eq!(run.stdout.matches("+listen 81").count(), 1);
    let report = fleet.imprint(&["diff", "HEAD", "--json"]).ok().json();
    assert_eq!(
        (
            &report["changes"][0]["name"],
            report["changes"][0]["hosts"].as_array().unwrap().len()
        ),
        (&"/etc/nginx/site".into(), 40)
    );
}

#[test]
fn modes_roles_packages_accounts_and_hosts_are_compared() {
    let fleet = fleet_of(3);
    fleet
        .site
        .write("hosts/web0.yml", "")
        .remove("hosts/web1.yml")
        .write("hosts/new.yml", "");
    let own = "roles: web\nfiles: {/etc/nginx/site: {mode: 0600}}\npackages: [vim]\nusers: {root: {password: '$6$canary'}}";
    fleet.site.write("hosts/web2.yml", own);
    let run = fleet
        .imprint(&["diff"])
        .ok()
        .says("- role web")
        .says("uninstall script of roles/web")
        .says("stop nginx");
    run.says("mode: unstated -> 0600")
        .says("+ package vim")
        .says("+ user root")
        .says("new host")
        .says("host removed")
        .never_says("canary");
}

#[test]
fn a_secret_is_blanked_against_git_and_against_a_release() {
    let fleet = fleet_of(1);
    let set = |plain: &str| {
        let declared = "files: {/etc/key: {content: 'key=${token}'}}\nsteps: {s: {run: 'login ${token}'}}\nuses: token";
        fleet.site.write(
            "hosts/idle.yml",
            format!(
                "parameters: {{token: {}}}\n{declared}",
                secret(&fleet, plain)
            ),
        );
    };
    set("canary-old");
    commit(&fleet);
    fleet.build();
    fleet
        .imprint(&["diff", "--mirror", fleet.mirror.as_str()])
        .ok()
        .says("No changes");
    set("canary-new");
    for arguments in [
        &["diff"][..],
        &["diff", "--json"],
        &["diff", "--mirror", fleet.mirror.as_str()],
    ] {
        fleet
            .imprint(arguments)
            .ok()
            .says("/etc/key")
            .says("key=<secret>")
            .says("step s")
            .never_says("canary");
    }
}

#[test]
fn a_files_text_cannot_break_out_of_the_comment_or_the_terminal() {
    let fleet = fleet_of(1);
    fleet
        .site
        .write("common/root/etc/x", "```\n\x1b[2J@everyone\n");
    let comment = fleet
        .imprint(&["diff", "--markdown"])
        .ok()
        .says("````diff\n")
        .never_says("\x1b")
        .stdout;
    assert!(comment.ends_with("\n````\n"), "{comment}");
    fleet
        .site
        .write("common/root/etc/x", "a long line of text\n".repeat(9000));
    assert!(
        fleet
            .imprint(&["diff", "--markdown"])
            .ok()
            .says("too long")
            .stdout
            .len()
            < 65_536
    );
}

#[test]
fn a_broken_site_or_an_unknown_revision_is_an_error() {
    let fleet = fleet_of(1);
    fleet
        .imprint(&["diff", "nowhere"])
        .fails()
        .says("no revision `nowhere`");
    fleet.site.write("hosts/idle.yml", "roles: wbe");
    fleet.imprint(&["diff"]).fails().says("hosts/idle.yml:1");
}

#[test]
fn a_revoked_host_and_a_new_one_that_git_ignores_are_named() {
    let fleet = fleet_of(2);
    fleet.build();
    fleet.site.write(".gitignore", "hosts/local.yml\n");
    commit(&fleet);
    fleet.imprint(&["revoke", "web1"]).ok();
    let diff = |more: &[&str]| {
        fleet
            .imprint(&[&["diff", "--json"], more].concat())
            .ok()
            .json()
    };
    let released = diff(&["--mirror", fleet.mirror.as_str()]);
    assert_eq!(released["hosts_changed"], serde_json::json!(["web1"]));
    fleet.site.write("hosts/local.yml", "");
    let committed = diff(&[]);
    assert_eq!(
        committed["hosts_changed"],
        serde_json::json!(["local", "web1"])
    );
    assert_eq!(committed["hosts_uncertain"], serde_json::json!(["local"]));
}
