//! Each path of a tree in each layout, in turn made unreadable or a link out of the site.

use crate::{Files, flacm, hiera, reclass, reports, terraform, tree, tuttle};
use imprint_tests::{Fleet, Run};
use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

const SYSTEMS: Files = &[
    ("imprint.yml", "name: test"),
    (
        "hosts/h.yml",
        "os: debian/12\nenvironment: live\nroles: web::shop",
    ),
    ("hosts/h/root/etc/own", ""),
    ("os/debian/12/root/etc/os", ""),
    ("environments/live/hosts/other.yml", ""),
    ("environments/live/roles/web/root/etc/live", ""),
    ("roles/web/shop/root/etc/shop", ""),
];

const TREES: [Files; 7] = [
    SYSTEMS,
    reports::SITE,
    flacm::EXAMPLE,
    hiera::REGIONS,
    reclass::SHOP,
    terraform::FARM,
    tuttle::CLUSTER,
];

fn folders(files: Files<'_>) -> BTreeSet<&str> {
    let above = files
        .iter()
        .flat_map(|(path, _)| Path::new(*path).ancestors().skip(1));
    above
        .filter_map(Path::to_str)
        .filter(|it| !it.is_empty())
        .collect()
}

/// Runs imprint so that modes hold for it even if the tests run as root.
fn bound_by_modes(fleet: &Fleet, arguments: &[&str]) -> Run {
    let mut plain = fleet.command(arguments);
    if fleet.scratch.path().metadata().unwrap().uid() != 0 {
        return Run::of(&mut plain);
    }
    let mut bound = Command::new("setpriv");
    bound.arg("--bounding-set=-dac_override,-dac_read_search");
    Run::of(bound.arg(plain.get_program()).args(plain.get_args()))
}

#[test]
fn a_folder_that_cannot_be_read_is_an_error() {
    let mut missed = Vec::new();
    for files in TREES {
        let fleet = tree(files);
        bound_by_modes(&fleet, &["check"]).ok();
        for folder in folders(files) {
            for mode in [0o000, 0o444] {
                fleet.site.chmod(folder, mode);
                let run = bound_by_modes(&fleet, &["check"]);
                fleet.site.chmod(folder, 0o755);
                if run.code != Some(1) || !run.stderr.contains("Permission denied") {
                    missed.push(format!("{folder} with mode {mode:o}: {}", run.output()));
                }
            }
        }
    }
    assert!(missed.is_empty(), "{}", missed.join("\n"));
}

#[test]
fn nothing_behind_a_link_out_of_the_site_is_read() {
    for files in TREES {
        let fleet = tree(files);
        fleet.scratch.write("file", "canary: [{{ canary\n");
        for name in ["canary.yml", "canary.yaml", "canary/init.yml", "init.yml"] {
            fleet
                .scratch
                .write(&format!("folder/{name}"), "canary: [{{ canary\n");
        }
        let links = files.iter().map(|(path, _)| (*path, "file"));
        for (path, target) in links.chain(folders(files).into_iter().map(|it| (it, "folder"))) {
            let aside = fleet.scratch.join("aside");
            std::fs::rename(fleet.site.join(path), &aside).unwrap();
            fleet
                .site
                .symlink(path, &format!("{}/{target}", fleet.scratch.as_str()));
            let said = fleet.imprint(&["check"]).output();
            assert!(!said.contains("canary"), "{path}: {said}");
            std::fs::rename(aside, fleet.site.remove(path).join(path)).unwrap();
        }
    }
}
