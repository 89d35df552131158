//! A part arrives, or is replaced on purpose, or is an error.

use crate::inspect::{refused, render, site};

/// The ways for the layer `L` to give a part of `/x`, and to give all of it.
const PARTS: [(&str, &str); 3] = [
    ("L/root/x.part", "part"),
    ("L/root/x.part.j2", "part"),
    ("L/init.yml", "files: {/x: {content: part, append: true}}"),
];
const WHOLES: [(&str, &str); 2] = [
    ("L/root/x", "whole"),
    ("L/init.yml", "files: {/x: {content: whole}}"),
];

#[test]
fn the_order_of_unrelated_roles_drops_no_part() {
    for (part, whole) in PARTS
        .into_iter()
        .flat_map(|part| WHOLES.map(|whole| (part, whole)))
    {
        let fleet = site(&[
            (&part.0.replace('L', "roles/p"), part.1),
            (&whole.0.replace('L', "roles/w"), whole.1),
            ("hosts/h/init.yml", "roles: [w, p]"),
        ]);
        assert_eq!(render(&fleet, "h").read("x"), "whole\npart");
        fleet.site.write("hosts/h/init.yml", "roles: [p, w]");
        fleet
            .imprint(&["check"])
            .fails()
            .says("would be dropped")
            .says("give `p` `has: [w]`");
        fleet.site.write("hosts/h/root/x", "own");
        assert_eq!(render(&fleet, "h").read("x"), "own");
    }
}

#[test]
fn a_role_may_replace_the_part_of_a_general_layer_or_of_a_role_that_it_includes() {
    let fleet = site(&[
        ("common/root/x.part", "common"),
        ("roles/p/root/x.part", "part"),
        ("roles/w/root/x", "whole"),
        ("roles/w/init.yml", "has: p"),
        ("hosts/h.yml", "roles: w"),
    ]);
    assert_eq!(render(&fleet, "h").read("x"), "whole");
}

#[test]
fn a_layers_own_whole_file_drops_no_part() {
    let host = ("hosts/h.yml", "");
    for whole in WHOLES {
        refused(&[
            host,
            ("common/root/x.part", "part"),
            (&whole.0.replace('L', "common"), whole.1),
        ])
        .says("common/root/x.part")
        .says("move the part's text into the whole file");
    }
    refused(&[
        host,
        ("common/init.yml", "dirs: {/d: {source: d}}"),
        ("common/d/x", ""),
        ("common/d/x.part", ""),
    ])
    .says("common/d/x.part");
}
