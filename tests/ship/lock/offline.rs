//! What needs no package manager: declarations, and a lock that somebody else wrote.

use super::WEB1;
use imprint_tests::{Fleet, Run};

const KEY: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----\n";
const APT: &str = "url: 'https://deb.example.com/debian', suites: [a, b], components: [main]";

fn site_with(repository: &str) -> Fleet {
    let layer = format!("repositories:\n  main: {{{repository}}}\n");
    Fleet::new(&[
        (WEB1, ""),
        ("common/init.yml", &layer),
        ("common/main.asc", KEY),
    ])
}

#[test]
fn repositories_become_files_on_the_host() {
    let fleet = site_with(&format!("{APT}, key: main.asc"));
    fleet.site.write(
        WEB1,
        "repositories: {main: {suites: [c], architectures: arm64}}",
    );
    fleet.build();
    let host = fleet.enroll("web1");
    host.switch();
    assert_eq!(
        host.root.read("etc/apt/sources.list.d/main.sources"),
        "Types: deb\nURIs: https://deb.example.com/debian\nSuites: c\nComponents: main\n\
         Architectures: arm64\nSigned-By: /etc/apt/keyrings/main.asc\n"
    );
    assert_eq!(host.root.read("etc/apt/keyrings/main.asc"), KEY);

    let other = "repositories: {main: {absent: true}, el: {url: 'https://el.example.com/9', key: main.asc}}";
    fleet.site.write(WEB1, other);
    fleet.build();
    host.switch();
    assert!(!host.root.has("etc/apt/sources.list.d/main.sources"));
    assert_eq!(
        host.root.read("etc/yum.repos.d/el.repo"),
        "[el]\nname=el\nbaseurl=https://el.example.com/9\nenabled=1\ngpgcheck=1\n\
         gpgkey=file:///etc/pki/rpm-gpg/el.asc\n"
    );
}

#[test]
fn a_mistake_in_a_repository_is_an_error_at_its_line() {
    let fleet = site_with("");
    for (repository, why) in [
        (APT, "needs a `key`"),
        (&format!("{APT}, key: main.asc, trusted: true"), "keep one"),
        (
            &format!("{APT}, key: init.yml"),
            "not an OpenPGP public key",
        ),
        (&format!("{APT}, key: other.asc"), "no layer has the file"),
        ("trusted: true", "needs a `url`"),
        (
            "url: \"http://a/\\nTrusted: yes\", key: main.asc",
            "only letters",
        ),
        ("url: 'http://a/$basearch', trusted: true", "variable"),
        ("url: 'http://me:pass@a/', trusted: true", "login"),
        ("url: 'ssh://a/', trusted: true", "starts with"),
        (
            "url: 'http://a', suites: ['a b'], trusted: true",
            "not a valid suite",
        ),
        (
            "url: 'http://a', suites: [a], trusted: true",
            "needs `components`",
        ),
        (
            "url: 'http://a', components: [a], trusted: true",
            "needs `suites`",
        ),
    ] {
        let layer = format!("repositories:\n  main: {{{repository}}}\n");
        fleet.site.write("common/init.yml", layer);
        fleet
            .imprint(&["check"])
            .fails()
            .says(why)
            .says("common/init.yml:2");
    }
}

#[test]
fn check_reads_a_strangers_lock_as_data_and_runs_nothing() {
    let fleet = site_with("url: 'file:/nowhere', suites: [./], trusted: true");
    fleet.site.write(WEB1, "packages: [tool]");
    let sha256 = "0".repeat(64);
    let lock = format!(
        "format: 1\nupdated: 2020-01-01T00:00:00Z\nsystems:\n  any amd64:
    repositories: {{main: {{url: 'file:/nowhere', suites: [./]}}}}
    combinations: [[main]]
    packages:
      tool 1.0 all:
        {{sha256: {sha256}, size: 1, source: tool 1.0, from: {{main: a.deb}}, index: {{Depends: b}}}}\n"
    );
    for program in ["apt-get", "apt-config", "dnf"] {
        fleet.scratch.script(&format!("bin/{program}"), ">ran");
    }
    let check = |text: &str| {
        fleet.site.write("imprint.lock", text);
        Run::of(
            fleet
                .command(&["check"])
                .env("PATH", fleet.scratch.join("bin")),
        )
    };
    check(&lock).ok();
    for (good, bad, why) in [
        ("format: 1", "format: 2", "a newer imprint"),
        ("a.deb", "../a.deb", "the path of"),
        ("a.deb", "/a.deb", "the path of"),
        ("{main: a.deb}", "{other: a.deb}", "the repository of"),
        ("tool 1.0 all", "../tool 1.0 all", "the name of"),
        ("Depends: b", "Depends: \"b\\nFilename: c\"", "the index of"),
        ("Depends: b", "Filename: c", "the index of"),
        (&sha256, "abc", "the sha256 of"),
        ("any amd64", "any arm64", "has nothing for any amd64"),
        ("/nowhere", "/elsewhere", "made without this repository"),
    ] {
        check(&lock.replace(good, bad)).fails().says(why);
    }
    assert!(!fleet.scratch.has("ran"));
}
