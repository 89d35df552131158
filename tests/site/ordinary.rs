//! Files as people really save them give the same result as clean ones.

use crate::inspect::{bundle, render, site};
use imprint_tests::Fleet;

const TEXTS: [(&str, &str); 7] = [
    (
        "common/init.yml",
        "parameters:\n  note: |\n    zwei Zeilen,\n    grüße\ncrontabs: [job]\n",
    ),
    ("common/cron.job", "0 * * * * root true\n"),
    ("common/root/etc/café.j2", "{{ note }}end\n"),
    (
        "roles/web/init.yml",
        "steps:\n  a:\n    run: |\n      true\n      true\n",
    ),
    ("roles/web/root/etc/café.part", "part\n"),
    ("roles/web/scripts/post", "#!/bin/sh\ntrue\n"),
    (
        "hosts/web1.example.com.yml",
        "os: debian/12\nroles:\n  - web\n",
    ),
];

#[test]
fn ways_of_saving_a_site_give_the_same_bundle() {
    type Change = fn(&str, &str) -> (String, String);
    let changes: [Change; 7] = [
        |path, text| (path.into(), format!("\u{feff}{text}")),
        |path, text| (path.into(), text.replace('\n', "\r\n")),
        |path, text| (path.replace(".yml", ".yaml"), text.into()),
        |path, text| {
            (
                path.into(),
                if path.ends_with(".yml") {
                    format!("# note\n---\n{text}...\n")
                } else {
                    text.into()
                },
            )
        },
        |path, text| {
            (
                path.replace("web1.example", "WEB1.Example"),
                text.replace("debian", "Debian"),
            )
        },
        |path, text| (path.into(), text.replace("roles:\n  - web", "roles: web")),
        |path, text| {
            (
                path.replace("scripts/post", "scripts/post.sh"),
                text.replace("#!/bin/sh\n", ""),
            )
        },
    ];
    let fleet = Fleet::new(&TEXTS);
    let content = || {
        fleet.build();
        let scope = bundle(&fleet, "web1").bundle.scopes.remove(0);
        (scope.packs, scope.steps, scope.roles)
    };
    let clean = content();
    for (number, change) in changes.iter().enumerate() {
        fleet.site.remove("common").remove("roles").remove("hosts");
        for (path, text) in TEXTS.map(|(path, text)| change(path, text)) {
            fleet.site.write(&path, text);
        }
        assert_eq!(content(), clean, "change {number}");
    }
}

#[test]
fn what_editors_and_git_leave_behind_is_never_shipped() {
    let litter = [
        "a~",
        ".a.swp",
        "#a#",
        "a.bak",
        "a.orig",
        ".DS_Store",
        ".gitkeep",
    ];
    let fleet = site(&[
        ("hosts/h.yml", "# nothing yet"),
        ("common/init.yml", ""),
        ("common/root/etc/a", "a"),
        ("common/root/etc/b.bak.whole", "b"),
    ]);
    for name in litter {
        fleet
            .site
            .write(&format!("common/root/etc/{name}"), "")
            .write(&format!("hosts/{name}"), "[")
            .write(&format!("common/scripts/{name}"), "");
    }
    assert_eq!(
        Vec::from_iter(render(&fleet, "h").files().into_keys()),
        ["etc/a", "etc/b.bak"]
    );
    fleet
        .imprint(&["check"])
        .ok()
        .says("1 host checked")
        .never_says("warning");
}

#[test]
fn a_whole_file_keeps_its_exact_bytes() {
    let fleet = site(&[("hosts/h/root/etc/windows.ini", "\u{feff}a=1\r\n")]);
    assert_eq!(
        render(&fleet, "h").read("etc/windows.ini"),
        "\u{feff}a=1\r\n"
    );
}
