//! Going back across files that were kept, and across a wipe.

use crate::support::*;

const ROLE: &str = "roles/web/init.yml";

#[test]
fn a_kept_file_that_was_declared_again_comes_back_as_it_was_left() {
    for has_original in [false, true] {
        for again in [
            "content: new",
            "content: new, keep: true",
            "link: new",
            "absent: true",
        ] {
            let (fleet, host) = site(&[(
                ROLE,
                "files: {/etc/app: {content: kept, mode: '0640', keep: true}}",
            )]);
            if has_original {
                host.root.write("etc/app", "original");
            }
            host.switch();
            publish(&fleet, &[(ROLE, "")]);
            host.switch();
            host.root.write("etc/app", "kept, and edited");
            let left = snapshot(&host);

            let role = format!("files: {{/etc/app: {{{again}}}}}");
            publish(
                &fleet,
                &[(ROLE, &format!("{role}\nchecks: {{bad: {{run: 'false'}}}}"))],
            );
            host.fetch(&["switch"]).fails().says("switching back");
            assert_eq!(snapshot(&host), left, "{again}");

            publish(&fleet, &[(ROLE, &role)]);
            host.switch();
            host.fetch(&["gc", "--saved", "--keep", "9"]).ok();
            host.fetch(&["rollback", "1"]).ok();
            assert_eq!(host.root.read("etc/app"), "kept");
            host.fetch(&["rollback", "2"]).ok();
            assert_eq!(snapshot(&host), left, "{again}");
            if has_original {
                host.fetch(&["rollback", "0"]).ok();
                assert_eq!(host.root.read("etc/app"), "original");
            }
        }
    }
}

#[test]
fn a_wipe_is_done_once_and_generation_0_has_the_original() {
    let environment = |assign| [("environments/test.yml", assign)];
    let (fleet, host) = site(&[
        (
            "roles/app.yml",
            "dirs: {/srv/app: {}}\nfiles: {/etc/app: {content: ours, keep: true}}",
        ),
        ("hosts/web1.yml", ""),
        ("hosts/other.yml", ""),
        ("environments/test.yml", "assign: {app: [web1, other]}"),
    ]);
    host.root
        .write("etc/app", "original")
        .chmod("etc/app", 0o600);
    host.switch();
    publish(
        &fleet,
        &environment("assign: {to_be_wiped: [web1], app: [other]}"),
    );
    host.switch();
    assert!(!host.root.has("srv/app") && !host.root.has("etc/app"));

    host.root.write("srv/app/new", "");
    publish(&fleet, &[("common/root/etc/motd", "later")]);
    host.switch();
    assert!(host.root.has("srv/app/new"));

    host.fetch(&["gc", "--saved"]).ok();
    host.fetch(&["rollback", "0"]).ok();
    assert_eq!(
        (host.root.read("etc/app"), host.root.mode("etc/app")),
        ("original".into(), 0o600)
    );
}
