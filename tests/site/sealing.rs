//! What a mirror gives away, and what a bundle's id depends on.

use crate::inspect::{bundle, bundle_in, sealed_bundle, token};
use imprint_format::FormatError;
use imprint_format::bundle::OpenBundle;
use imprint_tests::{Fleet, Run, Tree, binary, repository};
use std::collections::BTreeMap;
use std::process::Command;

fn example() -> Fleet {
    let fleet = Fleet::bare();
    fleet.site.copy_from(&repository().join("site"));
    fleet.imprint(&["keys", "new"]).ok();
    fleet.build();
    fleet
}

fn ids(fleet: &Fleet, mirror: &Tree) -> BTreeMap<String, String> {
    let hosts = fleet
        .imprint(&["show", "--all", "--json"])
        .ok()
        .json_lines();
    let names = hosts.iter().map(|host| host["name"].as_str().unwrap());
    names
        .map(|name| {
            (
                name.to_owned(),
                bundle_in(mirror, &token(fleet, name)).id.to_string(),
            )
        })
        .collect()
}

#[test]
fn no_content_path_or_host_name_is_in_the_mirror() {
    let fleet = example();
    for (name, mut bytes) in fleet.mirror.files() {
        assert!(
            !bytes.starts_with(b"\x28\xb5\x2f\xfd"),
            "{name} is compressed but not sealed"
        );
        bytes.extend(name.as_bytes());
        let text = String::from_utf8_lossy(&bytes);
        for word in [
            "example.com",
            "sandbox1",
            "sudoers",
            "haproxy",
            "NOPASSWD",
            "staging",
            "192.0.2",
        ] {
            assert!(!text.contains(word), "{word} is in {name}");
        }
    }
}

#[test]
fn one_hosts_token_cannot_open_anothers_bundle() {
    let fleet = example();
    let web = token(&fleet, "web1");
    let db = token(&fleet, "db1");
    let opened = OpenBundle::open(
        sealed_bundle(&fleet.mirror, &db),
        db.fleet(),
        &db.host,
        &web.key,
    );
    assert_eq!(opened, Err(FormatError::WrongKey { what: "bundle" }));
}

#[test]
fn editing_one_host_changes_no_other_hosts_bundle() {
    let fleet = example();
    let before = ids(&fleet, &fleet.mirror);
    fleet.site.write(
        "hosts/web1.ny.example.com/root/etc/sudoers.part",
        "deploy ALL=(root) /bin/true\n",
    );
    fleet
        .imprint(&["build", "--full", "--to", fleet.mirror.as_str()])
        .ok();
    let after = ids(&fleet, &fleet.mirror);
    let changed: Vec<_> = before
        .keys()
        .filter(|name| before[*name] != after[*name])
        .collect();
    assert_eq!(
        (before.len(), changed),
        (12, vec![&"web1.ny.example.com".to_owned()])
    );
}

#[test]
fn ids_do_not_depend_on_umask_folder_or_threads() {
    let fleet = example();
    let script = r#"umask 077; cp -R site elsewhere; RAYON_NUM_THREADS=7 "$0" -C elsewhere --key site.key build --to other"#;
    Run::of(
        Command::new("sh")
            .args(["-c", script])
            .arg(binary("imprint"))
            .current_dir(fleet.scratch.path()),
    )
    .ok();
    assert_eq!(fleet.scratch.mode("elsewhere/imprint.yml"), 0o600);
    assert_eq!(
        ids(&fleet, &Tree::new(fleet.scratch.join("other"))),
        ids(&fleet, &fleet.mirror)
    );
}

#[test]
fn hosts_share_packs_and_get_only_what_they_use() {
    let fleet = Fleet::new(&[
        ("common/init.yml", "parameters: {unused: canary-parameter}"),
        ("common/root/etc/plain", "plain"),
        ("common/root/etc/own.j2", "{{ host.name }}"),
        ("roles/r/root/etc/replaced", "canary-file"),
        ("hosts/a.yml", ""),
        ("hosts/b.yml", "roles: r"),
        ("hosts/b/root/etc/replaced", "b"),
    ]);
    fleet.build();
    let a = bundle(&fleet, "a");
    let b = bundle(&fleet, "b");
    assert_eq!(
        a.deliveries
            .keys()
            .filter(|id| b.deliveries.contains_key(id))
            .count(),
        1
    );
    let mut seen = serde_json::to_string(&b.bundle).unwrap();
    for (id, delivery) in &b.deliveries {
        let sealed = crate::inspect::object(&fleet.mirror, &delivery.whole.link).unwrap();
        let frame = delivery
            .whole
            .key
            .open(imprint_format::seal::Kind::Pack, "test", sealed)
            .unwrap();
        seen += &String::from_utf8_lossy(
            imprint_format::pack::Pack::decompress(*id, &frame)
                .unwrap()
                .tar(),
        );
    }
    assert!(seen.contains("etc/replaced") && !seen.contains("canary"));
}
