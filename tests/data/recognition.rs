use crate::{show, tree};

#[test]
fn a_tree_that_is_no_site_is_told_what_was_looked_for() {
    let run = tree(&[("notes.txt", "")]).imprint(&["hosts"]).fails();
    run.says("is not a site")
        .says("hiera.yaml")
        .says("nodes/")
        .says("Roles.conf");
}

#[test]
fn a_tree_of_two_kinds_needs_its_layout_stated() {
    let fleet = tree(&[
        ("hiera.yaml", "version: 5"),
        ("reclass-config.yml", ""),
        ("nodes/n.yml", "applications: [a]"),
    ]);
    fleet
        .imprint(&["hosts"])
        .fails()
        .says("both reclass-config.yml and hiera.yaml")
        .says("`layout: reclass`");
    fleet.site.write("imprint.yml", "layout: reclass\n");
    assert_eq!(show(&fleet, "n")["roles"][0], "a");
}

#[test]
fn hiera_data_in_folders_that_other_layouts_use_is_still_hiera() {
    let config = "{version: 5, hierarchy: [{name: all, datadir: ., paths: ['nodes/%{clientcert}.yaml', roles/web.yaml, common.yaml]}]}";
    let fleet = tree(&[
        ("hiera.yaml", config),
        ("facts/n.yaml", ""),
        ("nodes/n.yaml", "roles: web"),
        ("roles/web.yaml", "port: 80"),
        ("common.yaml", "zone: eu"),
        ("data/hosts/n.yaml", ""),
    ]);
    assert_eq!(
        show(&fleet, "n")["parameters"],
        serde_json::json!({"roles": "web", "port": 80, "zone": "eu"})
    );
    fleet.imprint(&["check"]).ok();
}

#[test]
fn init_gives_another_tools_tree_only_its_settings() {
    let fleet = tree(crate::terraform::FARM);
    fleet
        .imprint(&["init"])
        .ok()
        .says("imprint.yml")
        .never_says("motd");
    assert_eq!(fleet.imprint(&["hosts"]).ok().stdout, "sql1\n");
}
