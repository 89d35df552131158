//! Files as people really save them give the same result as clean ones, in every layout.

use imprint_tests::{Fleet, Tree};

use crate::{Files, flacm, hiera, reclass, show, terraform, tree, tuttle};

const LAYOUTS: [(Files, &str); 5] = [
    (reclass::SHOP, "all1"),
    (hiera::REGIONS, "web1"),
    (terraform::FARM, "sql1"),
    (flacm::EXAMPLE, "heron"),
    (tuttle::CLUSTER, "node6"),
];

fn is_yaml(path: &str) -> bool {
    path.ends_with(".yml") || path.ends_with(".yaml")
}

/// What imprint parses, as against what it ships byte for byte.
fn is_read(path: &str) -> bool {
    is_yaml(path)
        || [".json", "Roles.conf", ".inc"]
            .iter()
            .any(|end| path.ends_with(end))
        || path.contains("/cron.")
        || path.contains("/service.")
}

fn outcome(fleet: &Fleet, host: &str) -> (String, impl PartialEq + std::fmt::Debug) {
    fleet.imprint(&["check"]).ok();
    fleet.imprint(&["render", host, "out"]).ok();
    (
        fleet.imprint(&["show", "--all", "--json"]).ok().stdout,
        Tree::new(fleet.scratch.join("out")).files(),
    )
}

fn assert_no_difference(save: impl Fn(&Tree, &str, &str)) {
    for (files, host) in LAYOUTS {
        let clean = tree(files);
        let saved = tree(files);
        files
            .iter()
            .for_each(|(path, text)| save(&saved.site, path, text));
        assert_eq!(outcome(&saved, &host.to_uppercase()), outcome(&clean, host));
    }
}

#[test]
fn a_byte_order_mark_and_windows_line_ends() {
    assert_no_difference(|site, path, text| {
        if is_read(path) {
            site.write(
                path,
                format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n")),
            );
        }
    });
}

#[test]
fn document_markers_and_comments() {
    assert_no_difference(|site, path, text| {
        if is_yaml(path) {
            site.write(path, format!("# Größe\n---\n{text}\n# end\n...\n"));
        }
    });
}

#[test]
fn either_yaml_extension_where_no_path_states_it() {
    assert_no_difference(|site, path, text| {
        if is_yaml(path) && !path.starts_with("data/") {
            let other = if path.ends_with(".yml") {
                path.replace(".yml", ".yaml")
            } else {
                path.replace(".yaml", ".yml")
            };
            site.remove(path).write(&other, text);
        }
    });
}

#[test]
fn what_editors_and_file_managers_leave_behind() {
    assert_no_difference(|site, path, _| {
        let (folder, name) = path.rsplit_once('/').unwrap_or((".", path));
        for litter in [
            format!("{name}~"),
            format!("{name}.bak"),
            format!(".{name}.swp"),
            format!("._{name}"),
            ".gitkeep".into(),
        ] {
            site.write(&format!("{folder}/{litter}"), "{ not: [yaml");
        }
    });
}

#[test]
fn empty_files_one_name_without_a_list_and_names_beyond_ascii() {
    let reclass = tree(&[
        ("nodes/größe.yml", "classes: tóm\napplications: café"),
        ("classes/tóm.yml", ""),
    ]);
    assert_eq!(show(&reclass, "größe")["roles"][0], "café");

    let flacm = tree(flacm::EXAMPLE);
    flacm.site.write("roles.yml", "DNS: HERON\nSQL:\n");
    assert_eq!(show(&flacm, "heron")["roles"], serde_json::json!(["DNS"]));

    let tuttle = tree(&[
        (
            "lab/Roles.conf",
            "define wer Jürgen\rrole a\n\thosts NODE1\n\tfile f /f\n",
        ),
        ("idle/Roles.conf", ""),
    ]);
    tuttle.site.write("lab/f", b"\xff $tuttle:wer$");
    tuttle.imprint(&["render", "node1", "out"]).ok();
    assert_eq!(
        std::fs::read(tuttle.scratch.join("out/f")).unwrap(),
        b"\xff J\xc3\xbcrgen"
    );

    for (files, host) in [(hiera::REGIONS, "web1"), (terraform::FARM, "sql1")] {
        let fleet = tree(files);
        fleet.site.write(files[2].0, "");
        fleet.imprint(&["show", host]).ok();
    }
}

#[test]
fn a_file_that_is_not_utf_8_is_named() {
    let fleet = tree(reclass::SHOP);
    fleet
        .site
        .write("classes/tier/store.yml", b"parameters: {name: \xe9}");
    fleet
        .imprint(&["show", "all1"])
        .fails()
        .says("classes/tier/store.yml")
        .says("UTF-8");
}
