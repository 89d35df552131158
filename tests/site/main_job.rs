//! Build, serve, switch and roll back.

use imprint_tests::{Fleet, Nginx, Run, binary, repository};
use std::process::Command;

#[test]
fn the_tour_runs() {
    let mut tour = Command::new("site/tour.sh");
    tour.current_dir(repository())
        .env("IMPRINT_BINARIES", binary("imprint").with_file_name(""));
    Run::of(&mut tour)
        .ok()
        .says("fetch rollback")
        .says("made the handbook's cache");
}

#[test]
#[ignore = "needs nginx and openssl"]
fn a_host_switches_and_rolls_back_through_nginx() {
    for secure in [false, true] {
        let fleet = Fleet::new(&[
            ("hosts/h.yml", "roles: web"),
            ("roles/web/root/etc/page", "web"),
            ("roles/db/root/etc/data", "db"),
        ]);
        for (role, hook) in [
            ("web", "install"),
            ("web", "uninstall"),
            ("web", "post"),
            ("db", "install"),
            ("db", "uninstall"),
        ] {
            fleet.site.script(
                &format!("roles/{role}/scripts/{hook}"),
                &format!("echo {hook} $IMPRINT_ROLE >> $IMPRINT_ROOT/ran"),
            );
        }
        fleet.build();
        let nginx = Nginx::serve(fleet.mirror.path(), "");
        let host = fleet.enroll_with(
            "h",
            &["--mirror", if secure { &nginx.https } else { &nginx.http }],
        );
        let switch = || {
            Run::of(
                host.command(&["switch"])
                    .env("SSL_CERT_FILE", nginx.authority()),
            )
        };
        if secure {
            host.fetch(&["switch"]).fails().says("certificate");
        }
        switch().ok();
        assert_eq!(
            (host.root.read("etc/page"), host.root.read("ran")),
            ("web".into(), "install web\npost web\n".into())
        );

        host.root.remove("ran");
        nginx.take_requests();
        switch().ok();
        let requests = nginx.take_requests();
        assert!(
            matches!(&requests[..], [only] if only.starts_with("GET /head "))
                && !host.root.has("ran"),
            "{requests:?}"
        );

        fleet.site.write("hosts/h.yml", "roles: db");
        fleet.build();
        switch().ok();
        assert_eq!(
            (host.root.has("etc/page"), host.root.read("ran")),
            (false, "uninstall web\ninstall db\n".into())
        );

        drop(nginx);
        host.root.remove("ran");
        host.fetch(&["rollback"]).ok();
        assert_eq!(
            (host.root.read("etc/page"), host.root.has("etc/data")),
            ("web".into(), false)
        );
        assert_eq!(
            host.root.read("ran"),
            "uninstall db\ninstall web\npost web\n"
        );
    }
}
