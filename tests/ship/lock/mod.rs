//! `repositories`, `imprint lock`, and the archives in a mirror.

mod apt;
mod dnf;
mod mirror;
mod offline;
mod upstream;

use imprint_tests::Fleet;
use upstream::Upstream;

const WEB1: &str = "hosts/web1.yml";

/// A site whose hosts run Debian. `web1` has `server`, and `idle` has nothing.
fn debian_site() -> (Fleet, Upstream) {
    let fleet = Fleet::new(&[]);
    let upstream = Upstream::new(&fleet, "upstream");
    add_libc(&upstream, "1.0-1");
    upstream
        .deb("shell", "1.0-1", &["Essential: yes", "Depends: libc"])
        .deb(
            "server",
            "1:1.2-1",
            &["Depends: libtls", "Recommends: helper", "Suggests: manual"],
        )
        .deb("libtls", "3.0.15-1", &["Source: tls"])
        .deb("helper", "1.0-1", &["Architecture: all"])
        .deb("manual", "1.0-1", &[])
        .publish_debs();
    use_repository(&fleet, &upstream, &upstream.url());
    declare(&fleet, "web1", "packages: [server]");
    declare(&fleet, "idle", "");
    (fleet, upstream)
}

fn add_libc(upstream: &Upstream, version: &str) {
    let tied = format!("Depends: libc (= {version})");
    upstream
        .deb("libc", version, &["Multi-Arch: same"])
        .deb("libc-dev", version, &["Source: libc", &tied])
        .deb("libc-dbg", version, &["Source: libc", &tied]);
}

fn use_repository(fleet: &Fleet, upstream: &Upstream, url: &str) {
    let layer = format!(
        "repositories:\n  main: {{url: {url:?}, suites: [stable], components: [main], key: main.asc}}\n"
    );
    fleet
        .site
        .write("os/debian/12/init.yml", layer)
        .write("os/debian/12/main.asc", upstream.key());
}

fn declare(fleet: &Fleet, host: &str, text: &str) {
    let path = format!("hosts/{host}.yml");
    fleet.site.write(&path, format!("os: debian/12\n{text}\n"));
}
